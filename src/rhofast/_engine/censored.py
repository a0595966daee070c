"""A linear regression with censored responses.

The screen knows only exact values. So a heavy-tailed pilot completes the table, with a value beyond
each limit, and the screen judges that. A limit that agrees with the pilot then has an ordinary
residual, and the exact rows, however few, are the tail of a whole sample. Laws compete on the rows
that are left, by their densities and tails.
"""

from math import sqrt

import numpy as np
lazy from scipy.special import log_ndtr, ndtri_exp

from rhofast._data import Table
from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.censored_likelihood import CensoredFit, sides_of
from rhofast._engine.contest import contest
from rhofast._engine.design import Design, make_design, symmetric_inverse
from rhofast._engine.estimate import LinearEstimate, Options
from rhofast._engine.gaps import Gap
from rhofast._engine.inference import Inference, at_least, contrasts_of, infer
from rhofast._engine.ladder import Candidate, Outcome, penalty_of, rung
from rhofast._engine.linear import Linear, LinearSolution, Target
from rhofast._engine.linear_screen import Residuals, Screening
from rhofast._engine.objective import CONVERGED, SQUARES, Fit, counts_of, predictor, residuals
from rhofast._engine.observations import Observations
from rhofast._engine.pilot import sample_for
from rhofast._engine.sandwich import Sandwich, weighted_gram
from rhofast.families._laws import GAUSSIAN, ErrorLaw, LogGamma, Student

_PILOT_LAW = Student(3)  # heavy enough to pass by wild limits, too light to collapse on a few rows
_LAWS = (GAUSSIAN, Student(4), Student(2), LogGamma(-1), LogGamma(1))
_CENTRAL = 3.0  # times the median remoteness, past which a row loses its say in the pilot
_GOLDEN = (sqrt(5) - 1) / 2  # its multiples fill the unit interval evenly, in any stretch
_UNINFORMED = 1e-5  # of the information of exact rows, under which a coefficient is unbounded
_SPARE = 2  # exact rows beyond one for each coefficient, which the scale needs


def centre_of(law: ErrorLaw, target: Target | str) -> float:
    """Return the mean or the median of a law's standard form."""
    return law.location_and_width()[0] if target == "mean" else float(law.ppf(0.5))


def even_shares(count: int) -> Floats:
    """Return numbers that stand for uniform draws, and need no seed."""
    return np.arange(1, count + 1) * _GOLDEN % 1


def _fit_law(rows: core.Rows, law: ErrorLaw, start: Fit, tolerance: float) -> CensoredFit:
    kernel = rung(law, rows.n_rows).kernel
    return CensoredFit(rows, kernel, start.theta).solved(tolerance)


class Censored(Linear):
    """The procedure for a table whose `outcomes` are the rows' sides."""

    def _screen_as_exact(self, rows: core.Rows, index: Indices) -> Screening:
        whole = Linear(*self)._replace(target="median", screened=True)
        return whole.take(index).screen(rows.take(index))

    def _pilot(self, rows: core.Rows) -> tuple[Floats, float]:
        """Return coefficients and a deviation. The exact rows alone have flattened slopes, but they
        give a start, and show which of themselves are gross."""
        exact, counts = rows.spread(rows.n_rows), np.ones(rows.n_rows)
        exact = exact[sides_of(rows)[exact] == 0]
        origin, unit = np.zeros(rows.n_params), 1.0
        if len(exact) >= 2 * (rows.n_params + _SPARE):
            first = self._screen_as_exact(rows, exact)
            # A limit can be wild too, if it is far on the side of that fit which it rules out.
            misfits = residuals(rows, first.origin) / first.unit
            agreeing = sides_of(rows) * misfits < 0
            wild = Gap.usual().uncrowded().detached_misfits(misfits, 1.0, agreeing)
            counts = 1.0 - (wild & (np.abs(misfits) > tuning.FAR))
            counts[exact] = ~first.gross
            unit = max(first.unit, np.median(np.abs(rows.response[exact])) / tuning.FAR)
        remoteness = rows.remoteness()
        central = _CENTRAL * max(float(np.median(remoteness)), 1.0)
        counts *= (central / np.maximum(remoteness, central)) ** 2
        origin[: rows.n_implicit] = np.median(rows.response[exact]) if len(exact) else 0.0
        sample = rows.weighted(counts).take(sample_for(rows, self.design, tuning.LAW_ROWS))
        sample = sample.rebased(origin, unit)
        start = Fit.at(sample, SQUARES, 0 * origin, tuning.FAR)
        fit = _fit_law(sample, _PILOT_LAW, start, tuning.TOLERANCE)
        width = rung(_PILOT_LAW, rows.n_rows).width
        return origin + unit * fit.coefficients, unit * width / fit.precision

    def screen(self, rows: core.Rows) -> Screening:
        origin, unit = self._pilot(rows)
        rebased, gross = rows.rebased(origin, unit), np.zeros(rows.n_rows, bool)
        if self.screened:
            order, sides, z = rows.spread(rows.n_rows), sides_of(rows), rebased.response
            limits = order[sides[order] != 0]
            beyond = np.log(even_shares(len(limits))) + log_ndtr(-(sides * z)[limits])
            completed = rows.response.copy()
            completed[limits] = predictor(rows, origin)[limits]
            completed[limits] -= unit * sides[limits] * ndtri_exp(beyond)
            gross[order] = self._screen_as_exact(rows.with_response(completed), order).gross
            # A limit that the fit is beyond contradicts nothing, whatever was drawn for it.
            gross &= sides * z >= 0
        return Screening(origin, unit, Residuals(rebased, 0.0, None), gross)

    def _censored_contest(self, rows: core.Rows, gross: Flags) -> Outcome:
        zeros = np.zeros(rows.n_params)
        spread = sqrt(np.mean(np.where(sides_of(rows) * rows.response < 0, 0, rows.response) ** 2,
                              where=~gross))  # fmt: skip
        start = Fit.at(rows, SQUARES, zeros, 2 * max(spread, 1.0))
        gaussian = Candidate(
            rung(GAUSSIAN, rows.n_rows), _fit_law(rows, GAUSSIAN, start, tuning.TOLERANCE)
        )
        net = []
        for law in self.laws or (GAUSSIAN,):
            own = rung(law, rows.n_rows)
            fit = CensoredFit(rows, own.kernel, gaussian.theta_for(own))
            # A light tail makes a start that is too narrow far worse than one that is too wide.
            fit = max(
                fit, fit._replace(theta=start.theta / 4), key=lambda one: one.all_terms()[0].sum()
            )
            net.append(Candidate(own, fit.solved()))
        upsilons = contest(
            lambda span: np.concatenate([one.fit.terms(1, span) for one in net]),
            np.array([penalty_of(one) for one in net]), rows.n_rows, None, rows.workers,
        )  # fmt: skip
        winner = net[upsilons.argmin()]
        winner = winner._replace(fit=winner.fit.solved(CONVERGED))
        return Outcome(winner, float(upsilons.min()), tuple(one.rung.law for one in net))

    def settle(self, screening: Screening) -> LinearSolution:
        origin, unit, (rows, *_), gross, _ = screening
        outcome = self._censored_contest(rows.weighted(counts_of(~gross)), gross)
        fit, law = outcome.winner.fit, outcome.winner.rung.law
        offsets = fit.coefficients
        offsets[: rows.n_implicit] += centre_of(law, self.target) / fit.precision
        return LinearSolution(origin, unit, offsets, gross, fit, law, None, outcome=outcome)


def _summed(values: Floats, groups: Indices | None) -> Floats:
    return values if groups is None else np.array([np.bincount(groups, row) for row in values])


class CensoredEstimate(LinearEstimate):
    def _sandwich(self) -> Sandwich:
        """Under censoring the scale and the coefficients lean on each other, so both are in it."""
        fit, groups, size = CensoredFit(*self.fit), self.design.groups, self.rows.n_params
        columns, scores, curvatures, hessian = fit.moments(fit.all_terms())
        bread = symmetric_inverse(hessian)
        influence = bread @ _summed(scores, groups)
        # The fit has moved towards each row, or group. This puts that back, to first order.
        moves = (columns * (influence if groups is None else influence[:, groups])).sum(axis=0)
        influence += bread @ _summed(columns * (curvatures.clip(0) * moves), groups) / 2
        jacobian = np.c_[np.eye(size), -self.solution.offsets] / fit.precision
        influence, information = jacobian @ influence, jacobian @ bread @ jacobian.T
        # Few exact rows can have tiny scores by chance, and the law itself then says more.
        covariance = at_least(influence @ influence.T, information)
        # Satterthwaite's degrees of freedom, from each row's or group's share of the information.
        pulls = contrasts_of(self.design, size).T @ jacobian @ bread @ columns
        shares = _summed(pulls**2 * curvatures.clip(0), groups)
        spare = int(np.count_nonzero(sides_of(self.rows)[~self.solution.gross] == 0)) - 1
        spare = max(min(spare, shares.shape[1] - 1), 1)
        freedom = shares.sum(axis=1) ** 2 / ((shares**2).sum(axis=1) + 1e-300)
        return Sandwich(covariance, information, freedom.clip(min(spare, 3), spare), None)

    def inference(self) -> Inference:
        solution, size = self.solution, self.rows.n_params
        # Each half of the table must have enough exact rows for a fit of its own.
        enough = np.count_nonzero(sides_of(self.rows) == 0) >= 8 * (size + _SPARE)
        move = self._move if self.procedure.screened and enough else None
        result = infer(self.rows, self.design, self._sandwich(), solution.gross, move)
        return result.times(solution.unit)


def _require_exact_rows(count: int, n_params: int, kind: str = "uncensored") -> None:
    if count < n_params + _SPARE:
        raise ValueError(
            f"censored leaves {count or 'no'} {kind} rows for {n_params} coefficients and a scale; "
            f"limits alone cannot set them. Pass at least {n_params + _SPARE} rows with censored=0."
        )


def _require_bounded(solution: LinearSolution, design: Design, names: tuple[str, ...]) -> None:
    """Refuse a fit that can move for ever in some direction, where it only leaves limits behind."""
    rows, gross = solution.fit.rows, solution.gross
    _require_exact_rows(
        int(np.count_nonzero(sides_of(rows)[~gross] == 0)), rows.n_params, "sound uncensored"
    )
    live = (sides_of(rows) == 0) | (solution.fit.terms(1, slice(0, rows.n_rows))[0] < -_UNINFORMED)
    # Far rows are shrunk, so that one wild limit is not most of a column.
    weights = ~gross / (1 + rows.remoteness())
    whole = symmetric_inverse(weighted_gram(rows, weights))
    shares, directions = np.linalg.eig(whole @ weighted_gram(rows, weights * live))
    if shares.real.min() < _UNINFORMED:
        direction = directions[:, shares.real.argmin()].real
        parts = np.abs(contrasts_of(design, rows.n_params).T @ direction)
        parts[0] *= len(parts) == 1 or not design.intercept or design.constant is not None
        raise ValueError(
            f"censored marks every row that bears on {names[parts.argmax()]}, on one side, so its "
            "coefficient has no finite estimate; drop those rows, or merge their level."
        )


def estimate_censored(table: Table, sides: Floats, options: Options) -> CensoredEstimate:
    design, rows = make_design(table.X, table.y, table.intercept, table.weights, False, (sides,))
    design, rows.workers = design._replace(groups=table.groups), options.workers
    rows, exact = rows.with_outcomes(sides), sides == 0
    _require_exact_rows(int(np.count_nonzero(exact)), rows.n_params)
    laws = options.laws or (_LAWS if options.target != "mean" else (GAUSSIAN,))
    laws = tuple(law for law in laws if rows.n_implicit or not isinstance(law, LogGamma))
    if not laws:
        raise ValueError(
            "errors has a skewed law, which needs an intercept and equal weights; "
            "choose a symmetric law."
        )
    # Rows at one limit are no atom of y, but the exact ones may be rounded.
    everyone = np.arange(np.count_nonzero(exact))
    step = Observations.of(table.y[exact], float(design.spreads[-1]), everyone).step
    procedure = Censored(
        design, Observations(np.zeros(len(sides), bool), step), options.target or "median",
        laws=laws, screened=options.screened,
    )  # fmt: skip
    solution = procedure.solve(rows)
    _require_bounded(solution, design, ("intercept",) * table.intercept + table.encoder.names)
    return CensoredEstimate(procedure, rows, solution)
