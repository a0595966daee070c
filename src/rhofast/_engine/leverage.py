"""How far to trust a row, from its distance to the others in X."""

import numpy as np

from rhofast._data.validation import Floats

FAR = 5.2  # MADs, which is 3.5 deviations of a Gaussian


def trust(remoteness: Floats, width: int) -> Floats:
    """Return weights from each row's mean square over some columns, in MADs.

    That is 2.2 on average for Gaussian columns, and the weights stay at 1 for nearly all of those.
    """
    return np.maximum(remoteness / (3.3 + 14 / width), 1) ** -4
