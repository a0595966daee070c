"""From a checked table to the estimate of a generalised linear model, with its inference."""

from math import log
from typing import NamedTuple

import numpy as np

from rhofast._data import Table
from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine.design import Design, make_design
from rhofast._engine.generalised import (
    LEAST_DISPERSION,
    Generalised,
    GeneralisedSolution,
    Likelihood,
    varies,
)
from rhofast._engine.inference import Inference, at_least, contrasts_of, infer
from rhofast._engine.objective import Fit
from rhofast._engine.sandwich import sandwich
from rhofast.families._responses import Response


class GeneralisedEstimate(NamedTuple):
    procedure: Generalised
    solution: GeneralisedSolution

    @property
    def design(self) -> Design:
        return self.procedure.design

    @property
    def rows(self) -> core.Rows:
        return self.procedure.model.rows

    @property
    def coefficients(self) -> Floats:
        return self.solution.coefficients

    @property
    def fit(self) -> Fit:
        return self.solution.fit

    def parameters(self) -> Floats:
        return self.design.parameters(self.coefficients)

    def flags(self) -> Flags:
        return self.solution.gross

    def _move(self, index: Indices) -> Floats:
        """The sandwich has all the error of a convex fit, so only the screen's choice is left."""
        procedure = self.procedure.take(index)
        own, given = procedure.screen(), self.solution.gross[index]
        if (own == given).all():
            return np.zeros(self.rows.n_params)
        return procedure.model.fit(~own).coefficients - procedure.model.fit(~given).coefficients

    def joint_covariance(self) -> Floats:
        """Return the covariance of an inflated model's counts and then its odds."""
        inflation, groups, size = self.solution.inflation, self.design.groups, self.rows.n_params
        assert inflation is not None
        groups = None if groups is None else groups[~self.solution.gross]
        return inflation.mixture.covariance(inflation.theta, groups)[: 2 * size, : 2 * size]

    def inference(self) -> Inference:
        contrasts = contrasts_of(self.design, self.rows.n_params)
        local = sandwich(self.fit, None, False, contrasts, self.design.groups)
        # With few events the sandwich can be tiny by chance, so the model's variance is a floor.
        # The least dispersion covers the solver's error in an exact fit.
        counted = not self.procedure.model.response.always_dispersed
        dispersion = max(counted * min(self.fit.totals().dispersion, 1.0), LEAST_DISPERSION)
        covariance = at_least(local.covariance, dispersion * local.information)
        if self.solution.inflation is not None:
            covariance = self.joint_covariance()[: len(covariance), : len(covariance)]
        local = local._replace(covariance=covariance, linear=None)
        move = self._move if self.procedure.screened else None
        return infer(self.rows, self.design, local, self.solution.gross, move)


def generalised(
    table: Table, response: Response, offset: Floats, unit: float, *, screened: bool,
    inflated: bool = False, workers: int = 1,
) -> Generalised:  # fmt: skip
    """The response holds y divided by `unit`. The parameters and the offset are those of y."""
    stretch = unit if response.link.name == "identity" else 1.0
    given = [
        one if one is not None and varies(one) else None
        for one in (offset, response.trials, response.weights)
    ]
    extras = tuple(np.ascontiguousarray(one) for one in given if one is not None)
    design, rows = make_design(table.X, response.y, table.intercept, None, False, extras, workers)
    design = design._replace(groups=table.groups)
    design.centres[-1], design.spreads[-1] = 0.0, stretch
    y = None if response.bounded else rows.response
    offsets = offset[0] if given[0] is None else offset
    model = Likelihood(rows.with_response(log(unit / stretch) - offsets / stretch), response)
    return Generalised(design, model, y, screened, inflated)


def estimate_generalised(procedure: Generalised) -> GeneralisedEstimate:
    solution = procedure.solve()
    model = procedure.model._replace(response=solution.response)
    return GeneralisedEstimate(procedure._replace(model=model), solution)
