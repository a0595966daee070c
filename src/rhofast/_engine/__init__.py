"""The regression engine."""
