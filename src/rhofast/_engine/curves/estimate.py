"""The engine on a curve, which is linear in its parameters near a fit.

A robust descent is the pilot. The screen judges its residuals, least squares fits the other rows,
and the laws' fit to the Jacobian there is kept if it earns its place, as in `regress`.
"""

from typing import NamedTuple

import numpy as np

from rhofast._data import Encoder, Table
from rhofast._data.validation import Flags, Floats, require_finite
from rhofast._engine import tuning
from rhofast._engine.curves.descent import Curve, blocked_by_bounds, least_squares, length
from rhofast._engine.curves.function import Problem
from rhofast._engine.curves.neighbours import are_alike
from rhofast._engine.curves.noise import wild_rows
from rhofast._engine.curves.search import find_pilot
from rhofast._engine.estimate import LinearEstimate, Options, linear_procedure
from rhofast._engine.linear_screen import Screening
from rhofast.families._reference import GAUSSIAN_MAD

_AT_REST = 3e-4  # standard errors, under which a step of least squares is not taken


class CurveNotFound(RuntimeError, ValueError):
    """Callers of SciPy's `curve_fit` catch the first of these, and callers of ours the second."""


class CurveEstimate(NamedTuple):
    """`estimate` is the linear one on the Jacobian at `params`, whose step is next to nothing."""

    params: Floats
    estimate: LinearEstimate
    table: Table
    mean: Floats
    pinned: Flags  # the parameters that a bound holds
    misfit: bool = False  # whether the residuals are more than noise

    @property
    def scale(self) -> float:
        """The pilot's scale of the weighted residuals."""
        return self.estimate.unit * self.estimate.design.unit_weight**0.5


def _linearised(
    curve: Curve,
    params: Floats,
    options: Options,
    screening: Screening | None,
    wild: Flags | None = None,
) -> tuple[CurveEstimate, Floats, Screening]:
    """Return the linear estimate at some parameters, and the step that it asks for.

    The rows are screened only if they have not been before. Where no law wins, nothing would
    discount the rows that a pilot found `wild`, so they are set aside too.
    """
    mean = curve.mean(params)
    jacobian, pinned = curve.jacobian(params, mean), np.zeros(len(params), bool)
    if not np.isfinite(jacobian).all():
        require_finite(jacobian, f"the Jacobian at {params.tolist()}", "narrow the bounds")
    response, names = curve.y - mean, tuple(map(str, range(len(params))))
    response[np.abs(response) <= 1e-13 * np.abs(curve.y)] = 0
    while True:
        table = Table(
            jacobian * ~pinned,
            response,
            curve.weights,
            None,
            Encoder(names),
            False,
            "y",
            curve.groups,
        )
        if not table.X.any():
            raise CurveNotFound(
                f"f does not depend on any free parameter at {params.tolist()}; "
                "pass a p0 nearer the data, or wider bounds."
            )
        procedure, rows = linear_procedure(table, options._replace(target="mean"), curve.y)
        procedure = procedure._replace(linearised=True)
        if screening is None:
            screening = procedure.screen(rows)
            # A wild row has passed a stricter test already.
            doubtful = screening.gross if wild is None else screening.gross & ~wild
            if doubtful.any() and curve.orders:
                far = wild_rows(curve, mean, tuning.CLIP / GAUSSIAN_MAD)
                screening = screening._replace(gross=screening.gross & (far | ~doubtful))
        else:
            screening = procedure.piloted(rows).judged_as(screening)
        # One law can describe the errors only if they are alike on every row.
        free = options.target is None and len(mean) - len(params) >= tuning.CURVE_ROWS
        if free and screening.scales is None and not procedure.observations.heaped:
            procedure = procedure._replace(adaptive=True)
        solution = procedure.settle(screening)
        exposed = not solution.adaptive and screening.model.heap is None
        if exposed and wild is not None and (wild & ~screening.gross).any():
            screening = screening._replace(gross=screening.gross | wild)
            solution = procedure.settle(screening)
        estimate = LinearEstimate(procedure, rows, solution)
        step = np.nan_to_num(procedure.design.parameters(estimate.coefficients))
        blocked = blocked_by_bounds(curve, params, step) & ~pinned
        if not blocked.any() or (blocked | pinned).all():
            found = CurveEstimate(params, estimate, table, mean, pinned | blocked)
            return found, step * ~blocked, screening
        pinned = pinned | blocked


def settle(
    curve: Curve, pilot: Floats, options: Options, wild: Flags | None = None
) -> CurveEstimate:
    """Finish a robust descent."""
    plain = options._replace(target="mean", laws=None, skewed=False)
    here, step, screening = _linearised(curve, pilot, options, None, wild)
    for _ in range(10):
        solution, change = here.estimate.solution, here.table.X @ step
        if not solution.adaptive:
            if length(change * curve.roots) <= _AT_REST * here.scale:
                return here
            break
        params = (here.params + step).clip(curve.low, curve.high)
        mean = curve.mean(params)
        if length((mean - here.mean - change) * curve.roots) <= 0.1 * here.scale:
            return here._replace(params=params, mean=mean)  # the mean is linear over the step
        if not np.isfinite(mean).all():
            break
        options = options.under(solution.law)  # or two laws could take turns for ever
        here, step, _ = _linearised(curve, params, options, screening)
    squares = least_squares(curve, pilot, ~screening.gross).params
    return _linearised(curve, squares, plain, screening)[0]


def _require_better_than_constant(problem: Problem, found: CurveEstimate, searched: bool) -> None:
    """Compare the squares left on the rows that are not gross. A search pays Schwarz's price."""
    curve, kept = problem.curve(), ~found.estimate.solution.gross
    constant = (problem.whitened(np.ones(len(kept))) * curve.roots)[kept]
    constant, y = constant / length(constant), (curve.y * curve.roots)[kept]
    own, n_rows = length(curve.misfit(found.mean)[kept]), len(y)
    flat = length(y - constant * (constant @ y))
    price = n_rows ** (searched * (len(found.params) - 1) / (2 * n_rows))
    # A constant y stands for an implicit equation, such as a circle's.
    if own * price >= flat > 1e-13 * length(y) and n_rows > len(found.params) + 1:
        raise CurveNotFound(
            f"f fits y no better than a constant does, at best with {found.params.tolist()}; "
            "check f and bounds, or pass a p0 nearer the data."
        )


def fit_curve(
    problem: Problem, start: Floats, given: bool, budget: float, options: Options
) -> CurveEstimate:
    """See `find_pilot` for the arguments."""
    pilot = find_pilot(problem, start, given, budget)
    if pilot.poor:  # a law with heavy tails would discount the misfit
        options = options._replace(target="mean")
    found = settle(problem.curve(), pilot.params, options, pilot.wild)
    if np.abs(found.params).max() > 1e290:
        raise CurveNotFound(
            f"a parameter overflows at {found.params.tolist()}; measure x from a point in its "
            "range, or pass a p0 nearer the data."
        )
    if not (pilot.trusted or found.pinned.any()):
        _require_better_than_constant(problem, found, not pilot.chosen)
    if pilot.poor:
        curve, size = problem.curve(), found.scale
        residuals = curve.misfit(found.mean) * ~found.estimate.solution.gross
        return found._replace(misfit=are_alike(curve, residuals, size))
    return found
