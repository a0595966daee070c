"""The search of `select_features` under one link.

Least squares proposes subsets on the rows that the best robust fit so far trusts. Each proposal
is then fitted robustly from scratch and scored under one outlier density.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rhofast._data import Table
from rhofast._data.validation import HUGE, Floats
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.curves.descent import descend, least_squares
from rhofast._engine.curves.links import IndexLink
from rhofast._engine.design import make_design
from rhofast._engine.gaps import Gap
from rhofast._engine.ladder import Ladder
from rhofast._engine.objective import SQUARES, Fit, residuals
from rhofast._engine.observations import Observations
from rhofast._engine.pilot import s_estimate, sample_for
from rhofast._engine.selection.comparison import log_outlier_density, squares_terms
from rhofast._engine.selection.stepwise import Subsets
from rhofast._engine.selection.straddle import best_start, promising_columns
from rhofast._engine.selection.terms import Subset, TermColumns, joined
from rhofast.families._reference import GAUSSIAN_MAD

_FAR = 3.5 / GAUSSIAN_MAD  # MADs, which is 3.5 deviations of a Gaussian

_EM_ROUNDS = 5
_SOLVED = 1e-10  # of the spread of y: smaller residuals are the arithmetic's, and tell nothing


class Visit(NamedTuple):
    """A subset's rough fit. Its score is minus its penalised log-likelihood."""

    score: float
    subset: Subset
    link: IndexLink
    shares: Floats
    misfit: Floats  # weighted, in units of y's spread
    params: Floats | None  # on the standardised columns, under a link


class FeatureColumns:
    """What the searches under all links share."""

    def __init__(self, table: Table, terms: TermColumns) -> None:
        self.table, self.terms = table, terms
        n_rows, width = table.X.shape
        rows = core.Rows(width, n_rows, 1)
        self.units = rows.load(table.X, table.y, True)
        self.values, self.response = rows.data, rows.response
        # No level of a factor is far from another, whichever of them has no column.
        dummies = np.zeros(width, bool)
        for block in map(list, terms.blocks):
            dummies[block] = np.isin(table.X[:, block], (-1, 0, 1)).all()
        self.tamed, remoteness = core.tame_columns(self.values, dummies, _FAR)
        # A row that is far out in many columns at once would make all of them look useful.
        # The mean square is 2.2 for Gaussian columns, and nearly all of their rows are trusted.
        self.trust = np.maximum(remoteness / (3.3 * np.count_nonzero(~dummies) + 14), 1) ** -4
        observations = Observations.of(table.y, self.units[1, -1], rows.spread(tuning.LAW_ROWS))
        offset = abs(self.units[0, -1]) / self.units[1, -1]
        self.rounding = max(_SOLVED, 4 * float(np.spacing(offset)))
        self.least_size = max(tuning.BLUR * observations.step, self.rounding)
        # If y is heaped on one value, a robust fit would be that constant. So outliers are then
        # found from y alone.
        self.sound = None
        if observations.has_atom:
            self.sound = ~Gap.usual().detached(self.response * ~observations.at_mode)
        self.precisions = (
            np.ones(n_rows) if table.weights is None else table.weights / np.median(table.weights)
        )
        self.outliers = log_outlier_density(self.response, 1.0) - np.log(self.precisions) / 2

    def assess(self, misfit: Floats, subset: Subset) -> tuple[float, Floats]:
        """Score weighted residuals, in units of y's spread, as Gaussian errors among outliers."""
        cost, size = self.terms.cost(subset), len(subset)
        misfit = np.maximum(np.fmin(misfit, HUGE), -HUGE)  # NaN is as far off as can be
        if self.sound is not None:
            terms = squares_terms(np.hypot(misfit, self.rounding), self.sound, self.outliers)
            return cost - float(terms @ self.trust), self.sound.astype(float)
        squares = misfit**2
        variance = np.partition(squares, len(squares) // 2)[len(squares) // 2] / GAUSSIAN_MAD**2
        terms, shares = core.gaussian_shares(
            squares, self.outliers, variance, self.least_size**2, size, _EM_ROUNDS
        )
        return cost - float(terms @ self.trust), shares

    def is_exact(self, visit: Visit) -> bool:
        """Whether a model leaves only rounding errors, on the rows that it keeps."""
        kept = visit.misfit[visit.shares > 0.5]
        return len(kept) > len(visit.subset) + 1 and bool(np.mean(kept**2) <= self.rounding**2)

    def linear_misfit(self, X: Floats, weights: Floats | None) -> Floats:
        """Return the weighted residuals of a rough robust fit on some columns."""
        design, rows = make_design(X, self.response, True, weights)
        if self.sound is not None:
            fit = Fit.at(rows.weighted(self.sound), SQUARES, np.zeros(rows.n_params)).solved()
            return residuals(rows, fit.coefficients) * design.spreads[-1]
        origin, scale = s_estimate(rows.take(sample_for(rows, design, tuning.PILOT_ROWS)), design)
        scale = max(scale, self.least_size / design.spreads[-1])
        fit = Ladder(rows.rebased(origin, scale), 0.0).gaussian().fit
        return residuals(fit.rows, fit.coefficients) * scale * design.spreads[-1]


class FeatureSearch:
    def __init__(self, columns: FeatureColumns, link: IndexLink) -> None:
        self.columns, self.link = columns, link
        self.visits: dict[Subset, Visit] = {}
        level = columns.units[0, -1] + columns.units[1, -1] * columns.response.clip(-3, 3).mean()
        start = None if link.function is None else np.array([link.start(level)])
        self.visit((), start)
        if link.turn:
            self.straddle()

    def straddle(self) -> None:
        """Visit some subsets with the mode of a unimodal link among the rows."""
        columns = self.columns
        weights, y = columns.trust * columns.precisions, columns.response.clip(-3, 3)
        centred = weights * (y - np.average(y, weights=weights))
        for chosen in promising_columns(columns.tamed, centred):
            subset = joined(*columns.terms.split(chosen))
            if len(subset) <= columns.terms.most:
                values = columns.values[list(subset)]
                self.visit(subset, best_start(self.link, values, centred, columns.table.y))

    def visit(self, subset: Subset, start: Floats | None) -> Visit:
        if subset in self.visits:
            return self.visits[subset]
        columns, X = self.columns, self.columns.values[list(subset)].T
        weights = None if columns.table.weights is None else columns.precisions
        if start is None:
            misfit = columns.linear_misfit(X, weights)
        else:
            curve = self.link.curve(X, columns.table.y, weights)
            if columns.sound is None:
                start = descend(curve, start).params
            else:
                start = least_squares(curve, start, columns.sound).params
            misfit = curve.misfit(curve.mean(start)) / columns.units[1, -1]
        score, shares = columns.assess(misfit, subset)
        self.visits[subset] = Visit(score, subset, self.link, shares, misfit, start)
        return self.visits[subset]

    def best(self) -> Visit:
        return min(self.visits.values(), key=lambda one: one.score)

    def propose(self, guide: Visit, values: Floats) -> Visit:
        """Visit what least squares suggests from a guide, and return the generous subset's fit."""
        columns, y = self.columns, self.columns.response
        weights = guide.shares * columns.trust * columns.precisions
        if guide.params is not None:  # linearise the link
            eta = guide.params[0] + guide.params[1:] @ columns.values[list(guide.subset)]
            slope = self.link.slope(eta) / columns.units[1, -1]
            weights = weights * slope**2
            misfit = np.nan_to_num((columns.table.y - self.link(eta)) / columns.units[1, -1])
            y = eta + misfit / np.where(weights > 0, slope, np.inf)
        if not 0 < weights.sum() < np.inf:
            return guide
        count = float((guide.shares * columns.trust).sum())
        subsets = Subsets(values, y, weights, count, columns.terms)
        near, wider = subsets.search(guide.subset)
        for subset in (*near, wider):
            start = None
            if guide.params is not None:
                slopes = subsets.slopes(subset)
                level = np.where(weights > 0, y, 0) @ subsets.weights
                start = np.append(level - slopes @ subsets.means[list(subset)], slopes)
            last = self.visit(subset, start)
        return last

    def recall(self, guide: Visit) -> None:
        """Try the columns that tell the rejected rows from the rest: they may be a real effect."""
        columns, sides = self.columns, (1 - guide.shares) * np.sign(np.nan_to_num(guide.misfit))
        if np.abs(sides).sum() < 2 or len(guide.subset) >= columns.terms.most:
            return
        count = float(columns.trust.sum())
        subsets = Subsets(columns.values, sides, columns.trust, count, columns.terms)
        found = subsets.search(())[0][0]
        for extra in dict.fromkeys([found, *columns.terms.split(found)[:5]]):
            subset = joined(guide.subset, extra)
            start = guide.params
            if start is not None:
                slopes = dict(zip(guide.subset, start[1:], strict=True))
                start = np.array([start[0], *(slopes.get(j, 0.0) for j in subset)])
            if len(subset) <= columns.terms.most:
                self.visit(subset, start)

    def run(self, report: Callable[[str], object]) -> list[Visit]:
        columns, guided = self.columns, set[tuple[Subset, bool]]()
        for careful in (True, False):
            values = columns.tamed if careful else columns.values
            while ((guide := self.best()).subset, careful) not in guided:
                guided.add((guide.subset, careful))
                generous = self.propose(guide, values)
                # A model with too few columns has large residuals, which hide outliers. So the fit
                # with many columns also guides a proposal.
                if careful and not guide.subset and generous.subset:
                    self.propose(generous, values)
                if not careful:
                    self.recall(guide)
                report(
                    f"select_features: {len(self.visits)} subsets fitted under {self.link.name}, "
                    f"the best with {len(self.best().subset)} columns"
                )
        return list(self.visits.values())
