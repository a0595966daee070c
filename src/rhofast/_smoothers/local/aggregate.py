"""Make the local fits, and mix them with the best global one by their estimated risks."""

from itertools import combinations
from math import log
from typing import NamedTuple

import numpy as np
lazy from scipy import fft

from rhofast._data.validation import Floats, Singles
from rhofast._smoothers.local import tuning, windows
from rhofast._smoothers.local.pieces import fit_pieces
from rhofast._threads import ordered_map


class Contributor(NamedTuple):
    estimate: Floats
    freedom: float  # the trace of its derivative in the data


def leaves_signal(residual: Floats, workers: int = 1) -> bool:
    """Return whether some block of a residual has a cosine coefficient too large for noise."""
    sides = [side for side, _ in tuning.FIRST_PASS[residual.ndim].windows]
    # Noise alone passes this level in about one array in a hundred.
    level = 2 * log(len(sides) * residual.size) + 6
    singles = residual.astype(np.float32)

    def stands_out(side: int) -> bool:
        blocks = np.pad(singles, [(0, -n % side) for n in residual.shape])
        blocks = blocks.reshape([m for n in blocks.shape for m in (n // side, side)])
        coefficients = fft.dctn(blocks, axes=range(1, blocks.ndim, 2), norm="ortho")
        return bool(np.abs(coefficients).max() ** 2 > level)

    return any(ordered_map(stands_out, sides, workers))


def fit_windows(
    values: Floats, start: Floats, deviations: windows.Deviations | None = None, workers: int = 1
) -> windows.WindowFit:
    """Run both passes. Missing cells take the values of `start`, and then of the latest fit."""
    missing = np.isnan(values)
    first_rounds, second_rounds = tuning.FILLING_ROUNDS if missing.any() else (1, 1)
    pilot = start
    for _ in range(first_rounds):
        pilot = windows.first_pass(np.where(missing, pilot, values), deviations, workers)
    estimate = pilot
    for _ in range(second_rounds):
        fit = windows.second_pass(np.where(missing, estimate, values), pilot, deviations, workers)
        estimate = fit.estimate
    return fit


def _estimates(values: Floats, start: Floats, workers: int) -> tuple[list[Floats], Singles]:
    """Return each local estimate, and the windows' gains."""
    estimate, gains = fit_windows(values, start, None, workers)
    if values.ndim > 1:
        return [estimate], gains
    return [estimate, fit_pieces(np.where(np.isnan(values), estimate, values), workers)], gains


def local_candidates(
    values: Floats, start: Floats, workers: int = 1
) -> tuple[list[Contributor], Singles]:
    """Return the local fits, and the windows' gains.

    Degrees of freedom come from the response to a seeded probe. A large array is probed in one
    part, and the windows' gains, to which the response is near proportional, scale that up.
    """
    estimates, gains = _estimates(values, start, workers)
    seen = ~np.isnan(values)
    part = _probed_part(np.where(seen, gains, 0))
    before, part_gains = estimates, gains
    if values[part].size < values.size:
        before, part_gains = _estimates(values[part], start[part], workers)
    probe = np.random.default_rng(0).choice([-1.0, 1.0], part_gains.shape) * seen[part]
    size = tuning.PROBE_SIZE[values.ndim]
    after, _ = _estimates(values[part] + size * probe, start[part], workers)
    factor = gains[seen].sum(dtype=float) / part_gains[seen[part]].sum(dtype=float)
    return [
        Contributor(estimate, factor * float(np.vdot(probe, new - old)) / size)
        for estimate, old, new in zip(estimates, before, after, strict=True)
    ], gains


def _probed_part(gains: Singles) -> tuple[slice, ...]:
    """Return a box around the observed cell that is halfway through the sum of the gains."""
    cells = float(tuning.PROBE_CELLS[gains.ndim])
    if gains.size <= 2 * cells:  # a part is fitted twice, and the whole only once more
        return (slice(None),) * gains.ndim
    sums = gains.cumsum(dtype=float)
    centre = np.unravel_index(np.searchsorted(sums, sums[-1] / 2), gains.shape)
    part = [slice(None)] * gains.ndim
    for done, axis in enumerate(np.argsort(gains.shape)):
        side = min(round(cells ** (1 / (gains.ndim - done))), gains.shape[axis])
        low = min(max(int(centre[axis]) - side // 2, 0), gains.shape[axis] - side)
        part[axis], cells = slice(low, low + side), cells / side
    return tuple(part)


def mixing_weights(values: Floats, candidates: list[Contributor]) -> Floats:
    """Minimise ‖y - Σ w E‖² / 2 + Σ w ‖y - E‖² / 2 + 2 Σ w df over the simplex.

    That is halfway between the best mixture and the best single candidate, so a poor candidate
    gets no weight by luck. There are few, so every face of the simplex is tried.
    """
    residuals = [np.nan_to_num(values - one.estimate, copy=False) for one in candidates]
    gram = np.array([[np.vdot(a, b) for a in residuals] for b in residuals])
    costs = gram.diagonal() / 2 + 2 * np.array([one.freedom for one in candidates])
    count = len(candidates)
    trials = []
    for size in range(1, count + 1):
        for first, *others in combinations(range(count), size):
            corner = np.eye(count)[first]
            edges = np.eye(count)[others] - corner
            steps = np.linalg.lstsq(edges @ gram @ edges.T, -edges @ (gram @ corner + costs))[0]
            trials.append(corner + steps @ edges)
    feasible = [weights for weights in trials if weights.min() >= 0]
    return min(feasible, key=lambda weights: weights @ gram @ weights / 2 + costs @ weights)
