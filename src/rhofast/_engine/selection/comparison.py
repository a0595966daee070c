"""Let fits of different models compete by Υ, under one outlier density."""

from collections.abc import Callable, Sequence
from math import log, pi
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.contest import contest
from rhofast._engine.estimate import LinearEstimate
from rhofast._engine.ladder import Candidate
from rhofast.families import ErrorLaw
from rhofast.families._reference import log_broad_density


class Ranked(NamedTuple):
    """One model of a selection, with its number of coefficients and its Υ."""

    label: str
    size: int
    errors: ErrorLaw | None  # None for a family of `fit`
    penalty: float
    upsilon: float


def price(n_rows: int) -> float:
    """Return the log-likelihood that a coefficient costs."""
    return log(n_rows) / 2 + tuning.EXTRA_PRICE


def log_outlier_density(residuals: Floats, scale: float) -> Floats:
    """Return the log of the outliers' share times a density with very heavy tails."""
    with np.errstate(over="ignore"):
        z = np.abs(residuals / scale).clip(max=1e150)
    level = log(tuning.OUTLIER_SHARE) - log(scale)
    return level + log_broad_density(np.arcsinh(z)) - np.log(np.hypot(1, z))


def squares_terms(residuals: Floats, kept: Flags, outliers: Floats) -> Floats:
    """Return the log densities of the Gaussian law that fits some rows, and the outliers'
    elsewhere."""
    squares = np.where(kept, residuals, 0) ** 2
    variance = float(squares.sum()) / max(int(kept.sum()), 1) + 1e-30
    return np.where(kept, -(squares / variance + log(2 * pi * variance)) / 2, outliers)


def _winner(estimate: LinearEstimate) -> Candidate | None:
    """Return the fit of the best law. There is none if y has an atom, on which a law would sit."""
    outcome = estimate.solution.outcome
    return None if outcome is None or estimate.procedure.observations.has_atom else outcome.winner


def _terms(estimate: LinearEstimate, outliers: Floats) -> Floats:
    """Return each row's log density under the fitted law and the outliers', in the units of y."""
    solution, winner = estimate.solution, _winner(estimate)
    level = np.log(estimate.design.roots) - log(estimate.unit)
    if winner is None:
        return level + squares_terms(solution.residuals(), ~solution.gross, outliers - level)
    precisions = winner.fit.rows.precisions
    fit = winner.fit._replace(rows=winner.fit.rows.weighted(None, precisions), link=core.PLAIN)
    levels = level + (0.0 if precisions is None else np.log(precisions))
    return np.logaddexp(fit.terms(1, slice(0, len(outliers)))[0] + levels, outliers)


def _extra_cost(estimate: LinearEstimate) -> float:
    """Return the penalty of a fit's law and of its model of the scale, in T."""
    winner, scales = _winner(estimate), estimate.solution.scales
    if winner is None:
        return 0.0
    n_terms = 0 if scales is None else len(scales.chosen)
    return winner.rung.penalty + n_terms * price(estimate.rows.n_rows) / 4


def _upsilons(fits: Sequence[LinearEstimate], penalties: Floats, votes: Floats | None) -> Floats:
    # The outlier density is centred on the fit whose scale, with its penalty, is least.
    count = fits[0].rows.n_rows
    centre = fits[int(np.argmin([log(one.unit) for one in fits] + 4 * penalties / count))]
    outliers = log_outlier_density(centre.solution.residuals(), 3.0)
    outliers += np.log(centre.design.roots) - log(centre.unit)
    terms = np.array([_terms(one, outliers) for one in fits])
    penalties = penalties + [_extra_cost(one) for one in fits]
    return contest(lambda span: np.ascontiguousarray(terms[:, span]), penalties, count, votes)


def compete(
    fits: Sequence[LinearEstimate],
    penalties: Floats,
    refit: Callable[[int, ErrorLaw], LinearEstimate],
    calibrated: bool,
    votes: Floats | None = None,
) -> Floats:
    """Return each fit's Υ. `votes` are the weights of the rows in T.

    Near the top, which law a model drew is mostly chance. So those with another law than the
    leader's are fitted again under it.
    """
    upsilons = _upsilons(fits, penalties, votes)
    leader, again = _winner(fits[int(upsilons.argmin())]), list(fits)
    if leader is None:
        return upsilons
    for j in np.flatnonzero(upsilons < upsilons.min() + tuning.SHORTLIST / 4).tolist():
        if (winner := _winner(fits[j])) is not None and winner.rung.law != leader.rung.law:
            again[j] = refit(j, leader.rung.law)
    factor = tuning.SHARP_FACTOR if calibrated and leader.rung.sharpness > tuning.SHARP else 1.0
    if factor == 1 and all(new is old for new, old in zip(again, fits, strict=True)):
        return upsilons
    return _upsilons(again, factor * penalties, votes)
