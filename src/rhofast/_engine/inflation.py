"""Counts with excess zeros: Lambert's (1992) mixture, by Newton's method on all its parameters.

There are two linear predictors on one design: the log of the counts' mean, and the log odds of an
excess zero. Overdispersed counts have a third, the log of the dispersion, which is constant. Here
the negative binomial's likelihood has to be used in full, or its zeros would be taken for excess.
"""

from math import exp, log
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import TINY, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.contest import contest
from rhofast._engine.design import design_block
from rhofast._engine.inference import at_least
from rhofast._engine.sandwich import group_sums, hc3_scores, leverage_corrected
from rhofast.families._laws import special

_MOST_STEPS = 100
_GAIN = 1e-4  # in log-likelihood, under which one more full step ends the climb
_LONGEST_STEP = 3.0  # in any working coefficient; the likelihood is far from quadratic
_PAIRS = ((0, 0), (0, 1), (1, 1), (0, 2), (1, 2), (2, 2))  # of predictors, in the compiled order


class MixtureTerms(NamedTuple):
    """The likelihood at a point. Derivatives are in the predictors, row by row."""

    value: float
    log_densities: Floats
    scores: list[Floats]
    curvatures: dict[tuple[int, int], Floats]
    shares: Floats  # the chance that a row comes from the counts, given its y
    mean: Floats  # of the counts


class Mixture(NamedTuple):
    """The rows that are not gross. `theta` lists the coefficients of each predictor in turn."""

    rows: core.Rows  # with y as the outcomes, the weights as counts, and minus the offset
    level: float  # a typical log rate
    padding: float  # of an observation on each row, which keeps every predictor finite

    @property
    def y(self) -> Floats:
        assert self.rows.outcomes is not None
        return self.rows.outcomes

    @property
    def weights(self) -> Floats:
        return np.ones(self.rows.n_rows) if self.rows.counts is None else self.rows.counts

    def _gammas(self, size: float) -> Floats:
        """Return log Γ(y + size) - log Γ(size), its derivative in size, and its second."""
        if self.y.max() < len(self.y):  # rows share their counts
            values, index = np.arange(self.y.max() + 1), self.y.astype(np.intp)
        else:
            values, index = np.unique(self.y, return_inverse=True)
        functions = (special().gammaln, special().digamma, lambda x: special().zeta(2, x))
        return np.array([one(values + size) - one(size) for one in functions]).take(index, axis=1)

    def terms(self, theta: Floats) -> MixtureTerms:
        dispersion = _dispersion(theta)
        gammas = self._gammas(1 / dispersion) if dispersion else None
        values, densities, shares, mean, *rest = core.inflated_terms(
            self.rows, theta, dispersion, gammas, self.level, self.padding
        )
        scores, curvatures = (
            rest[:2] + rest[5:6],
            dict(zip(_PAIRS, rest[2:5] + rest[6:], strict=False)),
        )
        return MixtureTerms(float(values.sum()), densities, scores, curvatures, shares, mean)

    def _along(self, values: Floats) -> Floats:
        """Return the sum of the design's rows, each times its value."""
        return np.concatenate([[values.sum()] * self.rows.n_implicit, self.rows.data @ values])

    def gradient(self, at: MixtureTerms) -> Floats:
        return np.hstack([*map(self._along, at.scores[:2]), *map(np.sum, at.scores[2:])])

    def curvature(self, at: MixtureTerms) -> Floats:
        size = self.rows.n_params
        matrix = np.empty((2 * size + len(at.scores) - 2,) * 2)
        places = (slice(size), slice(size, 2 * size), 2 * size)
        for (a, b), one in at.curvatures.items():
            if b < 2:
                block = core.weighted_gram(self.rows, one)
            elif a < 2:
                block = self._along(one)
            else:
                block = np.asarray(one.sum())
            matrix[places[a], places[b]] = matrix[places[b], places[a]] = block
        return matrix

    def _bread(self, at: MixtureTerms) -> Floats:
        """Return the inverse of the curvature, with any negative eigenvalue made positive."""
        matrix = self.curvature(at)
        sizes = np.sqrt(np.abs(matrix.diagonal()) + TINY)
        values, vectors = np.linalg.eigh(matrix / sizes / sizes[:, None])
        vectors /= sizes[:, None]
        return vectors / (np.abs(values) + 1e-13) @ vectors.T

    def climb(self, theta: Floats) -> tuple[Floats, MixtureTerms]:
        at = self.terms(theta)
        for _ in range(_MOST_STEPS):
            gradient = self.gradient(at)
            step = self._bread(at) @ gradient
            gain = step @ gradient / 2
            step /= max(1.0, np.abs(step).max() / _LONGEST_STEP)
            while not (trial := self.terms(theta + step)).value >= at.value:
                step /= 4
                if not step @ gradient > _GAIN**2:
                    return theta, at
            theta, at = theta + step, trial
            if gain < _GAIN:
                break
        return theta, at

    def covariance(self, theta: Floats, groups: Indices | None) -> Floats:
        """Return the sandwich, with each predictor's scores corrected for leverage as in HC3."""
        at, columns = self.terms(theta), design_block(self.rows, slice(None))
        blocks = [columns, columns, np.ones((1, len(self.y)))][: len(at.scores)]
        bread, parts, start = self._bread(at), [], 0
        for a, block in enumerate(blocks):
            span = slice(start, start := start + len(block))
            hats = (bread[span, span] @ block * block).sum(axis=0) * at.curvatures[a, a]
            parts.append(block * hc3_scores(at.scores[a], hats))
        influence = bread @ np.vstack(parts)
        if groups is not None:
            count = int(groups.max()) + 1

            def pull(moves: Floats) -> Floats:
                """Return each group's curvature times its own move."""
                each = np.split(moves[:, groups], np.cumsum([len(one) for one in blocks])[:-1])
                changes = [(a * b).sum(axis=0) for a, b in zip(blocks, each, strict=True)]
                pulls = [
                    block
                    * sum(
                        at.curvatures[min(a, b), max(a, b)] * one for b, one in enumerate(changes)
                    )
                    for a, block in enumerate(blocks)
                ]
                return group_sums(np.vstack(pulls), groups, count)

            influence = leverage_corrected(group_sums(influence, groups, count), bread, pull)
        # With few events the sandwich can be tiny by chance, so the model's variance is a floor.
        return at_least(influence @ influence.T, bread)


def _dispersion(theta: Floats) -> float:
    return exp(np.clip(theta[-1], -15, 7)) if len(theta) % 2 else 0.0


class Inflation(NamedTuple):
    mixture: Mixture
    theta: Floats
    upsilon: float
    net: tuple[float, ...]  # the dispersions that competed

    @property
    def counts(self) -> Floats:
        return self.theta[: self.mixture.rows.n_params]

    @property
    def odds(self) -> Floats:
        return self.theta[len(self.counts) : 2 * len(self.counts)]

    @property
    def dispersion(self) -> float:
        return _dispersion(self.theta)


def fit_inflated(mixture: Mixture, start: Floats) -> tuple[Inflation, MixtureTerms]:
    """Fit the Poisson mixture from a start, and let it meet the overdispersed."""
    theta, plain = mixture.climb(start)
    weights = mixture.weights * plain.shares
    excess = weights @ ((mixture.y - plain.mean) ** 2 - mixture.y)
    # A score under one standard error cannot pay the dispersion's penalty.
    if not excess > np.sqrt(2 * weights**2 @ plain.mean**2):
        return Inflation(mixture, theta, 0.0, (0.0,)), plain
    wider, dispersed = mixture.climb(np.append(theta, log(excess / (weights @ plain.mean**2))))
    densities = np.array([plain.log_densities, dispersed.log_densities])
    penalties = np.array([0.0, tuning.DISPERSION_PENALTY])
    upsilons = contest(
        lambda span: np.ascontiguousarray(densities[:, span]), penalties, len(mixture.y)
    )
    best, at = (theta, plain) if upsilons[0] <= upsilons[1] else (wider, dispersed)
    return Inflation(mixture, best, float(upsilons.min()), (0.0, _dispersion(wider))), at
