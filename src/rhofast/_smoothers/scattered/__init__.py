"""Smoothers of the rows of a table."""
