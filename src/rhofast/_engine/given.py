"""The fit of a law that the caller gives: sections 6.1 and 6.4 of Baraud, Birgé and Sart.

The law is blurred, fitted, and fitted again under half the blur, until the blur is as fine as the
rows can resolve. That finds the top of a likelihood that has a spike at every row, at the law's own
rate. The objective is that of `_loops/likelihood.pxd`, so the fit competes with the built-in laws.
"""

from math import inf, log, pi
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import TINY, Floats
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.design import design_block
from rhofast._engine.objective import Fit, residuals
from rhofast.families._given import FINEST, GivenLaw

_OUTLIER_WIDTH = 20.0  # as in `_loops/likelihood.pxd`
_MOST_STEPS = 40  # of Newton's method under one blur


class Blurred(NamedTuple):
    """Stands for a `Kernel`. Its kind is none of the compiled ones."""

    kind: int
    law: GivenLaw
    level: int

    def log_density(self, z: Floats, order: int = 0) -> Floats:
        """Return it, or a derivative. Beyond the knots it goes on down in a straight line."""
        spline = self.law.blurred(self.level)
        inside = z.clip(*spline.x[[0, -1]])
        values, beyond = spline(inside, order), np.flatnonzero(inside != z)
        if order == 0:
            values[beyond] -= np.abs(spline(inside[beyond], 1) * (z - inside)[beyond])
        elif order == 2:
            values[beyond] = 0
        return np.asarray(values)


class GivenFit(Fit):
    """A `Fit` whose kernel is `Blurred`."""

    __slots__ = ()

    @property
    def blurred(self) -> Blurred:
        return Blurred._make(self.kernel)

    def terms(self, count: int, span: slice) -> Floats:
        rows, (precision, chance) = self.rows, self.theta[-2:]
        sizes = 1.0 if rows.precisions is None else rows.precisions[span]
        counts = 1.0 if rows.counts is None else rows.counts[span]
        z = np.empty(span.stop - span.start)
        rows.residuals(self.theta[:-2].copy(), precision, span.start, z)
        z *= sizes
        logs, shares = self.blurred.log_density(z) + log(precision), np.ones(len(z))
        if self.link == core.MIXTURE:
            r = (rows.response[span] * sizes).clip(-1e6, 1e6)
            own = np.exp(logs) * (1 - chance) * pi * (_OUTLIER_WIDTH + r * r / _OUTLIER_WIDTH)
            logs, shares = np.log(own + chance), own / (own + chance)
        found = [counts * logs, counts * shares]
        if count > 2:
            slope, bend = (-self.blurred.log_density(z, order) for order in (1, 2))
            weights = found[1] * sizes
            found += [weights * slope, weights * sizes * (bend - (1 - shares) * slope**2)]
        return np.array(found[:count])

    def with_scale_error(self, covariance: Floats) -> Floats:
        """Add what the error of a fitted scale does to the coefficients. Under a skewed law, it
        moves the intercept."""
        _, shares, scores, curvatures = self.terms(4, slice(0, self.rows.n_rows))
        block = design_block(self.rows, slice(None))
        z = residuals(self.rows, self.coefficients) * self.precision
        tilt = np.linalg.lstsq(block * curvatures @ block.T, block @ (curvatures * z))[0]
        left = z - tilt @ block
        variance = ((scores * left - shares) ** 2).sum() / (
            curvatures @ left**2 + shares.sum()
        ) ** 2
        return covariance + variance * np.outer(tilt, tilt) / self.precision**2


def finest_level(law: GivenLaw, rows: core.Rows, least_blur: float) -> int:
    """Return the first blur whose width, as a shift of the law, the rows can barely detect.

    `least_blur` is in widths of the law.
    """
    detectable = tuning.RESOLVED * rows.n_params / rows.n_rows
    for level in range(FINEST):
        enough = level >= tuning.LEAST_LEVEL and law.shift_distance(level) <= detectable
        if enough or 0.5 ** (level + 1) < least_blur:
            return level
    return FINEST


def is_irregular(law: GivenLaw, level: int) -> bool:
    """Return whether the law beats the rate √n. If not, half a shift is a quarter as far."""
    return law.shift_distance(level) < tuning.REGULAR * law.shift_distance(level + 1)


def _climb(fit: GivenFit, block: Floats, limits: tuple[float, ...], tolerance: float) -> GivenFit:
    """Newton's method in γ and τ, with a step of EM in the outliers' share.

    `block` holds the derivatives of the standard errors z, up to each row's precision.
    """
    rows, (lost, low, high, most) = fit.rows, limits
    everything, free = slice(0, rows.n_rows), slice(0, rows.n_params + (low < high))
    n_counted = rows.n_rows if rows.counts is None else rows.counts.sum()

    def valued(theta: Floats) -> GivenFit:
        moved = fit._replace(theta=theta)
        logs = float(moved.terms(1, everything).sum())
        return moved._replace(value=logs + log(theta[-1]) / 2 - lost * log(theta[-2]))

    fit = valued(fit.theta)
    for _ in range(_MOST_STEPS):
        _, shares, scores, curvatures = fit.terms(4, everything)
        gradient, inliers = -block @ scores, shares.sum()
        gradient[-1] += (inliers - lost) / fit.precision
        # The second Hessian is never indefinite, for where the first one is.
        for weights in (curvatures, np.abs(curvatures)):
            hessian = block * weights @ block.T
            hessian[-1, -1] += max(inliers, 1.0) / fit.precision**2
            units = np.sqrt(np.abs(hessian.diagonal()[free])) + TINY**0.25
            values, vectors = np.linalg.eigh(hessian[free, free] / units / units[:, None])
            if values[0] > 0:
                break
        step = np.zeros(len(fit.theta))
        step[free] = (
            vectors @ (gradient[free] / units @ vectors / np.maximum(values, 1e-14)) / units
        )
        chance = min((n_counted - inliers + 0.5) / (n_counted + 0.5), most)
        last = fit
        for length in 0.25 ** np.arange(12):
            theta = last.theta + length * step
            theta[-2:] = min(max(theta[-2], low), high), chance
            if (tried := valued(theta)).value > last.value:
                fit = tried
                break
        if fit.value - last.value < tolerance:
            break
    return fit


def fit_given(law: GivenLaw, rows: core.Rows, level: int, limits: tuple[float, ...]) -> GivenFit:
    """Fit a law from the pilot. `limits` are those of `Rows.climb`."""
    columns = design_block(rows, slice(None))
    block = np.vstack([-columns, rows.response.clip(-1e50, 1e50)])
    # The pilot runs through the middle of the errors, which is the law's median and not its zero.
    sizes = np.ones(rows.n_rows) if rows.precisions is None else 1 / rows.precisions
    shift = np.linalg.lstsq(columns @ columns.T, columns @ sizes)[0] * law.median
    theta = np.append(-shift, [min(max(law.width, limits[1]), limits[2]), 2 / rows.n_rows])
    fit = GivenFit(rows, (core.POWER, 0.0, 0.0, 0.0), theta, core.MIXTURE, -inf)
    for stage in range(min(1, level), level + 1):
        fit = fit._replace(kernel=Blurred(-1, law, stage))  # type: ignore[arg-type]
        fit = _climb(fit, block, limits, tuning.TOLERANCE / (100 if stage == level else 1))
    return fit
