"""The screen of a linear model: its pilot, the scale of each row, and the gross errors."""

from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.design import Design
from rhofast._engine.gaps import Gap
from rhofast._engine.objective import (
    SQUARES,
    Fit,
    absolute,
    counts_of,
    is_whole,
    residuals,
    sampled,
)
from rhofast._engine.observations import FEWEST_OFF, Observations
from rhofast._engine.pilot import s_estimate, sample_for
from rhofast._engine.remote import with_remote
from rhofast._engine.scale import ScaleModel, fit_scale
from rhofast._engine.screen import gross_responses
from rhofast.families._laws import Kernel
from rhofast.families._reference import GAUSSIAN_MAD

EXACT = 1e3  # times the rounding of the data, under which a residual is none


def standardised(rows: core.Rows, values: Floats) -> Floats:
    return values if rows.precisions is None else values * rows.precisions


class Residuals(NamedTuple):
    """A table whose response is a pilot's residuals over `unit`, as a model for the screen."""

    rows: core.Rows
    floor: float
    heap: Flags | None
    kernel: Kernel = absolute(1.0)
    offsets: None = None

    def take(self, index: Indices) -> Residuals:
        heap = None if self.heap is None else self.heap[index]
        return Residuals(self.rows.take(index), self.floor, heap, self.kernel)

    def fit(self, kept: Flags) -> Fit:
        rows = self.rows.weighted(counts_of(kept), self.rows.precisions)
        return Fit.at(rows, self.kernel, np.zeros(rows.n_params)).solved()

    def misfits(self, eta: Floats) -> Floats:
        return standardised(self.rows, np.subtract(self.rows.response, eta, out=eta))


class Screening(NamedTuple):
    """The model's response is the residuals of the pilot's coefficients `origin`, over `unit`."""

    origin: Floats
    unit: float
    model: Residuals
    gross: Flags
    scales: ScaleModel | None = None

    def judged_as(self, earlier: Screening) -> Screening:
        """Take over the scales and the gross errors that the same rows had before."""
        rows = self.model.rows.weighted(None, earlier.model.rows.precisions)
        return earlier._replace(
            origin=self.origin, unit=self.unit, model=self.model._replace(rows=rows)
        )


def _given_pilot(sample: core.Rows, design: Design) -> tuple[Floats, float]:
    """Return the pilot of a table whose response is the residuals of a robust fit already."""
    origin = np.zeros(sample.n_params)
    origin[0] -= design.centres[-1] / design.spreads[-1]
    sizes = np.sort(np.abs(residuals(sample, origin)))
    middle = min((len(sizes) + len(origin)) // 2, len(sizes) - 1)  # a fit can pass through p rows
    return origin, float(sizes[middle]) / GAUSSIAN_MAD


def _exact_fit(rows: core.Rows, origin: Floats, noise: float) -> tuple[Floats, Floats]:
    """Polish a plane through most rows. Return it, and residuals that are 0 for those on it."""
    reach = EXACT * noise * (1 + np.sqrt(rows.remoteness()))
    on_plane = rows.weighted(np.abs(residuals(rows, origin)) <= reach).rebased(origin, noise)
    origin = origin + noise * Fit.at(on_plane, SQUARES, np.zeros(len(origin))).solved().coefficients
    misfit = residuals(rows, origin)
    misfit[np.abs(misfit) <= reach] = 0
    return origin, misfit


def pilot_fit(
    rows: core.Rows, design: Design, observations: Observations, linearised: bool, mean: bool
) -> Screening:
    """Put a table in the units of a pilot, with no row set aside yet.

    If the target is the `mean`, rows on an exact plane are a heap, as rows with one value are.
    """
    sample = sampled(rows, sample_for(rows, design, tuning.PILOT_ROWS))
    origin, scale = _given_pilot(sample, design) if linearised else s_estimate(sample, design)
    noise, step, heap = design.rounding(origin), observations.step, None
    unit, exact = max(scale, tuning.BLUR * step, noise), scale <= EXACT * noise
    if exact or observations.has_atom:
        # The pilot may sit on the tied rows. Its scale then says nothing, and the others give the
        # unit.
        origin, misfit = (
            _exact_fit(rows, origin, noise) if exact else (origin, residuals(rows, origin))
        )
        heap = observations.at_mode & ((np.abs(misfit) <= tuning.FAR * unit) | observations.heaped)
        if mean and exact and not linearised and np.count_nonzero(misfit) > FEWEST_OFF:
            heap |= misfit == 0
        others = np.abs(misfit[(misfit != 0) & ~heap])
        if len(others):
            on_heap = heap.any() and (observations.has_atom or (mean and not linearised))
            unit = max(unit, np.median(others) if on_heap else others.min())
        rebased = rows.with_response(misfit / unit)
    else:
        rebased = rows.rebased(origin, unit)
    # A rounded y hides errors under a step, to the extent that rows are a step off at all.
    floor = 0.0
    if step:
        sizes = np.abs(rebased.response)
        floor = float(sizes.sum(where=sizes < 1.5 * step / unit)) / len(sizes)
    # Residuals under the median say nothing of the tail, though on few rows they are next to it.
    floor = max(floor, GAUSSIAN_MAD * (heap is None))
    return Screening(origin, unit, Residuals(rebased, floor, heap), np.zeros(rows.n_rows, bool))


def with_gross_responses(screening: Screening, design: Design, uneven: bool = True) -> Screening:
    """Model the scale if it may be `uneven`, and find the residuals detached in its units."""
    model = screening.model
    sample = sample_for(model.rows, design, tuning.PILOT_ROWS)
    part = model if is_whole(model.rows, sample) else model.take(sample)
    scales = fit_scale(part.rows, part.heap) if uneven else None
    if scales is not None:
        model = model._replace(rows=model.rows.weighted(None, scales.precisions(model.rows)))
    gap = Gap(tuning.LEAST_GAP, tuning.LINEAR_CROWDING, tuning.GAP_EVIDENCE)
    gross = gross_responses(model, standardised(model.rows, model.rows.response), sample, gap)
    return Screening(screening.origin, screening.unit, model, gross, scales)


def with_remote_rows(screening: Screening, y: Floats, squares: bool) -> Screening:
    """Add the remote rows that harm the target's own fit: by least `squares`, or else a
    median's."""
    rows, floor, heap, kernel, _ = screening.model
    model = Residuals(rows.weighted(None), floor, heap, SQUARES if squares else kernel)
    gross = with_remote(model, screening.gross, y, Gap.usual())
    return screening if gross is screening.gross else screening._replace(gross=gross)
