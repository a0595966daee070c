"""Intervals for the whole procedure.

A sandwich describes the neighbourhood of one fit. It knows nothing of the other fits that the
screen, the pilot or the contest might have led to. So the whole procedure is run again on parts of
the rows, and where those refits scatter much more than the sandwich allows, their scatter counts.
"""

from collections.abc import Callable, Iterator
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

from rhofast._data.validation import SEED, TINY, Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.design import Design
from rhofast._engine.objective import CONVERGED, SQUARES, Fit, counts_of, predictor
from rhofast._engine.sandwich import Sandwich


class Inference(NamedTuple):
    """Covariances of the working coefficients, each as a root: a matrix R with R @ R.T equal to it.

    Each contrast is widened by itself, so its interval is the same however X is coded.
    """

    root: Floats  # the sandwich's
    freedom: Floats  # the sandwich's, by parameter
    scatter: Floats  # the refits'
    allowed: Floats  # how much of that scatter chance explains

    @classmethod
    def plain(cls, root: Floats, freedom: Floats) -> Inference:
        return cls(root, freedom, np.zeros((len(root), 0)), np.zeros((len(root), 0)))

    def times(self, unit: float) -> Inference:
        return Inference(self.root * unit, self.freedom, self.scatter * unit, self.allowed * unit)

    def of(self, contrasts: Callable[[Floats], Floats], freedom: Floats | float) -> Spread:
        """Return the spread of some contrasts, given the function that takes a root to theirs."""
        own, scatter = contrasts(self.root), contrasts(self.scatter)
        explained = lengths(contrasts(self.allowed)) / np.maximum(lengths(scatter), TINY)
        root = np.hstack([own, scatter * np.sqrt(1 - np.minimum(explained, 1) ** 2)[:, None]])
        share = (np.maximum(lengths(own), TINY) / np.maximum(lengths(root), TINY)) ** 2
        freedom = 1 / (share**2 / freedom + (1 - share) ** 2 / (tuning.N_REFITS / 2))
        return Spread(root, freedom, bool((share < 1).any()))


class Spread(NamedTuple):
    """The root of the covariance of some contrasts, and the degrees of freedom of each."""

    root: Floats
    freedom: Floats
    widened: bool

    def half_widths(self, level: float) -> Floats:
        return t_quantile(self.freedom, level) * lengths(self.root)


def lengths(root: Floats) -> Floats:
    return np.asarray(np.hypot.reduce(root, axis=1, initial=0.0))


def covariance_root(covariance: Any) -> Floats:
    sizes = np.sqrt(np.maximum(covariance.diagonal(), TINY))
    values, vectors = np.linalg.eigh(covariance / sizes / sizes[:, None])
    return sizes[:, None] * vectors * np.sqrt(np.maximum(values, 0))


def t_quantile(freedom: Floats | float, level: float) -> Floats:
    return np.asarray(-stdtrit(freedom, (1 - level) / 2), float)


def contrasts_of(design: Design, size: int) -> Floats:
    """Return each parameter as a column of weights on the working coefficients, of any length."""
    unitless = design._replace(
        centres=design.centres / design.spreads, spreads=np.ones(len(design.spreads))
    )
    result = unitless.per_unit(np.eye(size))
    return result / np.maximum(np.abs(result).max(axis=0), TINY)


def _parts(rows: core.Rows, design: Design, gross: Flags) -> Iterator[Indices]:
    """Yield complementary halves or, of a long table, disjoint blocks, in canonical order.

    Each has its share of the gross rows, or a part could break down where the whole does not.
    Groups are dealt whole.
    """
    n_rows, order = rows.n_rows, rows.spread(rows.n_rows)
    least = max(tuning.LAW_ROWS, tuning.ROWS_EACH * max(rows.n_params, n_rows / design.support))
    n_parts = max(
        count
        for count in range(2, tuning.N_REFITS + 1)
        if tuning.N_REFITS % count == 0 and (count == 2 or n_rows >= count * least)
    )
    rng, gross, owners = np.random.default_rng(SEED), gross[order], None
    if design.groups is not None:  # numbered as they first appear, whatever their labels
        _, firsts, owners = np.unique(design.groups[order], return_index=True, return_inverse=True)
        owners = firsts.argsort().argsort()[owners]
        gross = np.bincount(owners, gross) > 0
    for _ in range(tuning.N_REFITS // n_parts):
        labels = np.resize(np.arange(n_parts, dtype=np.int8), len(gross))
        dealt, n_gross = np.empty_like(labels), np.count_nonzero(gross)
        dealt[gross] = rng.permutation(labels[:n_gross])
        dealt[~gross] = rng.permutation(labels[n_gross:])
        dealt = dealt if owners is None else dealt[owners]
        yield from (order[dealt == part] for part in range(n_parts))


def at_least(covariance: Floats, floor: Floats) -> Floats:
    """Raise a covariance in the directions in which it is under another."""
    root = covariance_root(floor)
    # In units of the larger of the two, so that a floor of zero is a direction to leave alone.
    sizes = np.sqrt(np.maximum(floor.diagonal(), covariance.diagonal()) + TINY)[:, None]
    inverse = np.linalg.pinv(root / sizes) / sizes.T
    ratios, directions = np.linalg.eigh(inverse @ covariance @ inverse.T)
    extra = root @ directions * np.sqrt(1 - ratios.clip(0, 1))
    return covariance + extra @ extra.T


def _identified(rows: core.Rows, kept: Flags, index: Indices, move: Floats) -> Floats:
    """Return the move of a refit, less the part that its rows cannot determine. They may lack a
    rare level, or miss a curve's narrow peak.

    That is the fit, on all the rows, to the move of the part's predictions and to zero elsewhere.
    """
    change = np.zeros(rows.n_rows)
    change[index] = predictor(rows.take(index), move) * (rows.n_rows / len(index))
    table = rows.with_response(change).weighted(counts_of(kept))
    return Fit.at(table, SQUARES, np.zeros(len(move))).solved(CONVERGED).coefficients


def infer(
    rows: core.Rows,
    design: Design,
    local: Sandwich,
    gross: Flags,
    move: Callable[[Indices], Floats] | None,
    rate: float = 0.5,
    uneven: bool = False,
    excess: float = tuning.EXCESS,
) -> Inference:
    """Widen a sandwich by refits. `move` gives the change in the coefficients on some rows alone.

    Their error is taken to fall as n to the power `rate`. If `uneven`, a few rows may hold all that
    is known of a coefficient. The refits count once they scatter `excess` times as widely as the
    sandwich says that they should.
    """
    size, root = rows.n_params, covariance_root(local.covariance)
    if move is None or rows.n_rows < 4 * size + 8:  # a half needs rows to spare
        return Inference.plain(root, local.freedom)
    moves, predicted = [], []
    for index in _parts(rows, design, gross):
        if not size + 2 < len(index) < rows.n_rows:  # one group has nearly all the rows
            continue
        growth = ((rows.n_rows - size) / (len(index) - size)) ** (2 * rate) - 1
        weight, change = 1 / sqrt(growth * tuning.N_REFITS), move(index)
        if (uneven or len(design.sparse)) and change.any():
            change = _identified(rows, ~gross, index, change)
        moves.append(weight * change)
        # The sandwich can predict the move on these same rows. Comparing with that, and not with
        # the average over all possible parts, removes most of the luck of the draw.
        if local.linear is not None:
            predicted.append(weight * local.linear(index))
    if not moves:
        return Inference.plain(root, local.freedom)
    allowed = np.column_stack([*(predicted or [root]), sqrt(excess**2 - 1) * root])
    return Inference(root, local.freedom, np.column_stack(moves), allowed)
