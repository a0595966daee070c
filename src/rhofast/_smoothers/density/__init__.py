"""Smooth densities: warp each axis, bin, and choose the bandwidth at each place."""
