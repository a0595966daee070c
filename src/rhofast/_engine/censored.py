"""A linear regression with censored responses.

The screen knows only exact values. So a heavy-tailed pilot completes the table, with a value beyond
each limit, and the screen judges that. A limit that agrees with the pilot then has an ordinary
residual, and the exact rows, however few, are the tail of a whole sample. Laws compete on the rows
that are left, by their densities and tails.

What lies beyond a limit depends on the scale, so a wrong scale biases the slopes. The log scale
therefore gains a term for each column on which it plainly depends.
"""

from math import log, sqrt

import numpy as np
lazy from scipy.special import log_ndtr, ndtri_exp

from rhofast._data import Table
from rhofast._data.validation import Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.censored_likelihood import CensoredLikelihood, sides_of
from rhofast._engine.contest import contest
from rhofast._engine.design import make_design, symmetric_inverse
from rhofast._engine.estimate import LinearEstimate, Options
from rhofast._engine.gaps import Gap
from rhofast._engine.inference import Inference, at_least, contrasts_of, infer
from rhofast._engine.ladder import Candidate, Outcome, penalty_of, rung
from rhofast._engine.linear import Linear, LinearSolution, Target
from rhofast._engine.linear_screen import Residuals, Screening
from rhofast._engine.objective import CONVERGED, counts_of, predictor, residuals
from rhofast._engine.observations import Observations
from rhofast._engine.pilot import sample_for
from rhofast._engine.sandwich import Sandwich, weighted_gram
from rhofast._engine.scale import ScaleModel
from rhofast.families._laws import GAUSSIAN, ErrorLaw, LogGamma, Student

# A lighter tail follows wild limits, and a heavier one can fit a few rows alone.
_PILOT_LAW = Student(3)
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


def _at_pilot(rows: core.Rows, law: ErrorLaw, target: Target, scale: float) -> CensoredLikelihood:
    """Return the likelihood at zero coefficients and a constant scale."""
    theta, features = np.append(np.zeros(rows.n_params), 1 / scale), np.zeros((0, rows.n_rows))
    kernel = rung(law, rows.n_rows).kernel
    return CensoredLikelihood(rows, kernel, centre_of(law, target), features, theta)


def _with_varying_scale(fit: CensoredLikelihood) -> tuple[CensoredLikelihood, ScaleModel | None]:
    """Add terms to the log scale, one at a time, while the best passes both the score test and
    the likelihood ratio test."""
    rows = fit.rows
    if not len(rows.data):
        return fit, None
    kept = fit.terms().counts > 0
    features = core.scale_features(rows.data)
    seen = features[:, kept]
    low, high = seen.min(axis=1, keepdims=True), seen.max(axis=1, keepdims=True)
    middles = np.median(seen, axis=1)
    features = features.clip(low, high) - middles[:, None]
    # Schwarz's price of a parameter, and that of choosing it among so many.
    bar = log(rows.n_rows) + 2 * log(len(features))
    spare = np.count_nonzero(kept & (sides_of(rows) == 0)) - rows.n_params - _SPARE
    chosen: list[int] = []
    while len(chosen) < spare:
        tests = fit.scale_tests(features)
        tests[chosen] = 0
        if not tests.max() > bar:
            break
        terms = [*chosen, int(tests.argmax())]
        trial = fit._replace(features=features[terms], theta=np.append(fit.theta, 0.0)).solved()
        # Scores of a scale are skewed, so on few rows their test alone passes too often.
        if not 2 * (trial.terms().values.sum() - fit.terms().values.sum()) > bar:
            break
        fit, chosen = trial, terms
    if not chosen:
        return fit, None
    slopes = np.append(-fit.scale_slopes @ middles[chosen], fit.scale_slopes)
    return fit, ScaleModel(np.array(chosen), low[chosen], high[chosen], slopes)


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
            # A limit is a gross error too if it puts the true y very far from that fit.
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
        fit = _at_pilot(sample, _PILOT_LAW, "median", tuning.FAR).solved()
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

    def _best_law(
        self, gaussian: CensoredLikelihood, wide: Floats
    ) -> tuple[CensoredLikelihood, Outcome]:
        """Fit each law, from the Gaussian fit or from the θ `wide`, and let them compete."""
        rows, laws = gaussian.rows, self.laws or (GAUSSIAN,)
        rungs, fits = [rung(law, rows.n_rows) for law in laws], []
        for own in rungs:
            near = gaussian._replace(
                kernel=own.kernel, centre=centre_of(own.law, self.target),
                theta=gaussian.theta.copy(),
            )  # fmt: skip
            near.theta[: rows.n_params + 1] *= own.width / rung(GAUSSIAN, rows.n_rows).width
            # A light tail makes a start that is too narrow far worse than one that is too wide.
            far = near._replace(theta=np.append(wide, np.zeros(len(near.features))))
            fits.append(max(near, far, key=lambda one: one.terms().values.sum()).solved())
        net = [Candidate(own, fit.plain()) for own, fit in zip(rungs, fits, strict=True)]
        values = np.array([fit.terms().values for fit in fits])
        upsilons = contest(
            lambda span: values[:, span].copy(), np.array([penalty_of(one) for one in net]),
            rows.n_rows, None, rows.workers,
        )  # fmt: skip
        best = int(upsilons.argmin())
        fit = fits[best].solved(CONVERGED)
        return fit, Outcome(Candidate(rungs[best], fit.plain()), float(upsilons[best]), laws)

    def settle(self, screening: Screening) -> LinearSolution:
        origin, unit, (rows, *_), gross, _ = screening
        rows = rows.weighted(counts_of(~gross))
        misfits = np.where(sides_of(rows) * rows.response < 0, 0, rows.response)[~gross]
        start = _at_pilot(rows, GAUSSIAN, self.target, 2 * max(sqrt(np.mean(misfits**2)), 1.0))
        gaussian, wide, scales = start.solved(), start.theta / 4, None
        fit, outcome = self._best_law(gaussian, wide)
        if self.screened:
            fit, scales = _with_varying_scale(fit)
        if scales is not None:  # a mixture of scales looked like a heavy tail, so choose again
            theta = np.append(gaussian.theta, np.zeros(len(fit.features)))
            gaussian = gaussian._replace(features=fit.features, theta=theta).solved()
            fit, outcome = self._best_law(gaussian, wide)
        plain, law = outcome.winner.fit, outcome.winner.rung.law
        return LinearSolution(
            origin, unit, fit.coefficients, gross, plain, law, scales, outcome=outcome
        )


def _likelihood_of(solution: LinearSolution, target: Target) -> CensoredLikelihood:
    """Rebuild the likelihood at its maximum."""
    fit, scales = solution.fit, solution.scales
    features, theta = np.zeros((0, fit.rows.n_rows)), fit.theta[:-1]
    if scales is not None:
        features = core.scale_features(fit.rows.data)[scales.chosen].clip(scales.low, scales.high)
        middles = np.median(features[:, ~solution.gross], axis=1, keepdims=True)
        features, theta = features - middles, np.append(theta, scales.slopes[1:])
    return CensoredLikelihood(
        fit.rows, fit.kernel, centre_of(solution.law, target), features, theta
    )


def _summed(values: Floats, groups: Indices | None) -> Floats:
    return values if groups is None else np.array([np.bincount(groups, row) for row in values])


class CensoredEstimate(LinearEstimate):
    def _sandwich(self) -> Sandwich:
        """Under censoring the scale and the coefficients lean on each other, so both are in it."""
        fit = _likelihood_of(self.solution, self.procedure.target)
        groups, size = self.design.groups, self.rows.n_params
        columns, scores, curvatures, hessian = fit.moments(fit.terms())
        bread = symmetric_inverse(hessian)
        influence = bread @ _summed(scores, groups)
        # The fit has moved towards each row, or group. This puts that back, to first order.
        moves = (columns * (influence if groups is None else influence[:, groups])).sum(axis=0)
        influence += bread @ _summed(columns * (curvatures.clip(0) * moves), groups) / 2
        jacobian = np.eye(size, len(fit.theta)) / fit.precision
        jacobian[:, size] = -fit.coefficients / fit.precision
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


def _require_bounded(solution: LinearSolution, procedure: Censored, names: tuple[str, ...]) -> None:
    """Refuse a fit with no finite maximum: in some direction, every row is a limit that a further
    move only satisfies better."""
    rows, gross, design = solution.fit.rows, solution.gross, procedure.design
    _require_exact_rows(
        int(np.count_nonzero(sides_of(rows)[~gross] == 0)), rows.n_params, "sound uncensored"
    )
    values = _likelihood_of(solution, procedure.target).terms().values
    live = (sides_of(rows) == 0) | (values < -_UNINFORMED)
    # Far rows are shrunk, so that one wild limit is not most of a column.
    weights = ~gross / (1 + rows.remoteness())
    whole = symmetric_inverse(weighted_gram(rows, weights))
    shares, directions = np.linalg.eig(whole @ weighted_gram(rows, weights * live))
    if shares.real.min() < _UNINFORMED:
        direction = directions[:, shares.real.argmin()].real
        parts = np.abs(contrasts_of(design, rows.n_params).T @ direction)
        if design.intercept and design.constant is None and len(parts) > 1:
            parts[0] = 0  # the intercept moves with any level, so a column is the one to name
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
    _require_bounded(solution, procedure, ("intercept",) * table.intercept + table.encoder.names)
    return CensoredEstimate(procedure, rows, solution)
