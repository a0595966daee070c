"""The statistic T on a finite net of candidates, for all pairs or for chosen ones."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from rhofast._data.validation import Floats, Indices
from rhofast._dispatch import core
from rhofast._threads import ordered_map, spans

# A task is a few milliseconds of work: long enough for a thread, short enough for Ctrl-C. Its
# size depends on the shapes alone, so the number of workers changes no sum.
_TERMS_PER_TASK = 2**22
_BAND = 512  # candidates in a task of all pairs
_MIN_SAMPLES = 240  # fewer observations in a task leave the vector loops too short


@dataclass(frozen=True)
class Net:
    """Checked log densities, one candidate to a row, and the definition of T on them."""

    log_density: Floats
    tanh: bool = True
    affinity: Floats | None = None
    weights: Floats | None = None
    workers: int = 1

    @property
    def factor(self) -> float:
        return 1.0 if self.tanh else sqrt(0.5)

    def matrix(self) -> Floats:
        """Return T for all pairs."""
        n_candidates, n_samples = self.log_density.shape
        pairs = min(n_candidates, _BAND) * (n_candidates + 16) // 2
        step = _MIN_SAMPLES * max(1, _TERMS_PER_TASK // (pairs * _MIN_SAMPLES))
        tasks = [
            (band, samples)
            for band in spans(n_candidates, _BAND)
            for samples in spans(n_samples, step)
        ]
        result = np.zeros((n_candidates, n_candidates))
        parts = ordered_map(self._band_sums, tasks, self.workers)
        for (band, samples), part in zip(tasks, parts, strict=True):
            lower = result[band, : band.stop]
            lower += part
            if samples.stop == n_samples:
                lower *= self.factor
                result[: band.stop, band] -= lower.T
                if self.affinity is not None:
                    result[: band.stop, band] += self._offsets(slice(band.stop), band)
                    result[band, : band.start] += self._offsets(band, slice(band.start))
        return result

    def _offsets(self, own: slice, rivals: slice) -> Floats:
        assert self.affinity is not None
        return 0.5 * (self.affinity[rivals, own].T - self.affinity[own, rivals])

    def _band_sums(self, task: tuple[slice, slice]) -> Floats:
        band, samples = task
        out = np.zeros((band.stop - band.start, band.stop))
        core.pair_sums(
            self.log_density, self.weights, self.tanh, band.start, samples.start, samples.stop, out
        )
        return out

    def _margins(self, own: Indices, rivals: Indices, penalty: Floats) -> Floats:
        """Return the part of each duel that does not depend on the observations."""
        result = penalty[own] - penalty[rivals]
        if self.affinity is not None:
            result += 0.5 * (self.affinity[rivals, own] - self.affinity[own, rivals])
        return result

    def duels(self, own: Indices, rivals: Indices, penalty: Floats, floor: float) -> Floats:
        """Return T[own, rivals] - penalty[rivals] + penalty[own], pair by pair.

        An entry under `floor` may be only an upper bound.
        """
        # NumPy 1's default integer has 32 bits on Windows.
        own, rivals = np.asarray(own, np.intp), np.asarray(rivals, np.intp)
        offsets = self._margins(own, rivals, penalty)
        floors = (floor - offsets) / self.factor - 1.0  # the margin is for rounding
        sums = np.empty(len(own))

        def run(span: slice) -> None:
            core.duel_sums(
                self.log_density, self.weights, self.tanh,
                own[span], rivals[span], floors[span], sums[span],
            )  # fmt: skip

        step = max(1, _TERMS_PER_TASK // (4 * self.log_density.shape[1]))
        for _ in ordered_map(run, spans(len(own), step), self.workers):
            pass
        return sums * self.factor + offsets


def affinities(mass: Floats, n_samples: float) -> Floats:
    """Return A of R (12) for candidates that are given by their cell probabilities."""
    roots, result = np.sqrt(mass), np.empty((len(mass), len(mass)))
    for candidate in range(len(mass)):
        core.affinity_row(roots, candidate, result)
    result *= n_samples
    return result
