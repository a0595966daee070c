"""From a design to a fitted law: pilot, window, ladder, contest."""

from typing import NamedTuple

import numpy as np

from rhofast._dispatch import core
from rhofast._regression import pilot, ties, tuning
from rhofast._regression.design import Design
from rhofast._regression.ladder import Candidate, Ladder
from rhofast._regression.plain import plain_estimate
from rhofast._regression.residuals import is_lopsided, median_residual, residuals
from rhofast._validation import Floats
from rhofast.families import ErrorLaw


class Outcome(NamedTuple):
    """A winner, its Υ, the net that Υ was taken over, and the move of its intercept to the median."""

    winner: Candidate
    upsilon: float
    net: list[Candidate]
    shift: float

    @property
    def offsets(self) -> Floats:
        """The coefficients for the pilot's standardised residuals."""
        result = self.winner.coefficients
        result[0] += self.shift
        return result


class Search(NamedTuple):
    """Which candidates compete. `laws=None` lets the residuals choose."""

    laws: tuple[ErrorLaw, ...] | None
    robust: bool
    sharp: bool = True  # whether laws with an edge may enter
    coarse: bool = False  # y is on a few levels, so that only the Gaussian law enters
    least_width: float = 0.1  # in pilot scales: stops a law from collapsing onto tied rows

    def run(self, design: Design, rows: "core.Rows", chance: float) -> Outcome:
        """Estimate in an open window."""
        ladder = Ladder(rows, chance, self.least_width)
        if self.laws is None:
            ladder.explore(not self.coarse, self.sharp)
        else:
            for law in self.laws:
                ladder.enter(ladder.reach(law))
        winner, upsilon, net = ladder.contest() if self.robust else plain_estimate(ladder)
        winner = ladder.polish(winner) if self.robust else winner
        shift = 0.0
        if design.intercept and not self.coarse:
            skewed = winner.rung.location != 0
            if skewed or (self.robust and abs(ladder.skewness) > 2 and is_lopsided(rows, winner)):
                shift = median_residual(design, rows, winner)
        return Outcome(winner, upsilon, net, shift)


class Estimate(NamedTuple):
    """A fit in working coordinates. The response of `rows` is the pilot's residual over its scale.

    An exact fit has no outcome, and its pilot scale is the size of rounding errors.
    """

    design: Design
    rows: "core.Rows"
    search: Search
    pilot_coefficients: Floats
    pilot_scale: float
    outcome: Outcome | None

    @property
    def coefficients(self) -> Floats:
        if self.outcome is None:
            return self.pilot_coefficients
        return self.pilot_coefficients + self.pilot_scale * self.outcome.offsets

    @property
    def unit(self) -> float:
        """One pilot scale in the units of y, for a row of unit weight."""
        return self.pilot_scale * float(self.design.spreads[-1])

    def residuals(self) -> Floats:
        """Return the weighted residuals, in pilot scales."""
        if self.outcome is None:
            return self.rows.data[-1].copy()
        return residuals(self.rows, self.outcome.offsets)


def estimate(
    design: Design, rows: "core.Rows", y: Floats, laws: tuple[ErrorLaw, ...] | None, robust: bool
) -> Estimate:
    coefficients, scale = pilot.s_estimate(rows, design)
    levels = ties.find_levels(y)
    step = 0.0
    noise = design.rounding(coefficients)
    if scale <= noise:
        rows.bisquare_steps(coefficients, 1e3 * noise, 2)
        misfit = residuals(rows, coefficients)
        misfit[np.abs(misfit) <= 8 * noise * (1 + np.sqrt(rows.remoteness()))] = 0
        if design.root_weights is not None:
            misfit /= design.root_weights
        with np.errstate(over="ignore"):
            step = ties.rounding_step(rows, y, misfit * design.spreads[-1], levels)
        if not step:
            rows.data[-1] = misfit / noise
            return Estimate(design, rows, Search(laws, robust), coefficients, noise, None)
    elif levels.coarse:
        step = min(ties.level_gap(y, levels), 4 * scale * design.spreads[-1])
    # Fitting many coefficients shrinks an S-scale by more than its n - p allows for. The factor
    # is that of Maronna and Yohai (2010), without its small-sample term.
    scale /= 1 - min(1.29 * rows.n_params / rows.n_rows, 0.6)
    search = Search(laws, robust, not levels.tied)
    if step:
        floor = 0.7 * step / design.spreads[-1]
        scale = max(scale, floor)
        search = Search(laws, robust, False, True, floor / scale)
    n_steps = 1 if rows.n_rows > tuning.REFINE_ROWS and not step else 3
    rows.bisquare_steps(coefficients, tuning.PILOT_REACH * scale, n_steps)
    chance = pilot.open_window(rows, coefficients, scale)
    return Estimate(design, rows, search, coefficients, scale, search.run(design, rows, chance))
