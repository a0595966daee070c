"""A stand-in for `core.Rows` whose rows lie on the workers. Its passes are sums over the chunks."""

from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from rhofast._data.validation import HUGE, TINY, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine.design import Design
from rhofast._engine.estimate import LinearEstimate
from rhofast._engine.generalised_estimate import GeneralisedEstimate
from rhofast._engine.inference import Inference
from rhofast._split import Split, each, summed

_LARGEST_COLUMN = 1e50  # as in `Rows.load`, so that every product in a pass is finite


class Finished(NamedTuple):
    """The fit to all the rows of a chunked table."""

    estimate: LinearEstimate | GeneralisedEstimate  # on the sample, with the whole's coefficients
    inference: Inference
    values: Split
    flags: Split
    n_flagged: int
    fitted: Split


def _weighted(rows: core.Rows, counts: Floats | None, precisions: Floats | None) -> core.Rows:
    return rows.weighted(counts, precisions)


def _totals(rows: core.Rows, kernel: Any, link: int, theta: Floats) -> Floats:
    terms = np.empty((4, rows.n_rows))
    rows.terms(kernel, link, theta, 0, terms)
    pulls = terms[2] if rows.n_implicit else terms[2] * rows.data[0]
    return np.array([*rows.totals(kernel, link, theta)[:4], pulls.sum(), pulls @ pulls])


def working_rows(design: Design, X: Floats, y: Floats, weights: Floats | None) -> core.Rows:
    """Put further rows in the coordinates of a design."""
    implicit = design.intercept and design.root_weights is None
    plain = implicit and design.mixing is None
    with np.errstate(over="ignore"):
        if plain:  # the usual case, in place
            rows = core.Rows(X.shape[1], len(y), implicit)
            np.subtract(X.T, design.centres[:-1, None], out=rows.data)
            np.divide(rows.data, design.spreads[:-1, None], out=rows.data)
        else:
            z = design.coordinates(X).T[int(implicit) :]
            rows = core.Rows(len(z), len(y), implicit)
            rows.data[:] = z
        rows.response[:] = (y - design.centres[-1]) / design.spreads[-1]
        if weights is not None and design.root_weights is not None:
            roots = np.sqrt(weights / design.unit_weight)
            rows.data[:] *= roots
            rows.response[:] *= roots
    rows.data.clip(-_LARGEST_COLUMN, _LARGEST_COLUMN, out=rows.data)
    rows.response.clip(-HUGE, HUGE, out=rows.response)
    return rows


class ChunkedRows(Split):
    """A `core.Rows` for each chunk. Samples are drawn from the rows that the client holds."""

    workers = 1

    def __init__(self, rows: Split, n_rows: int) -> None:
        super().__init__(rows.parts, rows.on_sample)
        self.n_rows, self.n_params = n_rows, rows.on_sample.n_params
        self.n_implicit = rows.on_sample.n_implicit

    def sibling(self, parts: Sequence[Any], on_sample: Any) -> Split:
        result = Split(parts, on_sample)
        return ChunkedRows(result, self.n_rows) if isinstance(on_sample, core.Rows) else result

    def _vector(self, name: str) -> Split | None:
        return None if getattr(self.on_sample, name) is None else each(attrgetter(name), self)

    @cached_property
    def counts(self) -> Split | None:
        return self._vector("counts")

    @cached_property
    def precisions(self) -> Split | None:
        return self._vector("precisions")

    def weighted(self, counts: Split | None, precisions: Split | None = None) -> ChunkedRows:
        return each(_weighted, self, counts, precisions)

    def spread(self, count: float) -> Indices:
        return self.on_sample.spread(count)

    def take(self, index: Indices) -> core.Rows:
        return self.on_sample.take(index)

    def totals(self, kernel: Any, link: int, theta: Floats) -> tuple[float, ...]:
        *sums, pull, variance = summed(_totals, self, kernel, link, theta).tolist()
        return *sums, pull * pull / (variance + TINY)

    def climb(
        self, kernel: Any, link: int, theta: Floats, limits: Any, tolerance: float,
        bar: float = -np.inf,
    ) -> tuple[float, float]:  # fmt: skip
        return self.on_sample.climb(
            kernel, link, theta, limits, tolerance, bar, total=lambda call: summed(call, self)
        )
