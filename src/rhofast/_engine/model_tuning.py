"""The calibrated constants of the other models, set with `bench/models.py JOB --seed 0`.

Costs are in units of log-likelihood, which is about four times T.
"""

# glm
GROSS_CHANCE = 0.02  # over n: the p-value under which a row is set aside
PILOT_ROWS = 5000  # of a sample for the pilot, which also holds a tenth as many events
DISPERSION_ROWS = 100_000  # and of one for a dispersion
PILOT_TOLERANCE = 1e-3  # for each row, when that pilot is moved to all of them
TIGHT = (0.12, 1.2)  # a share of outliers and an excess variance, under which one start will do
REMOTE_VALUE = 6.5  # MADs in one column from which a row is remote
REMOTE_TRUST = 0.02  # and the trust under which it is
REMOTE_DOUBT = 4.0  # standard errors of the fit by which a remote row may be missed
GROUP_DEPTH = 2.5  # a group of remote rows reaches this many times as far as its nearest
GROUP_COSINE = 0.9  # and lies within this of its direction
MOST_GROUPS = 32  # at one distance
GROUP_COST = 7.0  # of an intercept for a group alone: one that is worth more shuts the group out
LEAST_MISFIT = 0.12  # and so much for each row, so that a slight misfit at large n does not
DETACHED = (8.0, 2.0)  # a group this many times as far as any row before it has this cost instead
MOST_ZEROS = 0.4  # share of the rows that may be zeros and outliers
LARGEST_COUNT = 1e15  # past which a count is taken as that
DISPERSION_COST = 3.0
MIXTURE_COST = (3.0, 7.0)  # the second for binary y, where a false mixture inflates every slope
HOPELESS = 100.0  # a candidate this far under the best stays out of the contest
TOLERANCE = 0.01

# curve_fit
FEW_ROWS = 45  # spare rows under which outliers are screened, and the rest taken as Gaussian
SIZE_ROWS = 5000  # behind the size of the residuals
SCREEN_COST = 0.5  # of each outlier, before an allowance for few rows
UNEVEN = 3.0  # how far the noise where f responds must exceed the rest's, for a model of it
UNEVEN_REACH = 5.5  # deviations of that model from which a row is an outlier

# select_model and select_features
EXTRA_PRICE = 0.5  # for each coefficient, on top of Schwarz's half log n
SHARP_FACTOR = 1.5  # on that price under a law with an edge, where a useless one gains more
OUTLIER_SHARE = 0.1  # of the outlier density that all models share
LEVEL_REACH = 12.0  # deviations within which no row is an outlier, if y is mostly at one level
SHORTLIST = 12.0  # visited subsets this far behind the best stay out of the contest
FINALISTS = 8
CLOSE = 16.0  # models this near the best meet again under the best one's law
