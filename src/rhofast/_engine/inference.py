"""The covariance of the coefficients, and the quantiles of a new error.

Smooth laws get a sandwich estimate. A law with an edge is fitted by the few rows next to it, at
a rate up to 1/n where no sandwich holds, so its whole search is run again on simulated errors.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.design import design_block
from rhofast._engine.estimate import Estimate, Outcome
from rhofast._engine.ladder import Candidate, penalties
from rhofast._engine.residuals import BLOCK_ROWS, row_terms, unrounded
from rhofast._engine.window import open_window
from rhofast._threads import spans
from rhofast.families import ErrorLaw, LogGamma, PowerExponential

_SEED = 20140324


class Uncertainty(NamedTuple):
    """The working coefficients' covariance, root @ root.T in pilot scales, and each parameter's
    degrees of freedom."""

    root: Floats
    freedom: Floats
    method: str


def uncertainty(fit: Estimate, flags: Flags) -> Uncertainty:
    size, outcome = fit.rows.n_params, fit.outcome
    if outcome is None:
        return Uncertainty(np.zeros((size, size)), np.ones(len(fit.design.aliased)), "exact fit")
    sharpness = outcome.winner.rung.sharpness
    # The level of a sparse column must reach the edges with its own rows.
    if sharpness > 1 and min(fit.rows.n_rows / size, fit.design.support) < (
        tuning.WALD_ROWS * sharpness
    ):
        return _bootstrap(fit, outcome, flags)
    return _sandwich(fit, outcome, flags)


def _inverse(matrix: Floats) -> Floats:
    """Invert a matrix that should be positive definite; a flat direction comes out very large."""
    sizes = np.sqrt(np.maximum(np.abs(matrix.diagonal()), 1e-20))
    values, vectors = np.linalg.eigh(matrix / sizes / sizes[:, None])
    vectors /= sizes[:, None]
    return vectors / np.maximum(np.abs(values), 1e-14) @ vectors.T


def covariance_root(covariance: Any) -> Floats:
    sizes = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    values, vectors = np.linalg.eigh(covariance / sizes / sizes[:, None])
    return sizes[:, None] * vectors * np.sqrt(np.maximum(values, 0))


def _contrasts(fit: Estimate) -> Floats:
    """Return each parameter as a column of weights on the working coefficients, of any length."""
    design = fit.design
    unitless = design._replace(
        centres=design.centres / design.spreads, spreads=np.ones(len(design.spreads))
    )
    result = unitless.per_unit(np.eye(fit.rows.n_params))
    return result / np.maximum(np.abs(result).max(axis=0), 1e-300)


def gram_inverse(fit: Estimate, shares: Floats) -> Floats:
    blocks = (
        design_block(fit.rows, span) * np.sqrt(shares[span])
        for span in spans(len(shares), BLOCK_ROWS)
    )
    return _inverse(reduce(np.add, (block @ block.T for block in blocks)))


def _sandwich(fit: Estimate, outcome: Outcome, flags: Flags) -> Uncertainty:
    rows, winner, size = fit.rows, outcome.winner, fit.rows.n_params
    shares, scores, curvatures = row_terms(rows, winner, fit.search.robust, slice(0, rows.n_rows))
    count, blocks = shares.sum(), spans(rows.n_rows, BLOCK_ROWS)
    spare = max(count - size, 1.0)
    mean_curvature = max(curvatures.sum() / count, 1e-3 / winner.rung.width**2)
    mean_square = scores @ scores / spare
    projection = gram_inverse(fit, shares)
    leverages = np.empty(rows.n_rows)
    hessian = np.zeros((size, size))
    for span in blocks:
        block = design_block(fit.rows, span)
        leverages[span] = (shares[span] * (projection @ block * block).sum(axis=0)).clip(0, 1)
        # A row that a coefficient leans on says little of its own curvature, or of its variance
        # below: the fit has moved to it. The averages over all rows fill in.
        own = np.maximum(1 - tuning.POOLING * leverages[span], 0)
        pooled = own * curvatures[span] + (1 - own) * shares[span] * mean_curvature
        hessian += block * pooled @ block.T
    # A fit also draws rows into the peak of the law, where the curvature is greatest.
    excess = max(curvatures @ curvatures / (count * mean_curvature) ** 2 - 1 / count, 0.0)
    bread = _inverse(hessian) / winner.theta[-2] * (1 + tuning.PEAK_COST * min(size * excess, 1))
    variances = scores**2 / (1 - np.minimum(leverages, 0.75)) + leverages * shares * mean_square
    signs, centre = np.zeros(rows.n_rows), np.zeros(size)
    if outcome.shift:
        signs, centre = _median_influence(fit, outcome, flags)
    contrasts = _contrasts(fit)
    covariance, squares, fourths = np.zeros((size, size)), 0.0, 0.0
    for span in blocks:
        pull = bread @ design_block(fit.rows, span)
        if outcome.shift:
            pull[0] -= centre @ pull
        covariance += pull * variances[span] @ pull.T
        cross = pull @ (scores[span] * signs[span])
        covariance[0] += cross
        covariance[:, 0] += cross
        covariance[0, 0] += signs[span] @ signs[span]
        parts = (contrasts.T @ pull) ** 2 * shares[span] * mean_square
        parts += np.outer(contrasts[0] ** 2, signs[span] ** 2)
        squares, fourths = squares + parts.sum(axis=1), fourths + (parts**2).sum(axis=1)
    # Satterthwaite's approximation: how many rows each standard error rests on.
    freedom = np.clip(squares**2 / np.maximum(fourths, 1e-300), min(spare, 3.0), spare)
    if winner.theta[-1] > 1e-12:  # not plain least squares
        covariance *= (1 + tuning.CHOICE_COST / np.sqrt(count)) ** 2
    if fit.variance is not None:
        covariance *= 1 + tuning.WEIGHT_COST * len(fit.variance.chosen) / count
    covariance += _choice_variance(fit, outcome)
    return Uncertainty(covariance_root(covariance), freedom, "sandwich")


def from_likelihood(
    fit: Estimate, shares: Floats, scores: Floats, curvatures: Floats
) -> Uncertainty:
    """Return the inverse information or, given scores, a sandwich that corrects for leverage."""
    size, blocks = fit.rows.n_params, spans(fit.rows.n_rows, BLOCK_ROWS)
    pieces = ((design_block(fit.rows, span), curvatures[span]) for span in blocks)
    bread = _inverse(reduce(np.add, (block * weights @ block.T for block, weights in pieces)))
    if not scores.any():
        return Uncertainty(
            covariance_root(bread), np.full(len(fit.design.aliased), 1e9), "likelihood"
        )
    covariance = np.zeros((size, size))
    for span in blocks:
        block = design_block(fit.rows, span)
        pull = bread @ block
        leverages = ((pull * block).sum(axis=0) * curvatures[span]).clip(0, 1)
        # As above, the law's own variance fills in for a row that the fit has moved to.
        variances = scores[span] ** 2 + 1.5 * leverages * np.maximum(curvatures[span], 0)
        covariance += pull * variances @ pull.T
    freedom = np.full(len(fit.design.aliased), max((shares.sum() - size) / 2, 1.0))
    return Uncertainty(covariance_root(covariance), freedom, "sandwich")


def _choice_variance(fit: Estimate, outcome: Outcome) -> Floats | float:
    """Return the scatter about the estimate of the other laws' fits, weighted by their evidence."""
    if not fit.search.robust:
        return 0.0
    scores = np.array([one.value - one.evidence for one in outcome.net])
    scores -= 4 * penalties(outcome.net, fit.rows)
    weights = np.exp(scores - scores.max())
    gaps = np.array([one.coefficients - outcome.winner.coefficients for one in outcome.net])
    gaps[[one.rung.location != outcome.winner.rung.location for one in outcome.net], 0] = 0
    return gaps.T * weights / weights.sum() @ gaps


def _median_influence(fit: Estimate, outcome: Outcome, flags: Flags) -> tuple[Floats, Floats]:
    """Return each row's pull on the median residual, and the mean row that the median refers to."""
    values, kept = unrounded(fit.design, fit.rows, outcome.offsets, fit.search.lattice), ~flags
    roots = np.broadcast_to(fit.design.roots, len(values))
    count = np.count_nonzero(kept)
    reach = min(0.4, 0.97 * count ** (-1 / 3))  # Hall and Sheather's bandwidth at the median
    low, high = np.quantile(values[kept], [0.5 - reach, 0.5 + reach])
    parts = (fit.rows.columns(span) @ kept[span] for span in spans(len(kept), BLOCK_ROWS))
    centre = reduce(np.add, parts) / (roots @ kept)
    centre = np.append([1.0] * fit.rows.n_implicit, centre)
    return np.sign(values) * kept * (high - low) / (4 * reach * count), centre


def _generating_law(outcome: Outcome, n_rows: int, share: float) -> tuple[ErrorLaw, Candidate]:
    """Return the law to simulate a share of the rows from, and the fit that sets its scale.

    The penalties hold the winner back to a blunter edge than the data have, so take the
    likeliest law of its kind instead. Its edges hold as many rows whatever the share.
    """
    kind = outcome.winner.rung.kernel[0]
    best = max(
        (one for one in outcome.net if one.rung.sharpness and one.rung.kernel[0] == kind),
        key=lambda one: one.value if np.isfinite(one.value) else -np.inf,
    )
    law = best.rung.law
    if isinstance(law, LogGamma):
        return LogGamma(law.skew * share), best
    exponent = best.rung.sharpness
    return PowerExponential(0 if exponent > max(8, n_rows / 12) else 1 / exponent / share), best


def _bootstrap(fit: Estimate, outcome: Outcome, flags: Flags) -> Uncertainty:
    """Refit on simulated errors. A long table is thinned, and its error goes as 1 / n."""
    n_rows = fit.rows.n_rows
    count = int(tuning.RESAMPLED_ROWS * max(fit.rows.n_params, n_rows / fit.design.support))
    count = count if 2 * count < n_rows else n_rows
    rows, picked, share = fit.rows.sample(count), core.spread_rows(count, n_rows), count / n_rows
    law, source = _generating_law(outcome, n_rows, share)
    values = fit.residuals()[picked]
    shares = row_terms(rows, outcome.winner, True, slice(0, count))[0]
    inliers = np.flatnonzero(~flags[picked] & (shares > 0.5))
    inliers = inliers[np.argsort(np.abs(values[inliers]))]
    rng, zeros = np.random.default_rng(_SEED), np.zeros(rows.n_params)
    grid = (np.arange(8 * len(inliers) + 1) + 0.5) / (8 * len(inliers) + 1)
    quantiles = (law.ppf(grid) - law.ppf(0.5)) / source.theta[-2]
    search = fit.search._replace(robust=True, lattice=fit.search.lattice / share)
    design = fit.design._replace(support=fit.design.support * share)
    draws = np.empty((tuning.N_RESAMPLES, rows.n_params))
    sharp = np.empty(len(draws), bool)
    for k, draw in enumerate(draws):
        errors = np.interp(rng.random(len(inliers)), grid, quantiles)
        if not isinstance(law, LogGamma):
            # The rows with the largest residuals keep them, in case their variance is larger.
            errors = np.copysign(np.sort(np.abs(errors)), errors)
        rows.response[:] = values
        rows.response[inliers] = errors
        again = search.run(design, rows, open_window(rows, zeros, 1.0))
        draw[:] = again.offsets * (_width(outcome.winner) / _width(again.winner))
        sharp[k] = again.winner.rung.sharpness > 0
    # On many rows, losing the edge is a false alarm of a guard that the real fit has passed.
    if count >= 1000 and sharp.mean() > 0.9:
        draws = draws[sharp]
    draws *= share
    if outcome.shift:  # a median's error goes as the root of that
        draws[:, 0] /= share**0.5
    parts = (draws @ _contrasts(fit)) ** 2
    kurtosis = (parts**2).mean(axis=0) / np.maximum(parts.mean(axis=0) ** 2, 1e-300)
    freedom = 4 + 6 / np.maximum(kurtosis - 3, 0.1)
    return Uncertainty(covariance_root(draws.T @ draws / len(draws)), freedom, "bootstrap")


def _width(candidate: Candidate) -> float:
    return candidate.rung.width / candidate.theta[-2]


def t_quantile(freedom: Floats | float, level: float) -> Floats:
    from scipy.special import stdtrit

    return np.asarray(-stdtrit(freedom, (1 - level) / 2), float)


def error_quantiles(fit: Estimate, flags: Flags, level: float) -> Floats:
    """Return the central interval of a new error that is no outlier, in pilot scales.

    It comes from the residuals when they reach that far out, and from the fitted law otherwise.
    """
    if fit.outcome is None:
        return np.zeros(2)
    winner, values = fit.outcome.winner, fit.residuals()[~flags]
    law, tails = winner.rung.law, np.array([1 - level, 1 + level]) / 2
    spare = max(len(values) - fit.rows.n_params, 1)
    by_law: Floats = (law.ppf(tails) - law.ppf(0.5)) / winner.theta[-2]
    if len(values) * tails[0] < 1:
        by_law *= t_quantile(spare, level) / t_quantile(1e9, level)
        return by_law
    by_rank = np.quantile(values, tails, method="weibull")
    if not winner.rung.sharpness:
        by_rank *= np.sqrt(len(values) / spare)
    # Outliers can hide unflagged in a heavy tail, where they would stretch the ranks.
    return np.asarray(np.clip(by_rank, 1.6 * by_law[0], 1.6 * by_law[1]), float)
