"""Undo ties, which a local bandwidth would otherwise resolve into spikes.

A rounded value is spread over its cell. A heap is set aside, to be added after the smoothing.
Ties that neither explains make the sample worth fewer rows.
"""

from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Floats
from rhofast._densities.atoms import find_heaps
from rhofast._densities.histogram import tied
from rhofast._densities.sample import find_lattice, sort_values
from rhofast._smoothers.density.warp import Ends

_POINTS = (2048, 2**17)  # the fewest and most that stand for the cells of a rounded sample
_GOLDEN = 0.6180339887498949
_FILLED = 5  # rows at a value, which chance on a finer lattice would seldom give
_MANY_VALUES = 30  # with fewer, the counts of neighbours differ by the law's own shape


class RoundedRows(NamedTuple):
    columns: Floats
    weights: Floats | None
    size: float  # the number of independent rows that they are worth
    steps: list[float]  # of each column's lattice, or 0
    atoms: dict[float, float]  # the share of the weight that was set aside at each value


def _distinct(x: Floats, weights: Floats | None) -> tuple[Floats, Floats, float]:
    """Return the distinct values, their weights and the step of their lattice."""
    sample = sort_values(x, weights)
    merged = tied(sample.x, sample.total)
    if (merged != sample.x).any():
        sample = sort_values(merged, np.array(sample.weights))
    return sample.x, np.array(sample.weights), find_lattice(sample)


def _coarsest(values: Floats, counts: Floats, step: float) -> float:
    """Return the usual gap between well-filled values, as of inches converted to millimetres."""
    filled = values[counts >= _FILLED]
    if len(filled) < _MANY_VALUES or counts[counts >= _FILLED].sum() < 0.9 * counts.sum():
        return step
    return max(step, float(np.median(np.diff(filled))))


def _dispersion(counts: Floats, step: float) -> float:
    """Return the variance of the distinct values' counts, over that of independent rows."""
    repeats = float(counts @ counts / counts.sum())
    if len(counts) < _MANY_VALUES:
        return 1.0
    if not step:
        return repeats
    return float(np.clip(np.mean(np.diff(counts, 2) ** 2) / 6 / counts.mean(), 1, max(repeats, 1)))


def untie(columns: Floats, weights: Floats | None, bounds: list[Ends]) -> RoundedRows:
    """Take weights that count rows."""
    atoms: dict[float, float] = {}
    if len(columns) == 1:
        values, counts, step = _distinct(columns[0], weights)
        places, usual = find_heaps(counts, step > 0)
        shares = (counts[places] - usual) / counts.sum()
        atoms = dict(zip(values[places].tolist(), shares.tolist(), strict=True))
        counts[places] = np.maximum(usual, counts.min())
        columns, steps = values[None], [step and _coarsest(values, counts, step)]
    else:
        steps = [_distinct(column, weights)[2] for column in columns]
        pairs, rows = np.unique(columns[0] + 1j * columns[1], return_inverse=True)
        columns, counts = np.array([pairs.real, pairs.imag]), np.bincount(rows, weights) * 1.0
    dispersion = 1.0 if len(steps) == 2 and any(steps) else _dispersion(counts, steps[0])
    size = max(float(counts.sum()) / dispersion, 2.0)
    if any(steps):
        columns, counts = _spread(columns, counts, steps, bounds)
    return RoundedRows(columns, counts, size, steps, atoms)


def _spread(
    columns: Floats, counts: Floats, steps: list[float], bounds: list[Ends]
) -> tuple[Floats, Floats]:
    """Replace each row by points that fill its cell evenly."""
    total = counts.sum()
    copies = np.ceil(counts / total * np.clip(4 * total, *_POINTS) - 1e-6).astype(np.intp).clip(1)
    serial = np.arange(copies.sum())
    within = (serial - (copies.cumsum() - copies).repeat(copies) + 0.5) / copies.repeat(copies)
    spread = []
    for x, step, ends, share in zip(
        columns, steps, bounds, (within, serial * _GOLDEN % 1), strict=False
    ):
        low, high = (x - step / 2).clip(*ends), (x + step / 2).clip(*ends)
        spread.append(low.repeat(copies) + share * (high - low).repeat(copies))
    return np.array(spread), (counts / copies).repeat(copies)
