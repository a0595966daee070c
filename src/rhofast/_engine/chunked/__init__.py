"""Regressions on a table in chunks: a sample settles the pilot and the law, and sums finish."""
