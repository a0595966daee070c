"""Smoothers that adapt to each place."""
