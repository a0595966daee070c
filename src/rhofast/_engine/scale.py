"""Errors whose scale varies with X.

Left alone, a robust fit takes the noisier rows for outliers. So the log scale is modelled on
whatever predicts the size of the residuals on both sides of the fit. A cluster of outliers lies on
one side only, and cannot explain itself away.
"""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.design import symmetric_inverse
from rhofast._engine.objective import BLOCK_ROWS
from rhofast._threads import spans

_MEAN_SIZE = 0.797  # of a Gaussian, under tuning.CLIP
_MOST_TERMS = 12
_WIDEST = 36.0  # in the log scale: a double cannot tell a row with less weight from one with none


class ScaleModel(NamedTuple):
    """The log scale as a sum of features, each held within the range that it had in the fit."""

    chosen: Indices
    low: Floats
    high: Floats
    slopes: Floats  # the level first

    def scales(self, columns: Floats) -> Floats:
        """Return the scale of the rows with some stored columns. It is 1 at a typical row."""
        used, places = np.unique(self.chosen % len(columns), return_inverse=True)
        features = core.scale_features(columns[used])[
            places + len(used) * (self.chosen >= len(columns))
        ]
        logs = self.slopes[0] + self.slopes[1:] @ features.clip(self.low, self.high)
        return np.exp(logs.clip(-_WIDEST, _WIDEST))

    def precisions(self, rows: core.Rows) -> Floats:
        blocks = spans(rows.n_rows, BLOCK_ROWS)
        return np.concatenate([1 / self.scales(rows.columns(span)) for span in blocks])


def fit_scale(sample: core.Rows, heap: Flags | None) -> ScaleModel | None:
    """Model the scale of a table's response, which is a pilot's standardised residuals.

    Terms are added one at a time, and fitted by scoring steps with a bounded score. Rows in the
    `heap` are all on one side by chance, so they count on both.
    """
    if not len(sample.data):
        return None
    errors = sample.response
    if heap is not None:
        errors = np.where(heap, 0.0, errors)
    # Far rows count only if they are on both sides, as those of a very noisy group are.
    above, below = np.count_nonzero(errors > tuning.FAR), np.count_nonzero(errors < -tuning.FAR)
    reach = np.inf if 3 * abs(above - below) < above + below else tuning.FAR
    # Both sides pass by chance about once in 3,000 tries, and a wide table has many tries.
    bar = sqrt(tuning.SCALE_EVIDENCE**2 + log(len(sample.data)))
    evidence = core.scale_evidence(sample.data, errors, tuning.CLIP, reach, True)
    if not evidence.max() > bar:
        return None
    features, sizes, signs = core.scale_features(sample.data), np.abs(errors), np.sign(errors)
    if heap is not None:
        sizes[heap] = 0.25  # small, but not so as to drag the whole model down
    chosen: list[int] = []
    relative, slopes = sizes, np.zeros(1)
    while len(chosen) < _MOST_TERMS and evidence.max() > bar:
        chosen.append(int(evidence.argmax()))
        seen = features[chosen][:, relative < reach]
        low, high = seen.min(axis=1, keepdims=True), seen.max(axis=1, keepdims=True)
        basis = np.vstack([np.ones(len(sizes)), features[chosen].clip(low, high)])
        slopes = np.append(slopes, 0.0)
        for _ in range(8):
            counted = basis * (relative < reach)
            solver = symmetric_inverse(counted @ basis.T) @ counted
            change = solver @ (np.minimum(relative, tuning.CLIP) / _MEAN_SIZE - 1)
            slopes += change / max(1.0, np.abs(change @ basis).max() / 2)
            relative = sizes / np.exp(slopes @ basis)
        others = features - (features @ solver.T) @ basis
        evidence = core.scale_evidence(others, relative * signs, tuning.CLIP, reach)
    slopes[0] -= np.median(slopes @ basis)
    return ScaleModel(np.array(chosen), low, high, slopes)
