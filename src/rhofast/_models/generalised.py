"""Fit a generalised linear model with the passes of `regress`.

A mixture with a broad outlier density finds the bulk of the rows of ordinary leverage, and the rows
that its law puts out of all reach are set aside. On the rest the plain and the overdispersed law,
each with and without outliers, compete by Υ, so clean data end at their maximum likelihood.
"""

from math import inf, log
from typing import NamedTuple

import numpy as np

from rhofast._dispatch import core
from rhofast._models import leverage, tuning
from rhofast._models.responses import Response
from rhofast._regression.design import Design
from rhofast._regression.pilot import median_fit, s_estimate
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

    @classmethod
    def start(cls, coefficients: Floats, dispersion: float, link: int) -> "Candidate":
        return cls(np.append(coefficients, [1.0, 0.05]), dispersion, link)

    @property
    def coefficients(self) -> Floats:
        return self.theta[:-2]


class Outcome(NamedTuple):
    winner: Candidate
    upsilon: float
    net: list[Candidate]
    terms: Floats  # each row's log density, share, score and curvature
    aside: Flags  # the rows that were left out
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
        self.trust = leverage.trust(rows.remoteness(), rows.n_params)
        extreme = np.zeros(rows.n_rows, bool)
        for column in rows.data[:-1]:
            sizes = np.abs(column)  # in a MAD from few rows, which is too rough for a threshold
            probes = np.sort(sizes[:: 1 + len(sizes) // 300])
            extreme |= sizes > tuning.REMOTE_VALUE * (probes[len(probes) // 2] or 1.0)
        self.remote = extreme | (self.trust < tuning.REMOTE_TRUST)
        self.remote &= np.count_nonzero(self.remote) < min(
            0.4 * rows.n_rows, rows.n_rows - 5 * rows.n_params
        )
        rows.set_window(1e300, 1e300, 1e300, 1.0, [1.0] * 4)

    def load(self, dispersion: float, response: Response | None = None) -> tuple:
        """Give the rows a law, relative to the outlier density, and return its kernel."""
        if response is None and self.loaded is not None and self.loaded[0] == dispersion:
            return self.loaded[1]
        kernel, origin, outcomes = (response or self.response).terms(dispersion)
        outcomes[2] -= self.outlier_terms
        self.rows.outcomes = outcomes if self.weights is None else outcomes * self.weights
        self.rows.response[:] = origin - self.offset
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
        """Return a tamed fit, and robust linear fits on the scale of the link."""
        rows, response, design = self.rows, self.response, self.design
        links, level = response.anchors - self.offset, np.zeros(rows.n_params)
        level[0] = np.median(links[:: 1 + len(links) // 500]) * rows.n_implicit
        self.weigh(self.trust * ~self.remote)
        first = Candidate.start(level, float(response.always_dispersed), core.PLAIN)
        starts = [self.climb(first, 0.3, response.tamed()).coefficients]
        rows.response[:], self.loaded = links - level[0], None
        varied = np.mean((response.y > 1) & (response.trials != response.y)) > 0.7
        if varied or response.always_dispersed:
            starts.append(level + s_estimate(rows, design).coefficients)
        if response.can_disperse and (len(starts) == 1 or len(design.sparse)):
            starts.append(level + median_fit(rows))
        return starts

    def pilot(self) -> Candidate:
        response, found = self.response, list[Candidate]()
        starts = self._starts()
        self.weigh((~self.remote).astype(float) if self.remote.any() else None)
        for coefficients in starts:
            fit = Candidate.start(coefficients, 0.0, core.MIXTURE)
            if response.can_disperse:
                mean = self.mean(fit.theta)
                sizes, rank = response.misfits(mean), len(mean) * 3 // 5
                near = (sizes < 3.5 * np.partition(sizes, rank)[rank]) + 1e-300
                first = response.estimate_dispersion(mean, near, 0.1, len(coefficients))
                fit = fit._replace(dispersion=first)
            fit = self.climb(fit, 0.1)
            if not found or np.abs(fit.coefficients - found[0].coefficients).max() > 0.1:
                found.append(self.redispersed(fit, 6, 0.1))
        if len(found) > 1:
            closeness = list(map(self._closeness, found))
            bar = max(closeness) - 5 - 0.05 * self.rows.n_rows
            found = [one for one, value in zip(found, closeness, strict=True) if not value < bar]
        return max(found, key=lambda fit: fit.value)

    def _closeness(self, fit: Candidate) -> float:
        """Sum the log densities of the likelier rows. A cluster can buy the whole likelihood."""
        terms = (self.terms(fit._replace(link=core.PLAIN))[0] + self.outlier_terms)[~self.remote]
        return float(np.sort(terms)[2 * len(terms) // 5 :].sum())

    def chances(self, fit: Candidate) -> tuple[Indices, Floats]:
        """Return the rows that may be outliers, and their two-sided p-values."""
        response, mean = self.response, self.mean(fit.theta)
        far = (response.y - mean) ** 2 > 4 * response.variance(mean, fit.dispersion)
        index = np.flatnonzero(far | (response.y < 0.2 * mean * response.always_dispersed))
        return index, 2 * np.minimum(*response.tails(index, mean[index], fit.dispersion))

    def reachable(self, fit: Candidate) -> Flags:
        """Return the rows to keep. A remote one needs to be more than just possible."""
        index, chances = self.chances(fit)
        kept = np.ones(self.rows.n_rows, bool)
        limits = np.where(self.remote[index], tuning.REMOTE_CHANCE, tuning.GROSS_CHANCE / len(kept))
        kept[index[chances < limits]] = False
        return kept

    def runaway(self, fit: Candidate) -> tuple[Candidate, Floats | None]:
        """Converge a fit. If it goes on for ever instead, return its direction too."""
        further = self.climb(fit, 1e-8)
        change = further.coefficients - fit.coefficients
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

    def _plain(self, kept: Flags, start: Candidate | None = None) -> Candidate:
        self.weigh(None if kept.all() else kept.astype(float))
        start = start or Candidate.start(np.zeros(self.rows.n_params), 0.0, core.PLAIN)
        return self.climb(start._replace(link=core.PLAIN), tuning.TOLERANCE)

    def _admitted(self, pilot: Candidate, kept: Flags, suspects: Flags) -> Flags:
        """Drop the suspects if together they pull the fit further than the other rows allow.

        A cluster of them can win the likelihood though each alone is merely unusual.
        """
        central, size = kept & ~suspects, self.rows.n_params
        if not (kept & suspects).any():
            return kept
        own = self._plain(central, pilot)
        mean = self.mean(own.theta)
        squares = (self.response.y - mean) ** 2
        variance = self.response.variance(mean, own.dispersion)
        trials = [kept, central | (kept & (squares < 0.3 * variance))]
        # If most suspects are unlikely, the few that pass are only the same cluster's luckiest.
        spoiled = np.count_nonzero(suspects & (squares > 2 * variance)) > max(suspects.sum() / 2, 2)
        for trial in trials[int(spoiled) :]:
            moved = self._plain(trial, own)
            self.weigh(central.astype(float))
            if 2 * (own.value - self.terms(moved)[0].sum()) < size + 4 * size**0.5 + 6:
                return trial
        return central

    def estimate(self) -> Outcome:
        pilot, overlap, size = self.pilot(), None, self.rows.n_params
        _, shares, _, curvatures = self.terms(pilot)
        doubtful = np.flatnonzero((shares < 0.5) & ~self.remote)
        if not self.response.can_disperse and len(doubtful) and curvatures.clip(0).sum() < size:
            # Calling some rows outliers all but separates the rest, which no evidence can justify.
            pilot = self._plain(~self.remote)
            overlap = doubtful if len(doubtful) <= min(size + 1, 0.08 * len(shares)) else None
            kept = self._admitted(pilot, self.reachable(pilot) | ~self.remote, self.remote)
            winner = self._plain(kept, pilot)
            upsilon, net = 0.0, [winner]
        else:
            near = self.reachable(pilot)
            kept = self._admitted(pilot, near, self.remote)
            for turn in range(3):
                self.weigh(None if kept.all() else kept.astype(float))
                winner, upsilon, net = self.contest(pilot)
                barred = near | self.remote
                if (
                    turn == 2
                    or barred.all()
                    or not (found := self.reachable(winner) & ~barred).any()
                ):
                    break
                near, kept = near | found, self._admitted(winner, kept | found, found)
        final, direction = self.runaway(winner)
        terms = self.terms(final)
        if direction is not None:
            final, terms, overlap = *self._held_back(winner), None
        return Outcome(final, upsilon, net, terms, ~kept, direction, overlap)

    def _held_back(self, fit: Candidate) -> tuple[Candidate, Floats]:
        """Refit with half an extra observation for each coefficient, spread over the rows."""
        size = self.rows.n_params
        response = self.response.padded(0.5 * size / self.rows.n_rows)
        model = Model(self.design, self.rows, response, self.offset)
        model.weigh(self.weights)
        held = model.climb(Candidate.start(np.zeros(size), fit.dispersion, core.PLAIN), 1e-8)
        return held, model.terms(held)
