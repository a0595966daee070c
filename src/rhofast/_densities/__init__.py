"""The search of `fit`, and the partitions of `histogram`."""
