"""Two reference laws that the estimators share: the Gaussian, and a broad one for outliers."""

from math import log

import numpy as np

from rhofast._data.validation import Floats

GAUSSIAN_MAD = 0.6744897501960817  # the median absolute deviation of N(0, 1)


def log_broad_density(distances: Floats) -> Floats:
    """Return the log of the density 1.5 / (3 + |t|)², which outliers get on a log-like scale t."""
    return log(1.5) - 2 * np.log(3 + distances)
