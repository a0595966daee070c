"""The function that a caller gives to `curve_fit`, and its derivatives."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rhofast._data.columns import is_frame
from rhofast._data.validation import (
    ANY_SHAPE,
    Floats,
    frozen,
    real_array,
    require_finite,
)

_STEP = 1.5e-8  # the root of the rounding unit


def read_x(x: Any) -> Any:
    """Return a copy that f cannot write to. A frame stays a frame."""
    if is_frame(x):
        return x.copy() if hasattr(x, "iloc") else x
    return frozen(np.array(real_array(x, "x", ANY_SHAPE), order="C"))


class Function(NamedTuple):
    """The caller's mean and its derivatives, with the checks that their values need."""

    f: Callable[..., Any]
    jac: Callable[..., Any] | None
    sizes: Floats  # of the parameters at the start, for those that pass through zero
    high: Floats

    def mean(self, x: Any, params: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.array(real_array(self.f(x, *params), "the value of f", ANY_SHAPE))

    def jacobian(self, x: Any, params: Floats, mean: Floats) -> Floats:
        if self.jac is not None:
            result = real_array(self.jac(x, *params), "the value of jac", (2,))
            if result.shape != (len(mean), len(params)):
                raise ValueError(
                    f"jac returned shape {result.shape}; it must be {(len(mean), len(params))}."
                )
        else:
            result = np.array([self._slope(x, params, mean, j) for j in range(len(params))]).T
        if not np.isfinite(result).all():
            require_finite(result, f"the Jacobian at {params.tolist()}", "narrow the bounds")
        return result

    def check_derivatives(self, x: Any, params: Floats, mean: Floats) -> None:
        """Refuse a `jac` that is far from the differences of f."""
        for j, column in enumerate(self.jacobian(x, params, mean).T if self.jac else ()):
            slope = self._slope(x, params, mean, j)
            if np.linalg.norm(column - slope) > 0.5 * np.linalg.norm(slope) > 0:
                raise ValueError(f"jac's column {j} is not the derivative of f at p0; check it.")

    def _slope(self, x: Any, params: Floats, mean: Floats, j: int) -> Floats:
        step = _STEP * (max(abs(params[j]), 1e-3 * self.sizes[j]) or 1.0)
        step *= -1 if params[j] + step > self.high[j] else 1
        moved, floor = params.copy(), 1e-11 * np.abs(mean).max()
        extent = np.ptp(mean)
        for _ in range(4):
            moved[j] = params[j] + step
            change = self.mean(x, moved) - mean
            largest = np.abs(change).max()
            finest = 16 * np.spacing(abs(params[j]))
            if 1e-5 * extent < largest < np.inf and extent > 1e3 * floor and abs(step) > 2 * finest:
                # A parameter with a large offset, such as a time, needs a far smaller step.
                step = np.copysign(max(abs(step) * 1e-7 * extent / largest, finest), step)
            elif floor < largest < np.inf:
                break
            else:  # rounding has swallowed the step, or it has left the function's domain
                step *= 300 if largest <= floor else -1
        return change / (moved[j] - params[j])
