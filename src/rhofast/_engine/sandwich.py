"""The sandwich: the covariance of coefficients that solve a sum of scores, corrected for
leverage."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import TINY, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.design import design_block, symmetric_inverse
from rhofast._engine.objective import BLOCK_ROWS, Fit
from rhofast._split import Split, each, summed
from rhofast._threads import spans

_SERIES_TERMS = 5
_MOST_LEVERAGE = 0.75  # caps the HC3 factor, which would be infinite at a leverage of 1


def weighted_gram(rows: core.Rows, weights: Floats) -> Floats:
    return core.weighted_gram(rows, np.asarray(weights, float))


def hc3_scores(scores: Floats, hats: Floats) -> Floats:
    """Return scores with the fit's pull towards each row undone, as far as its leverage allows."""
    return scores / (1 - hats.clip(0, _MOST_LEVERAGE))


class Scores(NamedTuple):
    """Each row's score and curvature in the linear predictor, and the variance expected of it."""

    scores: Floats
    curvatures: Floats
    expected: Floats


class _RawScores(NamedTuple):
    shares: Floats
    scores: Floats
    curvatures: Floats
    usual: Floats  # what each row's curvature should be, up to a factor


def _raw_scores(fit: Fit) -> _RawScores:
    rows = fit.rows
    _, shares, scores, curvatures = fit.terms(4, slice(0, rows.n_rows))
    scores, curvatures = scores * fit.precision, curvatures * fit.precision**2
    if fit.kernel[0] >= core.POISSON and fit.kernel[0] != core.GAMMA:
        return _RawScores(shares, scores, curvatures, curvatures)
    usual = shares if rows.precisions is None else shares * rows.precisions**2
    return _RawScores(shares, scores, curvatures, usual)


def _pooled(raw: _RawScores) -> Floats:
    shares, scores, curvatures, usual = raw
    return np.array([
        np.count_nonzero(shares), scores @ scores, usual.sum(), usual @ usual, curvatures.sum(),
        np.abs(curvatures).sum(), curvatures @ curvatures,
    ])  # fmt: skip


def _quadratic_forms(rows: core.Rows, matrix: Floats) -> Floats:
    block = design_block(rows, slice(None))
    return np.einsum("ji,ji->i", block, matrix @ block)


def _leverages(rows: core.Rows, weights: Floats) -> Floats:
    if isinstance(rows, Split):
        return each(_quadratic_forms, rows, symmetric_inverse(summed(weighted_gram, rows, weights)))
    return core.leverages(rows.weighted(weights), rows)


def _corrected(
    raw: _RawScores, reach: Floats, pooled: Floats, size: int, n_rows: int, edged: bool
) -> Scores:
    _, scores, curvatures, usual = raw
    count, squares, total, usual_squares, bend, absolute_bend, bend_squares = pooled
    hats, spare = np.minimum(usual * reach, 1), max(1 - size / count, 1 / n_rows)
    expected = usual * (squares / (total + TINY) / spare)
    factor = max(bend, 1e-3 * absolute_bend) / (total + TINY)
    average = usual * factor
    if edged:  # too few rows lie on the law's edges to give their own variances, so use the mean
        return Scores(np.copysign(np.sqrt(average * tuning.EDGE), scores), average, average)
    # If only the rows in a narrow peak of the law have curvature, each has more leverage than its
    # hat value says, so more of its curvature is replaced by the average.
    peakedness = bend_squares / (usual_squares * factor * factor + TINY)
    own = np.maximum(1 - 2 * peakedness * hats, 0)
    variances = hc3_scores(scores, hats) ** 2 + hats**2 * expected
    blended = own * curvatures + (1 - own) * average
    return Scores(np.copysign(np.sqrt(variances), scores), blended, expected)


def corrected_scores(
    fit: Fit,
    edged: bool = False,
    leverages: Callable[[Floats], Floats] | None = None,
    n_absorbed: int = 0,
) -> Scores:
    """Return a fit's scores, with what the fit has taken out of them put back.

    A row that a coefficient leans on says little of its own variance or curvature: the fit has
    moved to it. The averages over all rows fill in.

    If the model has `n_absorbed` more coefficients than the table has columns, `leverages` must
    give the rows' leverages in that model, for some weights.
    """
    raw = each(_raw_scores, fit)
    usual = each(attrgetter("usual"), raw)
    reach = leverages(usual) if leverages else _leverages(fit.rows, usual)
    size = fit.rows.n_params + n_absorbed
    return each(_corrected, raw, reach, summed(_pooled, raw), size, fit.rows.n_rows, edged)


class Sandwich(NamedTuple):
    covariance: Floats
    information: Floats  # the inverse of the curvature, which is the covariance if the law is true
    freedom: Floats  # of each contrast
    linear: Callable[[Indices], Floats] | None  # the move that it predicts of a refit on some rows


def group_sums(values: Floats, groups: Indices, count: int) -> Floats:
    return np.array([np.bincount(groups, row, count) for row in values])


def leverage_corrected(sums: Floats, bread: Floats, pull: Callable[[Floats], Floats]) -> Floats:
    """Undo the fit's pull towards each group, as Bell and McCaffrey (2002) do.

    `sums` has a column for each group's influence. `pull` multiplies each such column by the
    curvature of that group's rows.

    The correction is (1 - H)^(-1/2), for a group's share H of the information. The first terms of
    the binomial series need no matrix for each group, and stay finite at H = 1.
    """
    result, term = sums.copy(), sums
    for order in range(1, _SERIES_TERMS):
        term = bread @ pull(term) * (1 - 0.5 / order)
        result += term
    return result


def _group_pulls(rows: core.Rows, groups: Indices, curvatures: Floats, moves: Floats) -> Floats:
    result = np.zeros_like(moves)
    for span in spans(rows.n_rows, BLOCK_ROWS):
        block = design_block(rows, span)
        pulls = np.einsum("ji,ji->i", block, moves[:, groups[span]]) * curvatures[span]
        result += group_sums(block * pulls, groups[span], moves.shape[1])
    return result


def _curvature(rows: core.Rows, scores: Scores) -> Floats:
    return weighted_gram(rows, scores.curvatures)


def _influences(
    rows: core.Rows, own: Scores, bread: Floats, level: Scores | None, tilt: Floats | None,
    contrasts: Floats, groups: Indices | None, n_groups: int,
) -> tuple[int, *tuple[Floats, ...]]:  # fmt: skip
    """Return the number of rows that count, and sums of their influences and of their powers: over
    all rows or, with `groups`, over each group. `level` and `tilt` are those of the intercept's own
    loss."""
    covariance, (squares, fourths) = np.zeros_like(bread), np.zeros((2, contrasts.shape[1]))
    sums, (apart, together) = (
        np.zeros((len(bread), n_groups)),
        np.zeros((2, len(squares), n_groups)),
    )
    for span in spans(rows.n_rows, BLOCK_ROWS):
        block = design_block(rows, span)
        pull = bread @ block
        influence, typical = pull * own.scores[span], pull * np.sqrt(own.expected[span])
        if level is not None and tilt is not None:
            for one, scores in ((influence, level.scores), (typical, np.sqrt(level.expected))):
                one[0] = (block[0] * scores[span] - tilt[1:] @ one[1:]) / tilt[0]
        sizes = contrasts.T @ typical
        if groups is None:
            covariance += influence @ influence.T
            squares, fourths = (
                squares + (sizes**2).sum(axis=1),
                fourths + ((sizes**2) ** 2).sum(axis=1),
            )
        else:
            for total, values in ((sums, influence), (apart, sizes**2), (together, sizes)):
                total += group_sums(values, groups[span], n_groups)
    return int(np.count_nonzero(own.expected)), covariance, squares, fourths, sums, apart, together


def sandwich(
    fit: Fit, centring: Fit | None, edged: bool, contrasts: Floats, groups: Indices | None = None
) -> Sandwich:
    """Return the covariance of a fit's coefficients, whose intercept may be set by another loss.

    The degrees of freedom are Satterthwaite's: how many rows, or `groups`, each contrast's variance
    rests on.
    """
    rows, own = fit.rows, corrected_scores(fit, edged)
    bread, level, tilt = symmetric_inverse(summed(_curvature, rows, own)), None, None
    if centring is not None:
        level = corrected_scores(centring)
        tilt = summed(_curvature, rows, level)[0]
    n_groups = 0 if groups is None else int(groups.max()) + 1
    count, covariance, squares, fourths, sums, apart, together = summed(
        _influences, rows, own, bread, level, tilt, contrasts, groups, n_groups
    )
    spare = max(count - rows.n_params, 1.0)
    least = min(spare, 3.0)
    if groups is not None:
        weights = np.maximum(own.curvatures, 0)
        inverse = symmetric_inverse(weighted_gram(rows, weights))
        sums = leverage_corrected(sums, inverse, partial(_group_pulls, rows, groups, weights))
        # A group's variance is between that of independent rows and that of rows that move as one.
        parts, covariance = apart + together**2, sums @ sums.T
        squares, fourths = parts.sum(axis=1), (parts**2).sum(axis=1)
        least, spare = 1.0, min(spare, n_groups - 1.0)
    freedom = np.clip(squares**2 / np.maximum(fourths, TINY), least, spare)

    def linear(index: Indices) -> Floats:
        total = design_block(rows.take(index), slice(None)) @ own.scores[index]
        return bread @ total * (rows.n_rows / len(index))

    return Sandwich(covariance, bread, freedom, linear)
