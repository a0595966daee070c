"""Fit a generalised linear model with the passes of `regress`.

A mixture with a broad outlier density finds the bulk, and the rows that its law puts out of all
reach are set aside. On the rest the plain and the overdispersed law, each with and without
outliers, compete by Υ, so clean data end at their maximum likelihood.
"""

from math import inf, log
from typing import NamedTuple

import numpy as np

from rhofast._dispatch import core
from rhofast._models import tuning
from rhofast._models.responses import Response
from rhofast._regression.design import Design
from rhofast._regression.pilot import s_estimate
from rhofast._rho.minimax import criterion
from rhofast._rho.statistic import Net
from rhofast._validation import Flags, Floats, Indices

_LIMITS = (0, 1.0, 1.0, 0.5)  # no scale to fit


class Candidate(NamedTuple):
    """`theta` is the working coefficients, 1, and the share of outliers."""

    theta: Floats
    dispersion: float
    link: int
    value: float = -inf


class Outcome(NamedTuple):
    winner: Candidate
    upsilon: float
    net: list[Candidate]
    terms: Floats  # each row's log density, share, score and curvature
    runaway: Floats | None = None  # the direction in which the likelihood never stops rising
    overlap: Indices | None = None  # the few rows without which it would not


class Model:
    def __init__(
        self, design: Design, rows: "core.Rows", response: Response, offset: Floats
    ) -> None:
        self.design, self.rows, self.response, self.offset = design, rows, response, offset
        self.outlier_terms = response.log_outlier_density()
        self.weights: Floats | None = None
        self.loaded: tuple[float, tuple] | None = None
        self.trust = np.maximum(rows.remoteness() / (3.3 + 9 / rows.n_params), 1) ** -3
        self.remote = self.trust < 0.03
        rows.set_window(1e300, 1e300, 1e300, 1.0, [1.0] * 4)

    def load(self, dispersion: float, response: Response | None = None) -> tuple:
        """Give the rows a law, relative to the outlier density, and return its kernel."""
        if response is None and self.loaded is not None and self.loaded[0] == dispersion:
            return self.loaded[1]
        kernel, origin, outcomes = (response or self.response).terms(dispersion)
        outcomes[2] -= self.outlier_terms
        self.rows.outcomes = outcomes if self.weights is None else outcomes * self.weights
        self.rows.data[-1] = origin - self.offset
        self.loaded = (dispersion, kernel) if response is None else None
        return kernel

    def weigh(self, weights: Floats | None) -> None:
        self.weights, self.loaded = weights, None

    def climb(
        self, start: Candidate, tolerance: float, response: Response | None = None
    ) -> Candidate:
        kernel, theta = self.load(start.dispersion, response), start.theta.copy()
        value, _ = self.rows.climb(kernel, start.link, theta, _LIMITS, tolerance)
        return start._replace(theta=theta, value=value)

    def terms(self, fit: Candidate) -> Floats:
        out = np.empty((4, self.rows.n_rows))
        self.rows.terms(self.load(fit.dispersion), fit.link, fit.theta, 0, out)
        if self.weights is not None:
            out[1] *= self.weights
        return out

    def mean(self, theta: Floats) -> Floats:
        eta = np.empty(self.rows.n_rows)
        self.rows.residuals(-theta, 0.0, 0, eta)
        return self.response.trials * self.response.rate(eta + self.offset) + 1e-300

    def redispersed(self, fit: Candidate, n_rounds: int, tolerance: float) -> Candidate:
        """Estimate the dispersion and climb, in turn."""
        response = self.response
        for _ in range(n_rounds if response.can_disperse else 0):
            old, mean = fit.dispersion, self.mean(fit.theta)
            new = response.estimate_dispersion(mean, self.terms(fit)[1], old, self.rows.n_params)
            if abs(new - old) <= tolerance * old:
                break
            fit = self.climb(fit._replace(dispersion=new), tolerance)
        return fit

    def _starts(self) -> list[Floats]:
        """Return a tamed fit that discounts leverage and, if y is varied enough, an S-estimate."""
        rows, response = self.rows, self.response
        theta = np.zeros(rows.n_params + 2)
        theta[-2:] = 1.0, 0.05
        links = response.anchors - self.offset
        theta[0] = np.median(links[:: 1 + len(links) // 500]) * rows.n_implicit
        self.weigh(self.trust)
        first = Candidate(theta, float(response.always_dispersed), core.PLAIN)
        starts = [self.climb(first, 0.3, response.tamed()).theta]
        self.weigh(None)
        informative = (response.y > 1) & (response.trials != response.y)
        if response.always_dispersed or np.count_nonzero(informative) > 0.7 * rows.n_rows:
            rows.data[-1] = links - theta[0]
            theta[:-2] += s_estimate(rows, self.design).coefficients
            starts.append(theta)
        return starts

    def pilot(self) -> Candidate:
        response, found = self.response, list[Candidate]()
        for theta in self._starts():
            dispersion = 0.0
            if response.can_disperse:
                # The nearer three quarters of the rows show about a third of the variance.
                mean = self.mean(theta)
                sizes = np.abs(response.y - mean) / np.sqrt(response.variance(mean, 0.1))
                near = sizes < 2.5 * np.partition(sizes, len(mean) * 3 // 4)[len(mean) * 3 // 4]
                dispersion = response.estimate_dispersion(mean, near + 1e-300, 0.1, len(theta) - 2)
            fit = self.climb(Candidate(theta, dispersion, core.MIXTURE), 0.1)
            if not found or np.abs(fit.theta - found[0].theta)[:-2].max() > 0.1:
                found.append(self.redispersed(fit, 6, 0.1))
        return max(found, key=lambda fit: fit.value)

    def chances(self, fit: Candidate) -> tuple[Indices, Floats]:
        """Return the rows that may be outliers, and their two-sided p-values."""
        response, mean = self.response, self.mean(fit.theta)
        with np.errstate(over="ignore"):
            far = (response.y - mean) ** 2 > 4 * response.variance(mean, fit.dispersion)
        index = np.flatnonzero(
            far | (response.y < 0.2 * mean) if response.always_dispersed else far
        )
        return index, 2 * np.minimum(*response.tails(index, mean[index], fit.dispersion))

    def reachable(self, fit: Candidate) -> Flags:
        """Return the rows to keep. One of high leverage needs to be more than just possible."""
        index, chances = self.chances(fit)
        kept = np.ones(self.rows.n_rows, bool)
        limits = np.where(self.remote[index], tuning.REMOTE_CHANCE, tuning.GROSS_CHANCE / len(kept))
        kept[index[chances < limits]] = False
        return kept

    def runaway(self, fit: Candidate) -> tuple[Candidate, Floats | None]:
        """Converge a fit. If it goes on for ever instead, return its direction too."""
        further = self.climb(fit, 1e-8)
        change = (further.theta - fit.theta)[:-2]
        return further, change if np.abs(change).max() > 2 else None

    def contest(self, pilot: Candidate) -> tuple[Candidate, float, list[Candidate]]:
        response, tolerance = self.response, tuning.TOLERANCE
        price = tuning.MIXTURE_COST[not response.can_disperse]
        plain = self.climb(pilot._replace(link=core.PLAIN), tolerance)
        net = [self.redispersed(plain, 8, tolerance)]
        if net[0].dispersion and not response.always_dispersed:
            net.append(self.climb(net[0]._replace(dispersion=0.0), tolerance))
        for dispersion in {pilot.dispersion, pilot.dispersion * response.always_dispersed}:
            mixed = self.climb(pilot._replace(dispersion=dispersion), tolerance)
            if mixed.value - log(mixed.theta[-1]) / 2 > net[0].value + price - 2:
                net.append(self.redispersed(mixed, 8 * bool(dispersion), tolerance))
        if len(net) == 1:
            return net[0], 0.0, net
        costs = [
            tuning.DISPERSION_COST * bool(one.dispersion) + price * (one.link == core.MIXTURE)
            for one in net
        ]
        statistic = Net(np.array([self.terms(one)[0] for one in net])).matrix()
        upsilon = criterion(statistic, np.array(costs) / 4)
        return net[upsilon.argmin()], float(upsilon.min()), net

    def estimate(self) -> Outcome:
        pilot = self.pilot()
        overlap = None
        _, shares, _, curvatures = self.terms(pilot)
        doubtful = (shares < 0.5) & ~self.remote
        if (
            not self.response.can_disperse
            and doubtful.any()
            and (np.maximum(curvatures, 0).sum() < self.rows.n_params)
        ):
            # Calling a few rows outliers all but separates the rest, which no evidence can justify.
            overlap = np.flatnonzero(doubtful)
            self.weigh(((shares > 0.5) | doubtful).astype(float))
            start = np.append(np.zeros(self.rows.n_params), [1.0, 0.05])
            winner = self.climb(Candidate(start, 0.0, core.PLAIN), tuning.TOLERANCE)
            upsilon, net = 0.0, [winner]
        else:
            kept = self.reachable(pilot)
            for _ in range(3):
                self.weigh(None if kept.all() else kept.astype(float))
                winner, upsilon, net = self.contest(pilot)
                old, kept = kept, kept if kept.all() else kept | self.reachable(winner)
                if (old == kept).all():
                    break
        final, direction = self.runaway(winner)
        if direction is not None:
            final, overlap = self._held_back(winner), None
        return Outcome(final, upsilon, net, self.terms(final), direction, overlap)

    def _held_back(self, fit: Candidate) -> Candidate:
        """Refit with half an extra observation for each coefficient, spread over the rows."""
        response, extra = self.response, 0.5 * self.rows.n_params / self.rows.n_rows
        binomial = response.names[0] == "binomial"
        self.response = type(response)(response.y + extra, response.trials + 2 * extra * binomial)
        self.loaded = None
        start = np.append(np.zeros(self.rows.n_params), [1.0, 0.05])
        held = self.climb(fit._replace(theta=start, link=core.PLAIN), 1e-8)
        self.response = response  # the rows keep the law that was loaded, for inference
        return held
