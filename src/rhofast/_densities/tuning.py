"""The calibrated constants of `fit`, set with `bench/distributions.py loss --seed 0`.

Costs are in units of log-likelihood.
"""

BIN_WIDTH = 0.35  # of the outlier density's bins, in asinh((x - median) / spread)
PILOT_CHANCE = 0.03  # the pilot's share of outliers
GROUP_COST = (3.0, 20.0)  # of a run of bins with outliers: the first, plus the second over n
BIN_COST = 2.0
OUTLIER_COST = 0.2  # so that a bin needs about half as many again as the family expects
DENSE_SHARE = 0.04  # a bin with this much of the family's mass takes no outliers
HOPELESS = 12.0  # an outlier whose log density is this far under the outliers' is never released

CLIFF_LEVEL = 0.02  # the density, per spread, under which the bulk is first taken to end
CAP = 12.0  # the most observations that a density may expect between one and its neighbour
FINEST_CELL = 1 / 300  # in spreads: a finer resolution changes nothing and is ignored
CELL_COUNT = 4.0  # and so is one under this many spreads over n, unless the ends are tied

SUSPECT_SHARE = 0.3  # of outliers, over which a family is not said to fit
WORST_DISTANCE = 1.25  # Kolmogorov's, times the root of n: rare once parameters are fitted
CLUSTER = (3.3, 0.12)  # with over this share beyond so many spreads, the bulk is also fitted alone
LARGE_SHAPE = 2.3  # the log of a shape, past which its limit is fitted for comparison
FLAT = 0.03  # a loss so small that the limit is as good: a quarter of a standard error

# Flagged rows are a tail if so many, and such a share, lie within so many times the distance of
# the last sound one. Half of even a Cauchy tail lies within twice the distance of its start.
TAIL = (3, 0.25, 2.0)

HEAP_SHARE = 0.02  # the least that an atom holds, as in `histogram`
HEAP_EXCESS = 1.5  # the least factor by which it tops its neighbours
HEAP_COST = 3.0  # over the price of a parameter, since the data chose the value
GROSS_HEAP = 5.0  # spreads past the middle 90% of the rest, where a heap is taken for a code

EXACT_VALUES = 50_000  # distinct values, past which flags and distances come from the nodes
TOLERANCE = 0.002  # predicted gain at which a climb stops

# Of `histogram`, for each bin.
REGULAR_COST = 1.0
IRREGULAR_COST = 5.0
WARP_COST = 4.0  # once, for bins that are regular on another scale
