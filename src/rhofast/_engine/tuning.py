"""The calibrated constants of `regress`. Critical values of tests stand beside the tests.

They were set on seeds 0 to 99,999 with `bench/accuracy.py --seed 0`, which also reports them on
other seeds. Penalties are in units of T, about a quarter of the log-likelihood.
"""

SEARCH_ROWS = 300  # rows on which the pilot's starts compete
REFINE_ROWS = 1500  # rows on which the best of them are refined
MAX_SUBSETS = 120
N_REFINED = 3
MOST_AXES = 1000  # past which LAPACK's principal axes would hold off Ctrl-C for seconds

PILOT_REACH = 3.44  # the bisquare with 85% efficiency, which polishes the S-estimate
WINDOW = (3.0, 5.5, 8.0)  # bin edges of the outlier density, in pilot scales
FAR_EDGES = (16.0, 32.0, 64.0)  # and of the counts beyond it
BIN_COST = 2.5  # log-likelihood that outliers cost for each far bin that they are called on to fill

TOLERANCE = 0.03  # predicted gain in log-likelihood at which Newton's method stops
PATIENCE = 1.0  # a ladder ends when a rung is this far under the best log-likelihood
HOPELESS = 30.0  # a candidate this far under it stays out of the contest

SCOUT_ROWS = 200  # for each coefficient, in the least sample on which the laws are tried first
SCOUT_VALUES = 2**24  # in that sample at most, which is otherwise an eighth of the rows
SCOUT_REACH = 10.0  # a law this far under the best there is not fitted to all the rows
SCOUT_BACK = 1  # rungs under the best there from which a ladder goes on

HEAVY_PENALTY = 0.25
LIGHT_PENALTY = (0.5, 0.3)  # for the exponent 4, and for each doubling
SKEW_PENALTY = (0.9, 0.15)  # for skew 1, and for each doubling

BLUR = 1.3  # steps of a rounded y, over which a cusp is rounded
SHARPEST = 0.6  # over that step in pilot scales: the sharpness that an edge may have
COARSEST_LATTICE = 2.0  # in pilot scales

FALSE_DISCOVERY_RATE = 0.025  # of the outlier flags

N_RESAMPLES = 200
RESAMPLED_ROWS = 1000  # for each coefficient, to which a long table is thinned for them
WALD_ROWS = 30  # rows on a law's edges, for each coefficient, from which the sandwich holds
POOLING = 4.0  # a row's curvature gives way to the average at this multiple of its leverage
CHOICE_COST = (
    0.2  # over the root of n: extra standard error when the errors are not plainly Gaussian
)
PEAK_COST = 0.4  # extra standard error, for each coefficient per row in the peak of the law

# Excess kurtosis and skewness of the Gaussian fit's residuals, from which a ladder is worth trying.
HEAVY_KURTOSIS = 0.05
LIGHT_KURTOSIS = -0.25
LEAST_SKEWNESS = 0.15

VARIANCE_ROWS = 20_000  # rows behind a model of the scale
TWO_SIDED = 2.5  # how far its evidence must exceed the disagreement of the fit's two sides
WEIGHT_COST = 10.0  # extra variance, for each term of that model per row
