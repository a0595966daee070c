"""Map an axis onto a short interval, on which a density is easier to estimate.

`asinh` is linear in the bulk and logarithmic in the tails. A second one brings even 1e300 within
reach of a grid. Past the data, `tanh` folds the rest of the line into a margin, so the density has
tails, and a finite logarithm, as far as its bounds.
"""

from math import asinh, hypot, inf, log, tanh
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Floats
from rhofast._smoothers.density.ranks import Outline

Ends = tuple[float, float]

REACH = 4.0  # where the second asinh starts to bend, in units of the first
LINEAR = 0.8  # the scale of a symmetric warp, over the range from 10% to 90%
SKEWED = 2.0  # one half of that range over the other, past which the warp starts at the short end
# The outermost rows' range over that of the next three times as many is 1/3 at a jump, about 0.9
# where the density rises from zero in a line, and 1.5 in a Gaussian tail.
EDGE = 0.55
_PAD, _MARGIN = 0.15, 0.15  # of the grid past a tail's last row: plain, then folded
_SAME_EDGE = 8.0  # spacings of the rows. A bound any nearer is the edge that they show.
_LARGEST = 1e150  # as in the compiled binning


class Warp(NamedTuple):
    centre: float
    scale: float
    folds: Ends  # where the margins start
    margins: Ends
    bounds: Ends
    edges: tuple[float | None, float | None]  # that were found

    def place(self, x: float) -> float:
        """Return `forward` of one number, without NumPy's overhead."""
        u = _bend((x - self.centre) / self.scale)
        inner = min(max(u, self.folds[0]), self.folds[1])
        margin = self.margins[u > inner]
        return inner + margin * tanh((u - inner) / margin)

    @property
    def span(self) -> Ends:
        return self.place(self.bounds[0]), self.place(self.bounds[1])

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the places of some values, and the log of the map's slope there."""
        with np.errstate(over="ignore"):
            z = ((x - self.centre) / self.scale).clip(-1e308, 1e308)
        t = np.arcsinh(z) / REACH
        u = REACH * np.arcsinh(t)
        inner = u.clip(*self.folds)
        margin = np.where(u > inner, self.margins[1], self.margins[0])
        past = (u - inner) / margin
        folded, far = np.tanh(past), np.abs(past)
        slope = 2 * (np.log1p(np.abs(folded)) - far) - log(self.scale)
        return inner + margin * folded, slope - np.log(np.hypot(1, z)) - np.log1p(t * t) / 2

    def backward(self, u: Floats) -> Floats:
        inner = u.clip(*self.folds)
        margin = np.where(u > inner, self.margins[1], self.margins[0])
        with np.errstate(over="ignore", divide="ignore"):
            u = inner + margin * np.arctanh(((u - inner) / margin).clip(-1, 1))
            return (self.centre + self.scale * np.sinh(REACH * np.sinh(u / REACH))).clip(
                *self.bounds
            )


def _bend(z: float) -> float:
    return REACH * asinh(asinh(z) / REACH)


def choose_warp(outline: Outline, bounds: Ends) -> Warp:
    """Centre the warp on the bulk, or on the short end of a skewed law, and look for edges."""
    low, first, centre, third, high = outline.quantiles
    extremes = outline.ends[0][0], outline.ends[1][0]
    scale = LINEAR * min(high - low, 4 * (third - first) or inf) or extremes[1] - extremes[0]
    for end, near, far in ((extremes[0], low, high), (extremes[1], high, low)):
        half = abs(outline.quantiles[2] - near)
        if abs(far - outline.quantiles[2]) > SKEWED * half and 0 < abs(near - end) < 1.5 * half:
            # The nearer the rows crowd to the end, as at a pole, the sooner the logarithm starts.
            centre, scale = end, abs(near - end) * min(30 * abs(near - end) / half, 3)
    folds, margins = [], []
    edges: list[float | None] = []
    for sign, (end, inner, deep), bound in zip((-1, 1), outline.ends, bounds, strict=True):
        z = min(max((end - centre) / scale, -_LARGEST), _LARGEST)
        spacing = abs(end - inner) / max(outline.depth, 1)
        abrupt = 0 < abs(end - inner) < EDGE * abs(inner - deep)
        if abrupt and abs(bound - end) > _SAME_EDGE * spacing:
            folds.append(_bend(z))
            margins.append(max(spacing / scale / hypot(1, z), 1e-12))
            edges.append(end)
        else:
            folds.append(_bend(z) + sign * _PAD)
            margins.append(_MARGIN)
            edges.append(None)
    return Warp(
        centre, scale, (folds[0], folds[1]), (margins[0], margins[1]), bounds, (edges[0], edges[1])
    )
