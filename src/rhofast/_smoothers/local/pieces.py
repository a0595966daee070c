"""Fit a 1-D signal by polynomials of degree 0 to 5 on pieces, averaged over all partitions.

Each partition counts by the exponential of minus its penalised squares. The average keeps a jump
sharp where its place is sure, and blurs it only as far as its place is in doubt.
"""

import numpy as np

from rhofast._data.validation import Floats
from rhofast._dispatch import core
from rhofast._threads import ordered_map, spans

# Calibrated with `bench/signals.py accuracy --seed 0`.
_SHARPNESS = 0.4  # on the squared residuals; 0.5 would be the likelihood itself
_PRICE = 2.3  # of each coefficient
_CUT = 6.0  # and of each new piece
_FLOOR = 1e-3  # the chance below which a piece's start is kept for its age alone
_BLOCK, _OVERLAP = 8192, 512  # cells at a time, which bounds the memory, and on each side of them


def fit_pieces(y: Floats, workers: int = 1) -> Floats:
    """Take finite values, in units of their white noise."""

    def block(span: slice) -> Floats:
        first = max(span.start - _OVERLAP, 0)
        part = np.ascontiguousarray(y[first : span.stop + _OVERLAP], float)
        fit = core.piecewise_mean(part, _SHARPNESS, _PRICE, _CUT, _FLOOR)
        return fit[span.start - first : span.stop - first]

    return np.concatenate(list(ordered_map(block, spans(len(y), _BLOCK), workers)))
