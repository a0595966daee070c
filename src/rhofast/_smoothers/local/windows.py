"""Shrink the cosine coefficients of sliding windows of several sizes, and average the results.

A window's weight is the inverse square of the noise that it lets through, so each place is served
by the size that describes it in the fewest coefficients. Values are finite, in units of the noise,
and have 1 to 3 axes.
"""

from collections.abc import Callable
from functools import cache, partial, reduce
from math import ceil, prod
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Floats, Indices, Singles
from rhofast._dispatch import core
from rhofast._smoothers.local import tuning
from rhofast._threads import ordered_map, spans

# Given a window's shape, the noise's deviation in each of its orthonormal cosine coefficients.
Deviations = Callable[[tuple[int, ...]], Floats]

_STRIP = 96  # about how far a window slides along one strip, so that a batch stays in the cache
_LINE_STRIP = 4096  # the same in one dimension, where a strip has a single row
_SLABS = 16  # into which the strips of a large array are parted, for the threads
_SLAB_CELLS = 16_384  # at least, so that a slab is worth a task
_BATCH = 16  # strips, a multiple of the number that the compiled loop takes at once
_LEAST_VARIANCE = 1e-6  # of a coefficient, which keeps the weights within single precision


class WindowFit(NamedTuple):
    estimate: Floats
    gains: Singles  # at each cell, the mean share of the coefficients that was kept


def first_pass(values: Floats, deviations: Deviations | None = None, workers: int = 1) -> Floats:
    """Return a quick estimate, which keeps only the coefficients that stand out of the noise."""
    return sweep(values, None, tuning.FIRST_PASS[values.ndim], deviations, workers).estimate


def second_pass(
    values: Floats, pilot: Floats, deviations: Deviations | None = None, workers: int = 1
) -> WindowFit:
    """Shrink each coefficient by Wiener's gain, taking the pilot for the signal."""
    return sweep(values, pilot, tuning.SECOND_PASS[values.ndim], deviations, workers)


def sweep(
    values: Floats,
    pilot: Floats | None,
    plan: tuning.ShrinkagePass,
    deviations: Deviations | None,
    workers: int = 1,
) -> WindowFit:
    """Average the shrunken windows of every size in the plan."""
    # On a short axis a window is cut to the greatest power of 2 that fits.
    longest = [1 << (length.bit_length() - 1) for length in values.shape]
    shapes = {tuple(min(side, n) for n in longest): side // step for side, step in plan.windows}
    margins = [int(tuning.OVERHANG * max(sides)) for sides in zip(*shapes, strict=True)]
    centre = values.mean()  # which would cost digits

    def mirrored(array: Floats) -> Singles:
        return np.pad((array - centre).astype(np.float32), [(m, m) for m in margins], "symmetric")

    padded = mirrored(values)
    guide = None if pilot is None else mirrored(pilot).ravel()
    steps = [prod(padded.shape[axis + 1 :]) for axis in range(values.ndim)]
    totals = np.zeros((3, padded.size), np.float32)

    def add(task: tuple[Callable[[], core.Windows], Indices]) -> None:
        new_windows, starts = task  # each thread needs its own work space
        new_windows().add(padded.ravel(), guide, starts, totals)

    for shape, overlap in shapes.items():
        corners, stride, count = _strips(values.shape, shape, overlap)
        starts = _offsets([at + margin for at, margin in zip(corners, margins, strict=True)], steps)
        variances = np.ones(prod(shape), np.float32)
        if deviations is not None:
            variances[:] = np.maximum(deviations(shape).ravel() ** 2, _LEAST_VARIANCE)
        levels = plan.level * variances
        levels[0] = 0  # the mean is kept
        sides = (1,) * (3 - len(shape)) + shape
        new_windows = partial(
            core.Windows,
            [_cosines(side) for side in sides],
            _offsets([*map(np.arange, shape[:-1]), np.arange(1)], steps),
            np.outer(_taper(sides[0]), _taper(sides[1])).ravel(),
            _taper(sides[2]),
            levels,
            variances,
            stride,
            count,
        )
        reach = sum((side - 1) * step for side, step in zip(shape, steps, strict=True))
        slabs = _slabs(starts, reach + (count - 1) * stride + 1, padded.size)
        # Only neighbouring slabs share cells, so every other one can be added at the same time.
        for apart in slabs[::2], slabs[1::2]:
            list(ordered_map(add, [(new_windows, slab) for slab in apart], workers))
    inside = tuple(slice(m, m + n) for m, n in zip(margins, values.shape, strict=True))
    sums, weights, gains = (total.reshape(padded.shape)[inside] for total in totals)
    return WindowFit((sums / weights).astype(float) + centre, gains / weights)


def _slabs(starts: Indices, reach: int, n_cells: int) -> list[Indices]:
    """Part the ascending starts of strips, each of which touches `reach` cells of the flat array,
    into runs so long that no strip reaches past the next run."""
    n_slabs = min(n_cells // _SLAB_CELLS, _SLABS)
    if n_slabs < 2:
        return [starts]
    overlapped = int((starts.searchsorted(starts + reach) - np.arange(len(starts))).max())
    size = _BATCH * ceil(max(overlapped, len(starts) / n_slabs) / _BATCH)
    return [starts[span] for span in spans(len(starts), size)]


def _strips(
    lengths: tuple[int, ...], shape: tuple[int, ...], overlap: int
) -> tuple[list[Indices], int, int]:
    """Return where strips start on each axis, and the stride and number of windows in a strip."""
    corners = []
    for axis, (length, side) in enumerate(zip(lengths, shape, strict=True)):
        stride, overhang = max(side // overlap, 1), int(tuning.OVERHANG * side)
        travel = length + 2 * overhang - side
        positions = ceil(travel / stride) + 1
        count = 1
        if axis == len(shape) - 1:
            # Only in one dimension do a strip's windows share no work.
            wanted = _STRIP // stride if axis else min(ceil(positions / 64), _LINE_STRIP // stride)
            wanted = max(wanted, 1)
            count = min(ceil(positions / ceil(positions / wanted)), travel // stride + 1)
        last = travel - (count - 1) * stride
        corners.append(np.append(np.arange(0, last, count * stride), last) - overhang)
    return corners, stride, count


def _offsets(indices: list[Indices], steps: list[int]) -> Indices:
    """Return the flat position of every combination of the indices."""
    return reduce(np.add.outer, map(np.multiply, indices, steps, strict=True)).ravel()


@cache
def _cosines(size: int) -> Singles:
    """Return the orthonormal matrix of the type-II cosine transform."""
    matrix = np.cos(np.pi / size * np.outer(np.arange(size), np.arange(size) + 0.5))
    return (matrix / np.linalg.norm(matrix, axis=1, keepdims=True)).astype(np.float32)


@cache
def _taper(size: int) -> Singles:
    """Return the weights of a window's cells, which fall toward its ends, where it errs most."""
    return np.sin(np.pi / size * (np.arange(size) + 0.5)).astype(np.float32)
