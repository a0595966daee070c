"""Let fits of different models compete by Υ, under one outlier density."""

import sys
from collections.abc import Callable, Sequence
from math import log, pi
from typing import Any, NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats
from rhofast._dispatch import core
from rhofast._engine import model_tuning as tuning
from rhofast._engine.estimate import Estimate, or_symmetric
from rhofast._engine.tuning import WINDOW
from rhofast._rho.minimax import criterion
from rhofast._rho.statistic import Net
from rhofast.families import ErrorLaw
from rhofast.families._reference import log_broad_density


class Ranked(NamedTuple):
    """One model of a selection, with its number of coefficients and its Υ."""

    label: str
    size: int
    errors: ErrorLaw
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


def squares_terms(squares: Floats, shares: Floats | Flags) -> Floats:
    """Return the log densities of the Gaussian law that fits some rows' squared residuals."""
    variance = float(squares @ shares) / max(float(shares.sum()), 1.0) + 1e-300
    return -0.5 * (squares / variance + log(2 * pi * variance))


def _terms(fit: Estimate, floor: float, outliers: Floats) -> Floats:
    """Return each row's log density under the fitted law and the outliers', in the units of y."""
    if fit.outcome is None:
        return np.logaddexp(np.where(fit.rows.response == 0, -log(floor), -np.inf), outliers)
    level = np.log(fit.design.roots) - log(fit.unit)
    if fit.search.coarse:  # its law was held wide, which would hide what a column explains
        sound = np.abs(fit.rows.response) < WINDOW[-1]
        return np.where(sound, level + squares_terms(fit.residuals() ** 2, sound), outliers)
    winner, out = fit.outcome.winner, np.empty((1, fit.rows.n_rows))
    fit.rows.terms(winner.rung.kernel, core.PLAIN, winner.theta, 0, out)
    return np.logaddexp(out[0] + level, outliers)


def _extra_cost(fit: Estimate) -> float:
    """Return the penalty of a fit's law and of its model of the scale, in T."""
    terms = 0 if fit.variance is None else len(fit.variance.chosen)
    law = 0.0 if fit.outcome is None else fit.outcome.winner.rung.penalty
    return law + terms * price(fit.rows.n_rows) / 4


def _upsilons(fits: Sequence[Estimate], penalties: Floats, votes: Floats | None) -> Floats:
    # The outlier density is centred on the fit whose scale, with its penalty, is least.
    count = fits[0].rows.n_rows
    centre = fits[int(np.argmin([log(one.unit) for one in fits] + 4 * penalties / count))]
    outliers = log_outlier_density(centre.residuals(), 3.0)
    outliers += np.log(centre.design.roots) - log(centre.unit)
    floor = min(one.unit for one in fits)
    terms = np.array([_terms(one, floor, outliers) for one in fits])
    return criterion(
        Net(terms, weights=votes).matrix(), penalties + [_extra_cost(one) for one in fits]
    )


def compete(
    fits: Sequence[Estimate],
    penalties: Floats,
    refit: Callable[[int, tuple[ErrorLaw, ...]], Estimate],
    calibrated: bool,
    votes: Floats | None = None,
) -> Floats:
    """Return each fit's Υ. `votes` are the weights of the rows in T.

    Near the top, which law a model drew is mostly chance. So those with another law than the
    leader's are fitted again under it.
    """
    upsilons = _upsilons(fits, penalties, votes)
    leader = fits[int(upsilons.argmin())].outcome
    if leader is None:
        return upsilons
    rung, again = leader.winner.rung, list(fits)
    for j in np.flatnonzero(upsilons < upsilons.min() + tuning.CLOSE / 4).tolist():
        outcome = fits[j].outcome
        if outcome is not None and outcome.winner.rung.law != rung.law:
            again[j] = refit(j, or_symmetric(rung.law))
    factor = tuning.SHARP_FACTOR if calibrated and rung.sharpness > 4 else 1.0
    if factor == 1 and all(new is old for new, old in zip(again, fits, strict=True)):
        return upsilons
    return _upsilons(again, factor * penalties, votes)


def reporter(progress: Any) -> Callable[[str], object]:
    """Turn the `progress` argument into a function that takes a line."""
    if callable(progress):
        return progress
    if not isinstance(progress, bool):
        raise TypeError(f"progress is {progress!r}; pass True, False or a function of a string.")
    return lambda line: progress and print(line, file=sys.stderr, flush=True)
