"""The engine's calibrated constants.

They were set on the tables of `bench/real.py`, and on the simulations of `bench/` with `--seed 0`.
"""

from math import log

# The screen. A gap is in the logs of sizes: see `_loops/gaps.pxd`.
LEAST_GAP = log(2)
WIDEST_GAP = log(4)  # what overdispersion of counts can raise that to
GAP_EVIDENCE = 7.0  # a gap must be this many times what the tail below it makes likely
LIGHTEST_TAIL = 0.15  # the least scale of a tail; a Gaussian's is about 0.2
STRAGGLERS = 0.125  # rows that may lie in a gap, for each row beyond it
CROWDING = 5.5  # the most that is added to the least gap, as the rows beyond it grow many
LINEAR_CROWDING = 3.0  # the same for residuals of `regress`, which must survive 40% of bad rows
FALSE_ALARM = 0.05  # the chance that noise on a table with few spare rows has a gross error
WILD = 25.0  # times the others' misfit, from which a tight cluster of remote rows is not a crowd
HARM = 10.0  # the chi-squared that remote rows may cost the fit to the others, and stay
ALONE = 20.0  # a group this many times as far out as any other row may cost half as much
CONFIRMATION = 1.5  # standard errors by which y must follow remote rows, to vouch for them
FOLLOWED = 0.7  # the share of the way to the edge of the other rows that it must follow them
CLIP = 3.0  # scales, up to which one residual counts in a test
FAR = 8.0  # pilot scales, past which a residual says nothing of the scale
SCALE_EVIDENCE = 2.5  # standard errors on each side of the fit, for a term in a model of the scale

# Rows in a sample.
SEARCH_ROWS = 300  # on which the pilot's starts compete
PILOT_ROWS = 1500  # on which the best of them are refined
LAW_ROWS = 10_000  # on which a law is chosen
ROWS_EACH = 40  # at least, for each coefficient and of each level
CURVE_ROWS = 45  # spare rows, under which a curve's misfit cannot be told from heavy tails
SEARCH_ROWS_EACH = 12  # for each coefficient, on which the starts compete
WIDE_PILOT = 24  # coefficients, past which the pilot tries no subsets and reuses a factorisation

# The adaptive fit. Penalties are in units of T, about a quarter of the log-likelihood.
HEAVY_PENALTY = 0.25
LIGHT_PENALTY = (0.5, 0.3)  # for the exponent 4, and for each doubling
SKEW_PENALTY = (0.9, 0.15)  # for skew 1, and for each doubling
DISPERSION_PENALTY = 0.75
HOPELESS = 30.0  # a candidate this far under the best log-likelihood stays out of the contest
TOLERANCE = 0.03  # predicted gain in log-likelihood at which Newton's method stops
DEFICIT_SHARE = 0.05  # or this share of what a candidate lacks of the best, unless it then wins
BUMP = (log(1.25), 0.3, 15.0)  # the `Gap` of a bump in a tail, which the laws do not see
MOST_DISCOUNTED = 0.12  # the share of rows, gross ones included, up to which bumps are dropped
AGREEMENT = 3.0  # deviations of a chi-squared by which its slopes may be off the target's
MISFIT = 0.01  # the chi-squared for each row that is too little to matter for prediction
OFF_CENTRE = 8.0  # the chi-squared from which a law's centre is not the target
BLUR = 0.5  # steps of a rounded y: no law is narrower
SHARP = 4.0  # the sharpness from which a law's edge sets its rate
PEAK_ROWS = 15  # for each coefficient, over which a cusp is rounded
PEAKED = 0.19  # the ratio of the residuals' 20% and 60% sizes: Laplace's is 0.24, and p²'s 0.17
ATOM = 0.2  # of the width that a law gives its peak's rows, under which they are one point
PEAK_PENALTY = 2.0  # of a cusp sharper than Laplace's, which gains by passing through rows

# A law that the caller gives. Distances are squared Hellinger distances to the law, shifted.
RESOLVED = 0.5  # n times the distance over the last blur, for each coefficient
LEAST_LEVEL = 3  # halvings of the blur, after which a smooth law's variance is within 2% of its own
REGULAR = 3.2  # the ratio of the distances at a shift and its half: 4 if smooth, 2 at an edge

# Inference.
N_REFITS = 12
EXCESS = 1.5  # times the sandwich's standard error, from which the refits' scatter counts
EDGE = 2.5  # the variance of a fit to a sharp edge, over the inverse of its law's information

# The selections. Costs are in log-likelihood.
EXTRA_PRICE = 0.5  # for each coefficient, on top of Schwarz's half log n
SHARP_FACTOR = 1.5  # on that price under a law with an edge, where a useless one gains more
OUTLIER_SHARE = 0.1  # of the outlier density that all models share
SHORTLIST = 12.0  # models this far behind the best are not fitted in full, or not again
FINALISTS = 8
