"""Bounded least squares in two or three unknowns, without the slow import of scipy.optimize."""

from itertools import product
from math import inf

import numpy as np

from rhofast._data.validation import Floats


def bounded_least_squares(matrix: Floats, target: Floats, most: float = inf) -> Floats:
    """Minimise ‖matrix x - target‖ with each x from 0 to `most`, by trying every face."""
    # The triangle has the same norms, in no more rows than there are columns.
    triangle = np.linalg.qr(np.column_stack([matrix, target]), "r")
    matrix, target = triangle[:, :-1], triangle[:, -1]
    states = (0.0, np.nan, most) if most < inf else (0.0, np.nan)
    trials = np.array(list(product(states, repeat=matrix.shape[1])))
    free = np.isnan(trials)
    trials[free] = 0.0
    solvers = np.linalg.pinv(matrix * free[:, None])
    trials += free * np.matvec(solvers, target - trials @ matrix.T)
    # Clipping makes each trial feasible and leaves the true solution, so that one is the best.
    trials = trials.clip(0, most)
    return np.asarray(trials[np.linalg.norm(trials @ matrix.T - target, axis=1).argmin()], float)
