# Sums by the level of a factor.
