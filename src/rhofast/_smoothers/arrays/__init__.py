"""Smoothers of values on a grid."""
