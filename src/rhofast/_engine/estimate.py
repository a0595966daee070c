"""From a design to a fitted law: pilot, window, ladder, contest."""

from typing import NamedTuple

import numpy as np

from rhofast._data import Table
from rhofast._data.validation import Flags, Floats, is_mapped
from rhofast._dispatch import core
from rhofast._engine import pilot, ties, tuning
from rhofast._engine.design import Design, make_design
from rhofast._engine.ladder import NO_CHANCE, Candidate, Ladder
from rhofast._engine.plain import plain_estimate
from rhofast._engine.residuals import (
    flag_outliers,
    is_lopsided,
    is_tilted,
    median_residual,
    residuals,
)
from rhofast._engine.variance import VarianceModel, fit_variance, scale_varies
from rhofast._engine.window import Window, open_window
from rhofast.families._laws import GAUSSIAN, LAPLACE, ErrorLaw, LogGamma


class Outcome(NamedTuple):
    """A winner, its Υ over a net, and the move of its intercept to the median."""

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
    sides: tuple[int, ...] = (-1, 0, 1)  # the laws with an edge that may enter: see Rung.side
    coarse: bool = False  # y is on a few levels, so that only the Gaussian law enters
    least_width: float = 0.1  # in pilot scales: stops a law from collapsing onto tied rows
    lattice: float = 0.0  # the step of y, in pilot scales
    n_trusted: int = 0  # if the window holds no more rows than this, none is an outlier

    def _ladder(self, rows: "core.Rows", window: Window, support: float) -> Ladder:
        """Begin a ladder. On a long table, a sample of the rows is explored first."""
        n_rows, scout = rows.n_rows, None
        count = min(n_rows / 8, tuning.SCOUT_VALUES / rows.n_params)
        count = max(tuning.SCOUT_ROWS * max(rows.n_params, 10, n_rows / support), count)
        if self.laws is None and self.robust and not self.coarse and 4 * count <= n_rows:
            sample = rows.sample(int(count))
            own = open_window(sample, np.zeros(rows.n_params), 1.0)
            scout = self._ladder(sample, own, support * count / n_rows)
            scout.explore(self.sides)
        max_chance = NO_CHANCE if window.n_inside <= self.n_trusted else 0.5
        return Ladder(rows, window, self.least_width, self.lattice, scout, max_chance)

    def run(self, design: Design, rows: "core.Rows", window: Window) -> Outcome:
        """Estimate in an open window."""
        ladder = self._ladder(rows, window, design.support)
        if self.laws is None:
            if self.coarse or window.n_inside <= self.n_trusted:
                # An outlier component would trim the long tail of counts, and bias their mean.
                winner = ladder.without_outliers(ladder.gaussian)
                return Outcome(winner, 0.0, [winner], 0.0)
            ladder.explore(self.sides)
        else:
            ladder.candidates += map(ladder.reach, self.laws)
            if window.n_inside <= self.n_trusted:
                winner = ladder.contest()[0]
                return Outcome(winner, 0.0, [winner], 0.0)
        if not self.robust:
            return self._centre(design, ladder, *plain_estimate(ladder))[0]
        outcome, tilted = self._centre(design, ladder, *ladder.contest())
        if self.laws is not None:
            return outcome
        # When the errors' scale varies with X, a skewed law's slopes follow its edge. On a few
        # levels, as with counts, it nearly always does.
        if outcome.winner.rung.skewed and 0 not in self.sides:
            tilted = True
        elif outcome.winner.rung.skewed and tilted:
            ladder.drop_skewed()
            outcome, tilted = self._centre(design, ladder, *ladder.contest())
        if tilted:
            # Then the errors are skewed as well, and only Laplace's slopes follow their median.
            winner = ladder.without_outliers(ladder.reach(LAPLACE))
            outcome, _ = self._centre(design, ladder, winner, 0.0, [winner])
        return outcome

    def _centre(
        self,
        design: Design,
        ladder: Ladder,
        winner: Candidate,
        upsilon: float,
        net: list[Candidate],
    ) -> tuple[Outcome, bool]:
        """Move the intercept to the median if the errors are skewed. Say if X tilts them."""
        rows, shift, tilted = ladder.rows, 0.0, False
        if design.intercept and not self.coarse:
            suspect = self.robust and abs(ladder.skew_score) > 2
            if winner.rung.skewed or (suspect and is_lopsided(rows, winner, self.lattice)):
                side = 1.0 if ladder.skewness > 0 else -1.0
                kept = ~flag_outliers(rows, winner)
                shift = median_residual(design, rows, winner, kept, self.lattice)
                tilted = ladder.strayed or not rows.n_implicit
                tilted = tilted or is_tilted(rows, winner, kept, shift, side)
        return Outcome(winner, upsilon, net, shift), tilted


class Estimate(NamedTuple):
    """A fit in working coordinates. The response of `rows` is the pilot's residual over its scale.

    An exact fit has no outcome, and its pilot scale is the size of rounding errors.
    """

    design: Design
    rows: "core.Rows"
    search: Search
    pilot_coefficients: Floats
    pilot_scale: float
    exact: bool = False
    variance: VarianceModel | None = None  # whose weights are among the design's
    outcome: Outcome | None = None

    @property
    def coefficients(self) -> Floats:
        if self.outcome is None:
            return self.pilot_coefficients
        return self.pilot_coefficients + self.pilot_scale * self.outcome.offsets

    @property
    def law(self) -> ErrorLaw:
        if self.outcome is None:
            return (self.search.laws or (GAUSSIAN,))[0]
        return self.outcome.winner.rung.law

    @property
    def unit(self) -> float:
        """One pilot scale in the units of y, for a row of unit weight."""
        return self.pilot_scale * float(self.design.spreads[-1])

    def residuals(self) -> Floats:
        """Return the weighted residuals, in pilot scales."""
        if self.outcome is None:
            return self.rows.response.copy()
        return residuals(self.rows, self.outcome.offsets)


def or_symmetric(law: ErrorLaw) -> tuple[ErrorLaw, ...]:
    """Return the laws for a table that is to follow another's, and may have no intercept."""
    return (law, GAUSSIAN) if isinstance(law, LogGamma) else (law,)


def estimate(
    table: Table,
    laws: tuple[ErrorLaw, ...] | None,
    robust: bool,
    workers: int,
    trusted: Flags | None = None,
) -> Estimate:
    """Fit a table. Given `trusted` rows, least squares on them is the pilot."""
    search = Search(laws, robust)
    if trusted is not None:  # the law must stay wide enough to reach them all
        search = search._replace(n_trusted=int(trusted.sum()), least_width=0.1 if laws else 0.9)
    fit = _pilot_fit(table, table.weights, search, robust and trusted is None, trusted)
    if fit.variance is not None:
        variance = fit.variance
        del fit  # frees its copy of the table
        weights = variance.weights(table.X) * (1 if table.weights is None else table.weights)
        # Estimated weights blur an edge, and a law with one would follow their errors.
        search = Search(laws, robust, sides=())
        fit = _pilot_fit(table, weights, search, False)._replace(variance=variance)
    if fit.exact:
        return fit
    fit.rows.workers = workers
    window = open_window(fit.rows, fit.pilot_coefficients, fit.pilot_scale)
    return fit._replace(outcome=fit.search.run(fit.design, fit.rows, window))


def _pilot_fit(
    table: Table,
    weights: Floats | None,
    search: Search,
    reweigh: bool,
    trusted: Flags | None = None,
) -> Estimate:
    """Return the pilot, with the laws that it allows and, if `reweigh`, any variance model."""
    y = table.y
    design, rows = make_design(table.X, y, table.intercept, weights, is_mapped(table.X))
    if search.laws and not rows.n_implicit:
        search = search._replace(
            laws=tuple(law for law in search.laws if not isinstance(law, LogGamma))
        )
        if not search.laws:
            raise ValueError(
                "errors has a skewed law, which needs an intercept and equal weights; "
                "choose a symmetric law."
            )
    skewed = any(isinstance(law, LogGamma) for law in search.laws or ())
    start = (
        pilot.s_estimate(rows, design) if trusted is None else pilot.least_squares(rows, trusted)
    )
    coefficients, scale = start.coefficients, start.scale
    levels, step = ties.find_levels(y), 0.0
    noise = design.rounding(coefficients)
    if scale <= noise:
        rows.bisquare_steps(coefficients, 1e3 * noise, 2, start.sample)
        misfit = residuals(rows, coefficients)
        misfit[np.abs(misfit) <= 8 * noise * (1 + np.sqrt(rows.remoteness()))] = 0
        step = ties.rounding_step(rows, y, misfit, levels, design)
        if not step:
            rows.response[:] = misfit / noise
            return Estimate(design, rows, search, coefficients, noise, exact=True)
    elif levels.coarse:
        step = ties.level_gap(y, residuals(rows, coefficients), levels)
    scale /= pilot.shrinkage(rows)
    if step:
        scale = max(scale, step)
        width = max(0.7 * step / scale, search.least_width)
        search = search._replace(sides=(), coarse=True, least_width=width)
    elif levels.tied:
        # Rounding leaves errors skewed, but the top and bottom levels are no edges of theirs.
        search = search._replace(sides=() if levels.heaped else (-1, 1))
    if not step:
        lattice = min(levels.step / float(design.spreads[-1]) / scale, tuning.COARSEST_LATTICE)
        search = search._replace(lattice=lattice)
    n_steps = 1 if rows.n_rows > tuning.REFINE_ROWS and not step else 3
    if trusted is None:
        coefficients = start.polish(rows, design, scale, n_steps)
    variance = None
    if (
        reweigh
        and not (step or skewed)
        and scale_varies(start.sample, coefficients, scale, rows.n_rows)
    ):
        variance = fit_variance(table.X, design, rows, coefficients, scale)
    return Estimate(design, rows, search, coefficients, scale, variance=variance)
