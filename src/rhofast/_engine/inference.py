"""Intervals for the whole procedure.

A sandwich describes the neighbourhood of one fit. It knows nothing of the other fits that the
screen, the pilot or the contest might have led to. So the whole procedure is run again on parts of
the rows, and where those refits scatter much more than the sandwich allows, their scatter counts.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from rhofast._data.validation import TINY, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.design import Design
from rhofast._engine.objective import CONVERGED, SQUARES, Fit, predictor
from rhofast._engine.sandwich import Sandwich

_SEED = 20140324


class Inference(NamedTuple):
    """The working coefficients have the covariance root @ root.T. `freedom` is by parameter."""

    root: Floats
    freedom: Floats
    method: str


def covariance_root(covariance: Any) -> Floats:
    sizes = np.sqrt(np.maximum(covariance.diagonal(), TINY))
    values, vectors = np.linalg.eigh(covariance / sizes / sizes[:, None])
    return sizes[:, None] * vectors * np.sqrt(np.maximum(values, 0))


def t_quantile(freedom: Floats | float, level: float) -> Floats:
    from scipy.special import stdtrit

    return np.asarray(-stdtrit(freedom, (1 - level) / 2), float)


def contrasts_of(design: Design, size: int) -> Floats:
    """Return each parameter as a column of weights on the working coefficients, of any length."""
    unitless = design._replace(
        centres=design.centres / design.spreads, spreads=np.ones(len(design.spreads))
    )
    result = unitless.per_unit(np.eye(size))
    return result / np.maximum(np.abs(result).max(axis=0), TINY)


def _parts(rows: "core.Rows", design: Design) -> Iterator[Indices]:
    """Yield complementary halves or, of a long table, disjoint blocks. Each is in canonical
    order."""
    n_rows, order = rows.n_rows, rows.spread(rows.n_rows)
    least = max(tuning.LAW_ROWS, tuning.ROWS_EACH * max(rows.n_params, n_rows / design.support))
    n_parts = max(
        count
        for count in range(2, tuning.N_REFITS + 1)
        if tuning.N_REFITS % count == 0 and (count == 2 or n_rows >= count * least)
    )
    rng = np.random.default_rng(_SEED)
    for _ in range(tuning.N_REFITS // n_parts):
        labels = rng.permutation(np.resize(np.arange(n_parts, dtype=np.int8), n_rows))
        yield from (order[labels == part] for part in range(n_parts))


def widened(covariance: Floats, other: Floats, allowed: Floats | None = None) -> Floats:
    """Add to each variance whatever another's exceeds it by, or exceeds an `allowed` variance by.

    The additions have the other's correlations, so the sum is a covariance.
    """
    theirs = other.diagonal()
    extra = np.maximum(theirs - (covariance.diagonal() if allowed is None else allowed), 0)
    factors = np.sqrt(extra / np.maximum(theirs, TINY))
    return covariance + other * factors * factors[:, None]


def _identified(rows: "core.Rows", move: Floats) -> Floats:
    """Drop the part of a move that some rows say nothing of, as when they lack a rare level."""
    table = rows.with_response(predictor(rows, move))
    return Fit.at(table, SQUARES, np.zeros(len(move))).solved(CONVERGED).coefficients


def infer(
    rows: "core.Rows",
    design: Design,
    local: Sandwich,
    move: Callable[[Indices], Floats] | None,
    rate: float = 0.5,
) -> Inference:
    """Widen a sandwich by refits. `move` gives the change in the coefficients on some rows alone.

    Their error is taken to fall as n to the power `rate`.
    """
    size, own = rows.n_params, local.covariance
    if move is None or rows.n_rows < 4 * size + 8:  # a half needs rows to spare
        return Inference(covariance_root(own), local.freedom, "sandwich")
    scatter, expected = np.zeros((size, size)), np.zeros(size)
    for index in _parts(rows, design):
        weight = (
            1 / (((rows.n_rows - size) / (len(index) - size)) ** (2 * rate) - 1) / tuning.N_REFITS
        )
        change = move(index)
        if len(design.sparse) and change.any():
            change = _identified(rows.take(index), change)
        scatter += weight * np.outer(change, change)
        # What the sandwich predicts of these very parts takes most of the chance out of the test.
        expected += (
            own.diagonal() / tuning.N_REFITS
            if local.linear is None
            else weight * local.linear(index) ** 2
        )
    covariance = widened(own, scatter, expected + (tuning.EXCESS**2 - 1) * own.diagonal())
    if np.array_equal(covariance, own):
        return Inference(covariance_root(own), local.freedom, "sandwich")
    contrasts = contrasts_of(design, size) ** 2
    share = own.diagonal() @ contrasts / (covariance.diagonal() @ contrasts + TINY)
    freedom = 1 / (share**2 / local.freedom + (1 - share) ** 2 / (tuning.N_REFITS / 2))
    return Inference(covariance_root(covariance), freedom, "sandwich, widened by refits")
