"""The calibrated constants of the search on a table, set with `bench/tables.py simulated --seed 0`.

A score is minus twice the log evidence. Those of the rule, and of arrays, stand beside their code.
"""

# Growth
FIRST_ROWS = 3000  # on which the search begins
MORE_ROWS = 6  # and the factor on them for each later stage
SEARCHED_ROWS = 18_000  # on which it ends; the other rows only refit what it has found
SEARCHED_SHARE = 0.1  # of the rows, if that is more, so that a longer table shows finer structure
BINARY_ROWS = 4  # the factor on both for a binary y, whose rows each tell much less
MAX_GROWTH = 8  # terms added to a start
MOST_MODES = 400  # past which a sum stops growing: it is imitating what forests do at less cost
MOST_TERMS = 34  # which leaves the compiled loops room for a block
PARALLEL = 0.985  # the correlation from which two ridges may be one
IN_PLANE = 0.93  # and from which a ridge lies in the plane of two others
SLACK = 8.0  # in score: a new term this far from paying is still tried jointly
NEAR = 10.0  # in score: a model this far behind is still worth a second look
RIDGE_COST = 20.0  # in score, that a block saves for each further ridge that it takes in
BLOCK_EVIDENCE = (5.0, 1.5)  # that a pair's products must show: the first, and more for each ridge
NEEDLESS = (60.0, 0.03)  # a term that lowers the misfit by less than this, or this share, may go

# Tempering
TEMPER = 3.0  # deviations past which a residual counts no more
FADING = 3.0  # and multiples of that past which it counts less
STEADY = 0.15  # the relative change in the weighted squares that calls for another fit
LOSS_BOUND = 12.0  # in variances: where the loss that compares two models turns logarithmic

# Terms, with costs in degrees of freedom
LOADING_COST = 1.25  # for each loading that turns
SEARCH_COST = 5.0  # for finding a direction at all
LEAST_KEPT = 0.03  # a mode that is kept less than this is left out
LEAST_GAIN = 4.0  # in score, for a term to keep its waves
LEAST_RISE = 14.0  # or else in misfit
IDLE = 5.0  # a loading whose squared t statistic is under this is set to zero
LONGEST_TURN = 0.6  # of a Gauss-Newton step, in the loadings

# Row weights
VARYING = 12.0  # the gain in score from which the scale is taken to vary
LEAST_SCALE = 0.2  # of a row, over the typical one's
TALLEST = 300.0  # deviations past which a stretch of outliers is no feature
CROWD = 0.2  # of the rows: so many, if X tells them from the rest, are a part of the population
LEAST_FEATURE = 10  # rows
SPOILED = (30.0, 0.005)  # a table has outliers if squares of so many variances have this share
MOST_DOUBT = (100.0, 5.0)  # in variances, that excuse a far row in a clean table and a spoiled one

# Forests, set on real tables
FOLDS = 5  # trees in a round, each of which leaves out its own fifth of the rows
ROUNDS = (4, 16)  # of a forest: on trial, and more if it has earned a share
FULL_ROUNDS_ROWS = 5000  # past which the rounds are fewer, as the root of the rows
LEAF_ROWS = 2  # at least
SHARP_CUT = 16.0  # variances that a cut must gain to move from its random place
MOST_LEAVES = 4000  # which bounds the memory of a tree
FOREST_ROWS = 50_000  # that the trees are grown on
BLEND_EVIDENCE = 2.0  # in score, that the forests must gain on held-out rows
LEAST_BLEND_GAIN = 5e-4  # and as a share of the squared error, to be worth their time
LEAST_FOREST_ROWS = 30  # under which held-out rows cannot tell a gain from luck
LEAST_EVENTS = 10  # likewise
MOST_LEVERAGE = 0.8  # so that a row which is fitted on its own does not decide the shares
UNEXPLAINED = 0.5  # a flagged row is cleared if trees leave less than this share of its residual
