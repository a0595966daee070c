"""The likelihood of a generalised linear model, on the passes of `regress`."""

from math import inf
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import model_tuning as tuning
from rhofast._engine.residuals import BLOCK_ROWS
from rhofast._engine.responses import Response, probes, rough_quantile
from rhofast._threads import spans

_LIMITS = (0, 1.0, 1.0, 0.5)  # no scale to fit


class Candidate(NamedTuple):
    """`theta` is the working coefficients, 1, and the share of outliers."""

    theta: Floats
    dispersion: float
    link: int
    value: float = -inf
    anchor: Floats | None = None  # the theta at which its dispersion was estimated

    @classmethod
    def start(cls, coefficients: Floats, dispersion: float, link: int) -> "Candidate":
        return cls(np.append(coefficients, [1.0, 0.05]), dispersion, link)

    def dispersed(self, dispersion: float) -> "Candidate":
        return self._replace(dispersion=dispersion, anchor=self.theta)

    @property
    def coefficients(self) -> Floats:
        return self.theta[:-2]


class Likelihood:
    """A design and its response. Rows count by `weights`, and densities are over the outliers'."""

    def __init__(self, rows: "core.Rows", response: Response, offset: Floats) -> None:
        self.rows, self.response, self.offset = rows, response, offset
        self.blocks = spans(rows.n_rows, BLOCK_ROWS)
        self.outlier_terms, self.outcomes = np.empty(rows.n_rows), np.empty((3, rows.n_rows))
        for span in self.blocks:
            self.outlier_terms[span] = response.subset(span).log_outlier_density()
        self.weights: Floats | Flags | None = None
        self.loaded: tuple[Candidate, tuple] | None = None
        rows.set_window(1e300, 1e300, 1e300, 1.0, [1.0] * 4)

    def subset(self, index: Indices) -> "Likelihood":
        whole = self.rows
        rows = core.Rows(whole.n_params - whole.n_implicit, len(index), whole.n_implicit)
        rows.data[:] = whole.data[:, index]
        return Likelihood(rows, self.response.subset(index), self.offset[index])

    def sample(self, count: float) -> Indices | None:
        """Return about so many rows, and a tenth as many events, unless that is most of them."""
        n_rows = self.rows.n_rows
        if count < 0.4 * n_rows:
            count *= max(1, 0.1 * n_rows / max(self.response.n_events, 1))
        return core.spread_rows(int(count), n_rows) if count < 0.4 * n_rows else None

    def weigh(self, weights: Floats | Flags | None) -> None:
        everything = weights is not None and weights.dtype == bool and weights.all()
        self.weights, self.loaded = None if everything else weights, None

    def _load(self, fit: Candidate) -> tuple:
        """Give the rows a candidate's law, and return its kernel."""
        dispersion, last = fit.dispersion, self.loaded and self.loaded[0]
        anchor = fit.anchor if dispersion and not self.response.exact else None
        if not last or last.dispersion != dispersion or last.anchor is not anchor:
            mean = None if anchor is None else self.mean(fit._replace(theta=anchor))
            for span in self.blocks:
                kernel, origin, sizes, counts, levels = self.response.subset(span).terms(
                    dispersion, mean if mean is None else mean[span]
                )
                out = self.outcomes[:, span]
                out[0], out[1] = sizes, counts
                np.subtract(levels, self.outlier_terms[span], out=out[2])
                if self.weights is not None:
                    out *= self.weights[span]
                np.subtract(origin, self.offset[span], out=self.rows.response[span])
            self.rows.outcomes, self.loaded = self.outcomes, (fit._replace(anchor=anchor), kernel)
        assert self.loaded is not None
        return self.loaded[1]

    def flat(self, dispersion: float) -> Candidate:
        """Return a start with no slopes."""
        coefficients = np.zeros(self.rows.n_params)
        if self.rows.n_implicit:
            coefficients[0] = rough_quantile(probes(self.response.anchors) - probes(self.offset))
        return Candidate.start(coefficients, dispersion, core.PLAIN)

    def climb(
        self, start: Candidate, tolerance: float, information: Floats | None = None
    ) -> Candidate:
        kernel, theta = self._load(start), start.theta.copy()
        value, _ = self.rows.climb(
            kernel, start.link, theta, _LIMITS, tolerance, -inf, None, information
        )
        return start._replace(theta=theta, value=value)

    def terms(self, fit: Candidate, count: int = 4, span: slice | None = None) -> Floats:
        """Return the first few of each row's log density, share, score and curvature."""
        span = span or slice(0, self.rows.n_rows)
        out = np.empty((count, span.stop - span.start))
        self.rows.terms(self._load(fit), fit.link, fit.theta, span.start, out)
        if self.weights is not None:
            out[1:2] *= self.weights[span]
        return out

    def mean(self, fit: Candidate) -> Floats:
        result = np.empty(self.rows.n_rows)
        self.rows.residuals(-fit.theta, 0.0, 0, result)
        for span in self.blocks:
            result[span] = self.response.subset(span).mean(result[span] + self.offset[span])
        return result

    def doubtful(self, fit: Candidate) -> tuple[Flags, float]:
        """Return the rows in use that a mixture takes for outliers, and its total curvature."""
        flags, curvature = np.empty(self.rows.n_rows, bool), 0.0
        for span in self.blocks:
            _, shares, _, curvatures = self.terms(fit, 4, span)
            flags[span] = shares < (0.5 if self.weights is None else 0.5 * self.weights[span])
            curvature += np.maximum(curvatures, 0).sum()
        return flags, curvature

    def redispersed(self, fit: Candidate, n_rounds: int, tolerance: float) -> Candidate:
        """Estimate the dispersion and climb, in turn. A large sample fixes it well enough."""
        response, size = self.response, self.rows.n_params
        if not (n_rounds and response.can_disperse):
            return fit
        index = self.sample(tuning.DISPERSION_ROWS)
        if index is not None:
            part = self.subset(index)
            part.weigh(None if self.weights is None else self.weights[index])
            dispersion = part.redispersed(fit, n_rounds, tolerance).dispersion
            same = dispersion == fit.dispersion
            return fit if same else self.climb(fit.dispersed(dispersion), tolerance)
        for _ in range(n_rounds):
            old = fit.dispersion
            new = response.estimate_dispersion(self.mean(fit), self.terms(fit, 2)[1], old, size)
            if abs(new - old) <= tolerance * old:
                break
            fit = self.climb(fit.dispersed(new), tolerance)
        return fit

    def reachable(self, fit: Candidate, among: Flags | None = None) -> Flags:
        """Return the rows, of all or of some, that a fit's law can explain at all."""
        mean, result = self.mean(fit), np.zeros(self.rows.n_rows, bool)
        for span in self.blocks:
            rows = span if among is None else span.start + np.flatnonzero(among[span])
            result[rows] = ~self.response.subset(rows).gross(mean[rows], fit.dispersion, len(mean))
        return result
