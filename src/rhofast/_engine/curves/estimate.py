"""The engine on a curve, which is linear in its parameters near a fit.

A robust descent is the pilot. The screen judges its residuals, least squares fits the other rows,
and the laws' fit to the Jacobian there is kept if it earns its place, as in `regress`.
"""

from typing import NamedTuple

import numpy as np

from rhofast._data import Encoder, Table
from rhofast._data.validation import Flags, Floats
from rhofast._engine.curves.descent import Curve, blocked_by_bounds, descend, least_squares, length
from rhofast._engine.estimate import LinearEstimate, Options, linear_procedure
from rhofast._engine.linear_screen import Screening

_FEW_ROWS = 45  # spare rows under which a curve's misfit cannot be told from the shape of a law


class CurveEstimate(NamedTuple):
    """`estimate` is the linear one on the Jacobian at `params`, whose step is next to nothing."""

    params: Floats
    estimate: LinearEstimate
    table: Table
    mean: Floats
    pinned: Flags  # the parameters that a bound holds


def _linearised(
    curve: Curve, params: Floats, options: Options, screening: Screening | None
) -> tuple[CurveEstimate, Floats, Screening]:
    """Return the linear estimate at some parameters, and the step that it asks for.

    The rows are screened only if they have not been before.
    """
    mean = curve.mean(params)
    jacobian, pinned = curve.jacobian(params, mean), np.zeros(len(params), bool)
    response, names = curve.y - mean, tuple(map(str, range(len(params))))
    response[np.abs(response) <= 1e-13 * np.abs(curve.y)] = 0
    while True:
        table = Table(jacobian * ~pinned, response, curve.weights, None, Encoder(names), False, "y")
        if not table.X.any():
            raise ValueError(
                f"f does not depend on any free parameter at {params.tolist()}; "
                "pass a p0 nearer the data, or wider bounds."
            )
        procedure, rows = linear_procedure(table, options._replace(target="mean"), curve.y)
        free = options.target is None and len(mean) - len(params) >= _FEW_ROWS
        adaptive = procedure.adaptive or (free and not procedure.observations.heaped)
        procedure = procedure._replace(linearised=True, adaptive=adaptive)
        if screening is None:
            screening = procedure.screen(rows)
        else:
            screening = procedure.piloted(rows).judged_as(screening)
        estimate = LinearEstimate(procedure, rows, procedure.settle(screening))
        step = np.nan_to_num(procedure.design.parameters(estimate.coefficients))
        blocked = blocked_by_bounds(curve, params, step) & ~pinned
        if not blocked.any() or (blocked | pinned).all():
            found = CurveEstimate(params, estimate, table, mean, pinned | blocked)
            return found, step * ~blocked, screening
        pinned = pinned | blocked


def settle(curve: Curve, pilot: Floats, options: Options) -> CurveEstimate:
    """Finish a robust descent."""
    plain = options._replace(target="mean", laws=None, skewed=False)
    screening = _linearised(curve, pilot, plain, None)[2]
    params = squares = least_squares(curve, pilot, ~screening.gross)
    for _ in range(10):
        here, step, _ = _linearised(curve, params, options, screening)
        solution = here.estimate.solution
        if not solution.adaptive:
            break
        params = (params + step).clip(curve.low, curve.high)
        mean = curve.mean(params)
        bend = curve.misfit(mean) - curve.misfit(here.mean + here.table.X @ step)
        if length(bend) <= 0.1 * here.estimate.unit:  # the mean is linear over the step
            return here._replace(params=params, mean=mean)
        if not np.isfinite(mean).all():
            break
        options = options.under(solution.law)  # or two laws could take turns for ever
    return here if params is squares else _linearised(curve, squares, plain, screening)[0]


def fit_curve(curve: Curve, start: Floats, options: Options) -> CurveEstimate:
    params, size = descend(curve, start, 2.0)
    # A narrow loss can settle on a part of the data. If much is left out, try a wide one first.
    left_out = np.abs(curve.misfit(curve.mean(params))) > 5 * size
    if left_out.mean() > 0.22 or _in_a_run(left_out):
        other, smaller = descend(curve, descend(curve, start, 30.0, 1.0)[0], 2.0)
        params = other if smaller < size else params
    return settle(curve, params, options)


def _in_a_run(flags: Flags) -> bool:
    """Return whether flagged rows follow one another, as a missed feature of the curve does."""
    return bool(np.count_nonzero(flags[1:] & flags[:-1]) > 0.5 * np.count_nonzero(flags) > 0)
