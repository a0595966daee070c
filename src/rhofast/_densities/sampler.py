"""Sample a posterior that is far from Gaussian, until its walkers agree."""

from typing import NamedTuple

import numpy as np

from rhofast._data.validation import SEED, TINY, Floats
from rhofast._dispatch import core

_WALKERS = 32  # or four for each coordinate, if that is more
_DEGREES = 6.0  # of the Student proposals
_FIRST_ROUNDS = 10
_ENOUGH = 800  # independent draws, at which a 95% limit is known to a tenth of a standard error
_FEWEST = 100  # under which the limits are not to be trusted


class Chain(NamedTuple):
    points: Floats
    converged: bool


def effective_size(history: Floats) -> float:
    """Return how many independent draws some rounds of the walkers are worth, at the least.

    The means of the halves of the walks vary by more, the less each has seen of the whole. This
    is the comparison of Gelman and Rubin's split R-hat, which is 1 plus about walkers over size.
    """
    half = len(history) // 2
    halves = history[len(history) % 2 :].reshape(2, half, *history.shape[1:])
    means = halves.mean(axis=1).reshape(-1, history.shape[2])
    # Each coordinate's variance is summed along a contiguous row, which is several times as fast.
    whole = np.ascontiguousarray(history.reshape(-1, history.shape[2]).T).var(axis=1)
    return float(len(means) * (whole / (means.var(axis=0, ddof=1) + TINY)).min())


def sampled(surface: core.Surface, point: Floats, basis: Floats, budget: int) -> Chain:
    """Draw from the density whose log is `surface`, with about `budget` values of it at most.

    The ensemble runs in ever longer stretches, with proposals fitted to the rounds before each.
    The first third of all rounds is thrown away.
    """
    rng, size = np.random.default_rng(SEED), len(point)
    count = max(_WALKERS, 4 * size)
    walkers = point + 0.7 * rng.normal(size=(count, size)) @ basis
    values, centre = surface.values(walkers), surface.values(point[None])[0]
    for _ in range(8):
        if not (lost := ~(values > centre - 3 * size - 5)).any():
            break
        walkers[lost] = point + 0.2 * (walkers[lost] - point)
        values[lost] = surface.values(walkers[lost])
    history, mean, root = np.empty((0, count, size)), point, basis
    while True:
        shape = max(len(history) // 2, _FIRST_ROUNDS), count
        noise = rng.normal(size=(*shape, size))
        noise /= np.sqrt(rng.chisquare(_DEGREES, (*shape, 1)) / _DEGREES)
        whitener, uniforms = np.ascontiguousarray(np.linalg.inv(root)), rng.random((*shape, 5))
        latest = surface.walk(walkers, values, mean, root, whitener, noise, _DEGREES, uniforms)
        history = np.concatenate([history, latest])
        kept = history[len(history) // 3 :]
        points = kept.reshape(-1, size)
        worth = effective_size(kept) if len(history) > 3 * _FIRST_ROUNDS else 0.0
        if worth >= _ENOUGH or 2 * count * len(history) >= budget:
            return Chain(points, worth >= _FEWEST)
        mean = points.mean(axis=0)
        deviations = np.vstack([(points - mean) / len(points) ** 0.5, 1e-6 * basis])
        root = np.ascontiguousarray(np.linalg.qr(deviations, "r"))
