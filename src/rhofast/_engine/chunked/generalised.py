"""A generalised linear model on a chunked table."""

from collections.abc import Callable
from dataclasses import replace
from math import log
from typing import Any, NamedTuple

import numpy as np

from rhofast._data.chunks import Chunks, Layout
from rhofast._data.validation import HUGE, Flags, Floats
from rhofast._dispatch import core
from rhofast._engine.chunked.rows import ChunkedRows, Finished, working_rows
from rhofast._engine.chunked.screen import gross_rows, misfit_sizes, remote_direction, sizes_of
from rhofast._engine.design import Design
from rhofast._engine.generalised import Likelihood, maximum_or_held_back
from rhofast._engine.generalised_estimate import GeneralisedEstimate
from rhofast._engine.objective import Fit, predictor
from rhofast._split import Split, each, on_sample, summed
from rhofast.families._reference import GAUSSIAN_MAD
from rhofast.families._responses import Response


class SettledResponse(NamedTuple):
    """What the sample settles, in a form that is small enough to send with each task."""

    layout: Layout
    design: Design
    response: Response  # with no rows
    unit: float  # of y
    mean_weight: float
    coefficients: Floats  # of the sample's own fit
    direction: Floats
    limits: tuple[float, float]  # of y on the scale of the link
    spread: float  # of the residuals there
    middle: float  # of y
    level: float  # a typical offset, negated as in the table

    def model(self, values: Floats) -> Likelihood:
        table, extras = self.layout.table(values)
        offset = extras.get("offset", np.zeros(len(values))) - log(self.unit)
        response = replace(
            self.response, y=np.minimum(table.y / self.unit, HUGE),
            trials=extras.get("trials", np.ones(len(values))),
            weights=None if table.weights is None else table.weights / self.mean_weight,
        )  # fmt: skip
        return Likelihood(working_rows(self.design, table.X, -offset, None), response, self.spread)

    def sizes(self, values: Floats) -> list[Floats]:
        model, others = self.model(values), []
        if not self.response.bounded:
            others.append(model.response.y - self.middle)
        if "trials" in self.layout.extras or not self.response.bounded:
            misfits = model.clipped_misfits(self.coefficients, *self.limits)
            others.append(misfit_sizes(misfits, 0.0, model.heap))
        if "offset" in self.layout.extras:
            others.append(model.rows.response - self.level)
        return sizes_of(model.rows, self.direction, *others)

    def loss(self, values: Floats, gross: Flags, dispersion: float, share: float) -> core.Rows:
        """`share` is each row's part in the padding of the whole table."""
        return self.model(values).loss(~gross, dispersion, share * len(values))[0]

    def fitted(self, coefficients: Floats, values: Floats) -> Floats:
        return self.unit * self.model(values).mean(coefficients)


def finish_generalised(
    chunks: Chunks, sample: Floats, own: GeneralisedEstimate, unit: float,
    screen: Callable[[Floats], Flags] | None,
) -> Finished:  # fmt: skip
    """Fit all the rows, given the sample's `own` estimate and a function that screens in memory."""
    model, weights = own.procedure.model, chunks.layout.table(sample)[0].weights
    response, links = model.response, model.response.linked() + model.rows.response
    spread = np.median(np.abs(links - predictor(model.rows, own.coefficients))) / GAUSSIAN_MAD
    settled = SettledResponse(
        chunks.layout, own.design, response.take(slice(0)), unit,
        1.0 if weights is None else weights.mean(), own.coefficients, remote_direction(model.rows),
        (links.min(), links.max()), max(spread, 1e-9), np.median(response.y),
        np.median(model.rows.response),
    )  # fmt: skip
    values, n_rows = Split(chunks.values, sample), sum(chunks.usable)
    gross = gross_rows(chunks, values, settled.sizes, screen)
    # Only the weights of an overdispersed binomial depend on the dispersion.
    found = own.solution.dispersion
    weighs = found is not None and response.bounded and not response.always_dispersed
    dispersion = found.value if found and weighs else 0.0

    def objective(padded: bool) -> Fit:
        rows: Any = ChunkedRows(
            each(settled.loss, values, gross, dispersion, padded / n_rows), n_rows
        )
        return own.fit._replace(rows=rows)

    fit, runaway = maximum_or_held_back(objective, response)
    solution = own.solution._replace(fit=fit, gross=gross, runaway=runaway)
    inference = GeneralisedEstimate(own.procedure._replace(screened=False), solution).inference()
    fitted = each(settled.fitted, fit.coefficients, values)
    estimate = own._replace(solution=on_sample(solution))
    return Finished(estimate, inference, values, gross, summed(np.count_nonzero, gross), fitted)
