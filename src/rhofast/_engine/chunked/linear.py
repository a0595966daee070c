"""A linear regression on a chunked table."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rhofast._data.chunks import Chunks, Layout
from rhofast._data.validation import Flags, Floats
from rhofast._dispatch import core
from rhofast._engine.chunked.rows import ChunkedRows, Finished, working_rows
from rhofast._engine.chunked.screen import gross_rows, misfit_sizes, remote_direction, sizes_of
from rhofast._engine.design import Design
from rhofast._engine.estimate import LinearEstimate, Options, linear_procedure
from rhofast._engine.linear_screen import EXACT, standardised
from rhofast._engine.objective import predictor, residuals
from rhofast._engine.scale import ScaleModel
from rhofast._split import Split, each, on_sample, summed
from rhofast.families._given import GivenLaw


class Settled(NamedTuple):
    """What the sample settles, in a form that is small enough to send with each task."""

    layout: Layout
    design: Design
    origin: Floats  # the pilot
    unit: float
    scales: ScaleModel | None
    offsets: Floats  # of the sample's own fit, from the pilot
    floor: float  # of the misfits
    mode: float | None  # of y, if it is heaped there
    direction: Floats

    def rows(self, values: Floats) -> core.Rows:
        table, _ = self.layout.table(values)
        return working_rows(self.design, table.X, table.y, table.weights)

    def in_pilot_units(self, rows: core.Rows) -> core.Rows:
        rows = rows.rebased(self.origin, self.unit)
        return rows if self.scales is None else rows.weighted(None, self.scales.precisions(rows))

    def sizes(self, values: Floats) -> list[Floats]:
        rows = self.rows(values)
        piloted = self.in_pilot_units(rows)
        misfits = standardised(piloted, residuals(piloted, self.offsets))
        heap = None if self.mode is None else values[:, self.layout.width] == self.mode
        return sizes_of(
            rows, self.direction, misfit_sizes(misfits, self.floor, heap), rows.response
        )

    def off_the_plane(self, values: Floats) -> Flags:
        rows = self.rows(values)
        reach = EXACT * self.design.rounding(self.origin) * (1 + np.sqrt(rows.remoteness()))
        return np.abs(residuals(rows, self.origin)) > reach

    def fitted(self, coefficients: Floats, values: Floats) -> Floats:
        table, _ = self.layout.table(values)
        line = predictor(working_rows(self.design, table.X, table.y, None), coefficients)
        return self.design.centres[-1] + self.design.spreads[-1] * line


def _screen(layout: Layout, options: Options, values: Floats) -> Flags:
    procedure, rows = linear_procedure(layout.table(values)[0], options)
    return procedure.screen(rows).gross


def finish_linear(chunks: Chunks, sample: Floats, options: Options) -> Finished | None:
    """Fit all the rows, or return None if the sample's law is one that has no compiled pass."""
    table, _ = chunks.layout.table(sample)
    procedure, rows = linear_procedure(table, options, ordered=True)
    screening = procedure.screen(rows)
    own, model = procedure.settle(screening), screening.model
    if own.outcome is not None and isinstance(own.outcome.winner.rung.law, GivenLaw):
        return None
    heaped = model.heap is not None and (model.heap & procedure.observations.at_mode).any()
    settled = Settled(
        chunks.layout, procedure.design, own.origin, own.unit, own.scales, own.offsets, model.floor,
        table.y[procedure.observations.at_mode][0] if heaped else None, remote_direction(rows),
    )  # fmt: skip
    values: Any = Split(chunks.values, sample)
    if own.exact:
        flags = each(settled.off_the_plane, values)
        estimate = LinearEstimate(procedure, rows, own)
        inference = estimate.inference()
    else:
        screen = partial(_screen, chunks.layout, options) if options.screened else None
        whole: Any = ChunkedRows(each(settled.rows, values), sum(chunks.usable))
        screening = screening._replace(
            model=model._replace(rows=each(settled.in_pilot_units, whole)),
            gross=gross_rows(chunks, values, settled.sizes, screen),
        )
        solution = procedure.settle(screening)
        flags, estimate = solution.flags(), LinearEstimate(procedure, rows, on_sample(solution))
        # Skip the refits. They measure the variance that the screen, the pilot and the choice of
        # law add, which is negligible on a long table.
        inference = LinearEstimate(procedure._replace(screened=False), whole, solution).inference()
    fitted = each(settled.fitted, estimate.coefficients, values)
    return Finished(estimate, inference, values, flags, summed(np.count_nonzero, flags), fitted)
