"""Regression on a nonlinear mean, as a sequence of linear ones on its Jacobian.

A reweighted Levenberg-Marquardt descent finds the bulk. `regress`'s own estimate then takes each
remaining step, so the laws, the flags and the inference are its.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rhofast._data import Encoder, Table
from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import model_tuning as tuning
from rhofast._engine.estimate import Estimate, estimate, or_symmetric
from rhofast._engine.ties import find_levels
from rhofast.families import ErrorLaw


class Curve(NamedTuple):
    """A mean at the fitted rows, with its data. `jacobian` takes the parameters and their mean."""

    mean: Callable[[Floats], Floats]
    jacobian: Callable[[Floats, Floats], Floats]
    y: Floats
    weights: Floats | None
    low: Floats
    high: Floats
    trusted: Flags | None = None  # the rows that are no outliers, once a small sample is screened
    least_size: float = 0.0  # of the errors, when y lies on a few levels

    def misfit(self, mean: Floats) -> Floats:
        residuals = (self.y - mean).clip(-1e150, 1e150)
        return residuals if self.weights is None else residuals * np.sqrt(self.weights)


class CurveFit(NamedTuple):
    """`fit` is the linear estimate on the Jacobian at `params`, whose step is next to nothing."""

    params: Floats
    fit: Estimate
    table: Table
    mean: Floats
    pinned: Flags  # the parameters that a bound holds
    converged: bool
    # If the noise is uneven, its model, with the flags and residuals that the linear fit lacks:
    noise: "Noise | None" = None
    flags: Flags | None = None
    residuals: Floats | None = None


class Noise(NamedTuple):
    """Errors whose deviation grows with the mean's distance from its base, as counts' do."""

    base: float
    distances: Floats
    deviations: Floats  # of a row of unit weight

    def at(self, mean: Floats) -> Floats:
        return np.interp(np.abs(mean - self.base), self.distances, self.deviations)

    def flags(self, curve: Curve, mean: Floats) -> Flags:
        # Small counts have a long tail.
        reach = tuning.UNEVEN_REACH * (self.at(mean) + 1.5 * curve.least_size)
        return np.abs(curve.misfit(mean)) > reach


def _length(values: Floats) -> Floats:
    """Return the Euclidean length along the last axis, whatever the units."""
    if values.shape[-1] > 200:  # where the safe way is slow
        squares = np.einsum("...i,...i", values, values)
        if np.all((squares > 1e-250) & (squares < 1e300)):
            return np.sqrt(squares)
    return np.hypot.reduce(values, axis=-1)


def robust_size(residuals: Floats, n_params: int) -> float:
    """Return the root mean square of the smallest residuals, more than a fit can pass through."""
    if not np.isfinite(residuals).all():
        return np.inf
    if len(residuals) > 2 * tuning.SIZE_ROWS:
        residuals = residuals[core.spread_rows(tuning.SIZE_ROWS, len(residuals))]
    count = min((3 * len(residuals) + n_params + 3) // 4, len(residuals))
    return float(_length(np.partition(np.abs(residuals), count - 1)[:count])) / count**0.5


def _telling_rows(jacobian: Floats) -> Indices:
    """Return a sample of the rows that leaves out those where the mean barely responds."""
    step = 1 + len(jacobian) // 1000
    basis = jacobian[::step] / (np.abs(jacobian[::step]).max(axis=0) + 1e-300)
    inverse = np.linalg.inv(basis.T @ basis + 1e-13 * len(basis) * np.eye(basis.shape[1]))
    shares = (
        (basis @ inverse * basis).sum(axis=1).clip(1e-300, basis.shape[1] / len(basis)).cumsum()
    )
    return step * shares.searchsorted((np.arange(len(basis)) + 0.5) * (shares[-1] / len(basis)))


def _error_size(curve: Curve, mean: Floats, residuals: Floats, jacobian: Floats) -> float:
    """Rows where the curve is flat and quiet, however many, must not set the scale for the rest."""
    size = jacobian.shape[1]
    telling = residuals[_telling_rows(jacobian)] if len(mean) > 3 * size + 10 else residuals
    floor = max(curve.least_size, 1e-14 * np.abs(mean[:: 1 + len(mean) // 1000]).max())
    return max(robust_size(residuals, size), 0.7 * robust_size(telling, size), floor)


def _blocked(curve: Curve, params: Floats, step: Floats) -> Flags:
    return ((params <= curve.low) & (step < 0)) | ((params >= curve.high) & (step > 0))


def descend(
    curve: Curve, params: Floats, width: float, patience: float = 0.02
) -> tuple[Floats, float]:
    """Lower Cauchy's loss, at `width` times the residuals' present size. Return where, and it."""
    mean, size = curve.mean(params), len(params)
    residuals, damping, lengths = curve.misfit(mean), 1e-3, np.zeros(size)
    if not np.abs(mean).max() < 1e300:
        return params, np.inf
    roots = 1.0 if curve.weights is None else np.sqrt(curve.weights)
    for _ in range(60 + 20 * size):
        jacobian = curve.jacobian(params, mean)
        typical = _error_size(curve, mean, residuals, jacobian)
        scale = width * typical
        if not scale > 1e-300:
            break
        z = (residuals / scale).clip(-1e100, 1e100)
        loss, keep = np.log1p(z * z).sum(), 1 / np.sqrt(1 + z * z)
        matrix = jacobian.T * (keep * roots / scale)
        gradient = matrix @ (z * keep)
        lengths = np.maximum(0.5 * lengths, _length(matrix) * scale)
        units = np.where(_blocked(curve, params, gradient), 0, scale / (lengths + 1e-300))
        units[lengths < 1e-200 * scale] = 0
        matrix *= units[:, None]
        values, vectors = np.linalg.eigh(matrix @ matrix.T)
        values, pulls = np.maximum(values, 0), (gradient * units) @ vectors
        # What is left to gain, in units of the residuals' variance.
        if (pulls**2 / (values + 1e-13)).sum() * width**2 < patience * max(1, len(z) / 500):
            break
        for _ in range(30):
            step = vectors @ (pulls / (values + damping)) * units
            trial = (params + step).clip(curve.low, curve.high)
            new = curve.mean(trial)
            misfit = curve.misfit(new)
            if np.isfinite(new).all() and np.log1p((misfit / scale) ** 2).sum() < loss:
                params, mean, residuals, damping = trial, new, misfit, max(damping / 10, 1e-14)
                break
            damping *= 5
        else:
            break
    return params, typical


def _linearised(
    curve: Curve, params: Floats, laws: tuple[ErrorLaw, ...] | None, pinned: Flags
) -> tuple[CurveFit, Floats]:
    """Return the linear estimate at some parameters, and the step that it asks for."""
    mean = curve.mean(params)
    jacobian = curve.jacobian(params, mean)
    response, names = curve.y - mean, tuple(map(str, range(len(params))))
    response[np.abs(response) <= 1e-13 * np.abs(curve.y)] = 0
    while True:
        table = Table(jacobian * ~pinned, response, curve.weights, None, Encoder(names), False, "y")
        if not table.X.any():
            raise ValueError(
                f"f does not depend on any free parameter at {params.tolist()}; "
                "pass a p0 nearer the data, or wider bounds."
            )
        fit = estimate(table, laws, True, 1, curve.trusted)
        step = np.nan_to_num(fit.design.parameters(fit.coefficients))
        blocked = _blocked(curve, params, step) & ~pinned
        if not blocked.any() or (blocked | pinned).all():
            return CurveFit(params, fit, table, mean, pinned | blocked, False), step * ~blocked
        pinned = pinned | blocked


def finish(curve: Curve, params: Floats, laws: tuple[ErrorLaw, ...] | None) -> CurveFit:
    """Take linear estimates' steps until the mean is linear over the last of them."""
    free, reach = np.zeros(len(params), bool), 1.0
    for turn in range(25):
        here, step = _linearised(curve, params, laws, free)
        change = here.table.X @ step
        size = robust_size(curve.misfit(here.mean + change), len(params))
        for length in reach * 0.5 ** np.arange(12):
            trial = (params + length * step).clip(curve.low, curve.high)
            mean = curve.mean(trial)
            bend = curve.misfit(mean) - curve.misfit(here.mean + length * change)
            if np.isfinite(mean).all() and _length(bend) <= 3 * size * len(params) ** 0.5:
                break
            # A long way from the fit, the mean may bend and the step still gain.
            if robust_size(curve.misfit(mean), len(params)) < robust_size(
                curve.misfit(here.mean), len(params)
            ):
                break
        else:
            return here._replace(converged=True)
        slack = 0.1 * size + 1e-13 * np.abs(curve.y).max(
            where=np.abs(curve.y) < 1e3 * np.abs(mean), initial=0
        )
        if length == reach and _length(bend) <= slack:
            return here._replace(params=trial, mean=mean, converged=True)
        params = trial
        if turn == 2 and curve.trusted is None:  # two laws could take turns for ever
            laws = or_symmetric(here.fit.law)
        reach = 1.0 if turn < 6 else 0.6 * reach
    return here


def least_size(y: Floats, weights: Floats | None) -> float:
    """Return a size of error that cannot be told from rounding, if y is mostly at one level."""
    levels = find_levels(y)
    gaps = np.abs(y - levels.mode)[y != levels.mode] if levels.coarse else ()
    if not len(gaps):
        return 0.0
    nearest = np.min(gaps)
    if np.count_nonzero(gaps == nearest) < 2 and np.any(y != np.rint(y)):
        return 0.0
    return float(0.4 * nearest * (1.0 if weights is None else np.median(weights) ** 0.5))


def fit_curve(curve: Curve, start: Floats, laws: tuple[ErrorLaw, ...] | None) -> CurveFit:
    curve = curve._replace(least_size=least_size(curve.y, curve.weights))
    params, size = descend(curve, start, 2.0)
    # A narrow loss can settle on a part of the data. If much is left out, try a wide one first.
    left_out = np.abs(curve.misfit(curve.mean(params))) > 5 * size
    if left_out.mean() > 0.22 or _in_a_run(left_out):
        other, smaller = descend(curve, descend(curve, start, 30.0, 1.0)[0], 2.0)
        params = other if smaller < size else params
    return settle(curve, params, size, laws)


def settle(
    curve: Curve, params: Floats, size: float, laws: tuple[ErrorLaw, ...] | None
) -> CurveFit:
    """Finish a descent, whose errors had some size, in the way that its residuals call for."""
    mean = curve.mean(params)
    residuals, noisy = curve.misfit(mean), size > 1e-11 * np.abs(mean).max()
    if curve.least_size or (noisy and size > tuning.UNEVEN * robust_size(residuals, len(params))):
        return _finish_uneven(curve, params, size, laws)
    if len(curve.y) - len(params) < tuning.FEW_ROWS:
        curve = curve._replace(trusted=_screen(curve, params))
    return finish(curve, params, laws)


def _finish_uneven(
    curve: Curve, params: Floats, size: float, laws: tuple[ErrorLaw, ...] | None
) -> CurveFit:
    """Finish where most rows have far less noise than the rest: by default, by least squares."""
    precisions, everything = (
        1.0 if curve.weights is None else curve.weights,
        np.ones(len(curve.y), bool),
    )
    for _ in range(2):
        mean = curve.mean(params)
        noise = _model_noise(mean, curve.misfit(mean), max(0.3 * size, curve.least_size))
        weights = precisions / (noise.at(mean) / size) ** 2
        flags = noise.flags(curve, mean)
        tamed = curve._replace(y=np.where(flags, mean, curve.y), trusted=everything)
        found = finish(tamed._replace(weights=np.where(flags, 1e-9, 1) * weights), params, laws)
        params = found.params
    found = found._replace(table=found.table._replace(weights=curve.weights))
    return found._replace(noise=noise, flags=flags, residuals=curve.y - found.mean)


def _model_noise(mean: Floats, residuals: Floats, floor: float) -> Noise:
    base = float(np.median(mean))
    order = np.abs(mean - base).argsort(kind="stable")
    # The groups shrink toward the far end, where the noise changes fastest.
    stops = np.unique(np.maximum(len(mean) // 2 ** np.arange(7), 10))[::-1]
    groups = np.split(order, np.maximum(len(mean) - stops[1:], 1))
    deviations = [max(1.7 * robust_size(residuals[rows], 0), floor) for rows in groups]
    distances = [abs(mean[rows[len(rows) // 2]] - base) for rows in groups]
    return Noise(base, np.array(distances), np.maximum.accumulate(deviations))


def _screen(curve: Curve, params: Floats) -> Flags:
    """Return the rows of a small sample that a Gaussian model's evidence says to keep.

    A flexible curve can pass close to most of a few rows, so a high-breakdown fit would reject
    sound ones. Here the worst rows go only if that pays for naming them.
    """
    mean, size = curve.mean(params), len(params)
    residuals, count = curve.misfit(mean), len(mean)
    jacobian = curve.jacobian(params, mean) * np.sqrt(
        1.0 if curve.weights is None else np.c_[curve.weights]
    )
    order = np.abs(residuals).argsort(kind="stable")
    unit = robust_size(residuals, size) + 1e-13 * np.median(np.abs(mean)) + 1e-300
    table = np.column_stack(
        [jacobian / (np.hypot.reduce(jacobian) + 1e-300), (residuals / unit).clip(-1e100, 1e100)]
    )[order]
    kept = np.arange(max((count + size + 2) // 2, min(size + 2, count)), count + 1)
    # Each stacked table has the worst rows zeroed; the last pivot of its QR is the root of its RSS.
    roots = np.abs(np.linalg.qr(table * (np.arange(count) < kept[:, None])[..., None]).R[:, -1, -1])
    scores = (kept - size) * np.log(roots / np.sqrt(kept - size) + 1e-3)
    sizes, ranks = np.abs(table[:, -1]), np.arange(1, count + 1)
    # Far rows name one another; a near one must be picked out from all the rest.
    prices = np.log((sizes + 1) * np.where(sizes > 20, ranks / ranks[::-1], count))
    prices += tuning.SCREEN_COST + min(30 / count, 0.3 * (count - size))
    scores += np.append(prices[::-1].cumsum()[::-1], 0)[kept]
    return order.argsort() < kept[scores.argmin()]


def _in_a_run(flags: Flags) -> bool:
    """Return whether flagged rows follow one another, as a missed feature of the curve does."""
    return bool(np.count_nonzero(flags[1:] & flags[:-1]) > 0.5 * np.count_nonzero(flags) > 0)
