"""T on a Dask array that is chunked along the observations: each chunk's T, summed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rhofast._data.validation import Floats, Indices
from rhofast._rho.statistic import Net
from rhofast._split import merged, task


def _run(
    block: Any,
    weights: Floats | None,
    tanh: bool,
    workers: int,
    job: Callable[..., Floats],
    *rest: Any,
) -> Floats:
    return job(Net(np.ascontiguousarray(block, np.float64), tanh, None, weights, workers), *rest)


@dataclass(frozen=True)
class ChunkedNet(Net):
    log_density: Any  # with all the candidates in each chunk

    @cached_property
    def _chunks(self) -> list[list[Any]]:
        blocks, sizes = self.log_density.to_delayed().ravel(), self.log_density.chunks[1]
        own = (
            [None] * len(sizes)
            if self.weights is None
            else np.split(self.weights, np.cumsum(sizes)[:-1])
        )
        return [pair for *pair, size in zip(blocks, own, sizes, strict=True) if size]

    def _total(self, job: Callable[..., Floats], *rest: Any) -> Floats:
        return merged(
            [task(_run, *pair, self.tanh, self.workers, job, *rest) for pair in self._chunks]
        )

    def matrix(self) -> Floats:
        result = self._total(Net.matrix)
        return result if self.affinity is None else result + self._offsets(slice(None), slice(None))

    def duels(self, own: Indices, rivals: Indices, penalty: Floats, floor: float) -> Floats:
        sums = self._total(Net.duels, own, rivals, np.zeros(len(penalty)), -np.inf)
        return sums + self._margins(own, rivals, penalty)
