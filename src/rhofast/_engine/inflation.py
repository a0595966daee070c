"""Counts with excess zeros: Lambert's (1992) mixture, by Newton's method on all its parameters.

There are two linear predictors on one design: the log of the counts' mean, and the log odds of an
excess zero. Overdispersed counts have a third, the log of the dispersion, which is constant. Here
the negative binomial's likelihood has to be used in full, or its zeros would be taken for excess.
"""

from itertools import combinations_with_replacement
from math import exp, log
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import TINY, Floats, Indices
from rhofast._engine import tuning
from rhofast._engine.contest import contest
from rhofast._engine.design import symmetric_inverse
from rhofast._engine.inference import at_least
from rhofast.families._laws import special
from rhofast.families._links import LOGIT

_MOST_STEPS = 100
_GAIN = 1e-4  # in log-likelihood, under which one more full step ends the climb
_LONGEST_STEP = 3.0  # in any working coefficient; the likelihood is far from quadratic


class Terms(NamedTuple):
    """The likelihood at a point. Derivatives are in the predictors, row by row."""

    value: float
    log_densities: Floats
    scores: list[Floats]
    curvatures: dict[tuple[int, int], Floats]
    shares: Floats  # the chance that a row comes from the counts, given its y
    mean: Floats  # of the counts


class Mixture(NamedTuple):
    """The rows that are not gross. `theta` lists the coefficients of each predictor in turn."""

    columns: Floats
    y: Floats
    offsets: Floats
    weights: Floats
    level: float  # a typical log rate
    padding: float  # of an observation on each row, which keeps every predictor finite

    def _blocks(self, theta: Floats) -> list[Floats]:
        constant = [np.ones((1, len(self.y)))] * (len(theta) % 2)
        return [self.columns, self.columns, *constant]

    def _counts(
        self, eta: Floats, mean: Floats, dispersion: float
    ) -> tuple[Floats, dict[int, Floats], dict[tuple[int, int], Floats]]:
        """Return the counts' own log density, less log y!, with its scores and curvatures."""
        y = self.y
        if not dispersion:
            return y * eta - mean, {0: y - mean}, {(0, 0): mean}
        size, (values, index) = 1 / dispersion, np.unique(y, return_inverse=True)
        functions = (special().gammaln, special().digamma, lambda x: special().zeta(2, x))
        level, first, second = ((one(values + size) - one(size))[index] for one in functions)
        logs, damping = np.log1p(dispersion * mean), 1 / (1 + dispersion * mean)
        score, spare = (y - mean) * damping, size * (logs - first)
        cross = score * (1 - damping)
        curvatures = {
            (0, 0): mean * (1 + dispersion * y) * damping**2,
            (0, 2): cross,
            (2, 2): spare - size**2 * second - mean * damping + cross,
        }
        density = level + y * (eta - log(size)) - (y + size) * logs
        return density, {0: score, 2: spare + score}, curvatures

    def terms(self, theta: Floats) -> Terms:
        size, weights, zero = len(self.columns), self.weights, np.flatnonzero(self.y == 0)
        rates, odds = (theta[: 2 * size].reshape(2, size) @ self.columns).clip(-100, 100)
        eta = (rates + self.offsets).clip(-100, 100)
        mean, dispersion = np.exp(eta), _dispersion(theta)
        densities, own, bends = self._counts(eta, mean, dispersion)
        growth, shares = np.exp(odds), np.ones(len(eta))
        either = growth[zero] + np.exp(densities[zero])
        shares[zero], densities[zero] = 1 - growth[zero] / either, np.log(either)
        normaliser, chance = np.log(1 + growth), growth / (1 + growth)
        densities -= normaliser
        counted = weights * shares
        scores = [counted * own[0], weights * (1 - shares - chance)]
        scores += [counted * own[2]] if dispersion else []
        curvatures = {pair: counted * one for pair, one in bends.items()}
        curvatures[1, 1] = (weights + 2 * self.padding) * chance * (1 - chance)
        # Not knowing where a zero came from takes information away.
        doubt, pulls = (counted * (1 - shares))[zero], {a: one[zero] for a, one in own.items()}
        pulls[1] = -np.ones(len(zero))
        for a, b in combinations_with_replacement(range(len(scores)), 2):
            curvatures.setdefault((a, b), np.zeros(len(eta)))[zero] -= doubt * pulls[a] * pulls[b]
        # The padding is a fraction of a success and of a failure, in both linear predictors.
        high = LOGIT.inverse(rates - self.level)
        scores[0] += self.padding * (1 - 2 * high)
        scores[1] += self.padding * (1 - 2 * chance)
        curvatures[0, 0] += 2 * self.padding * high * (1 - high)
        padded = (odds - 2 * normaliser + np.log(high * (1 - high))).sum()
        value = float(weights @ densities + self.padding * padded)
        return Terms(value, densities, scores, curvatures, shares, mean)

    def _bread(self, blocks: list[Floats], at: Terms) -> Floats:
        """Return the inverse of the curvature, with any negative eigenvalue made positive."""
        grams = {(a, b): blocks[a] * one @ blocks[b].T for (a, b), one in at.curvatures.items()}
        order = range(len(blocks))
        matrix = np.block(
            [[grams[a, b] if a <= b else grams[b, a].T for b in order] for a in order]
        )
        sizes = np.sqrt(np.abs(matrix.diagonal()) + TINY)
        values, vectors = np.linalg.eigh(matrix / sizes / sizes[:, None])
        vectors *= sizes[:, None]
        return symmetric_inverse(vectors * np.abs(values) @ vectors.T)

    def climb(self, theta: Floats) -> tuple[Floats, Terms]:
        blocks, at = self._blocks(theta), self.terms(theta)
        for _ in range(_MOST_STEPS):
            gradient = np.concatenate([a @ b for a, b in zip(blocks, at.scores, strict=True)])
            step = self._bread(blocks, at) @ gradient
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
        blocks, at = self._blocks(theta), self.terms(theta)
        bread, parts, start = self._bread(blocks, at), [], 0
        for a, block in enumerate(blocks):
            span = slice(start, start := start + len(block))
            hats = (bread[span, span] @ block * block).sum(axis=0) * at.curvatures[a, a]
            parts.append(block * (at.scores[a] / (1 - hats.clip(0, 0.75))))
        influence = bread @ np.vstack(parts)
        if groups is not None:
            count = max(len(np.unique(groups)), 2)
            influence = np.array([np.bincount(groups, one) for one in influence])
            influence *= count / (count - 1)
        # Few events can give tiny scores by chance, and the law itself then says more.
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
        return self.theta[: len(self.mixture.columns)]

    @property
    def odds(self) -> Floats:
        return self.theta[len(self.counts) : 2 * len(self.counts)]

    @property
    def dispersion(self) -> float:
        return _dispersion(self.theta)


def fit_inflated(mixture: Mixture, start: Floats) -> Inflation:
    """Fit the Poisson mixture from a start, and let it meet the overdispersed."""
    theta, plain = mixture.climb(start)
    weights = mixture.weights * plain.shares
    excess = weights @ ((mixture.y - plain.mean) ** 2 - mixture.y)
    # A score under one standard error cannot pay the dispersion's penalty.
    if not excess > np.sqrt(2 * weights**2 @ plain.mean**2):
        return Inflation(mixture, theta, 0.0, (0.0,))
    wider, dispersed = mixture.climb(np.append(theta, log(excess / (weights @ plain.mean**2))))
    densities = np.array([plain.log_densities, dispersed.log_densities])
    penalties = np.array([0.0, tuning.DISPERSION_PENALTY])
    upsilons = contest(
        lambda span: np.ascontiguousarray(densities[:, span]), penalties, len(mixture.y)
    )
    best = theta if upsilons[0] <= upsilons[1] else wider
    return Inflation(mixture, best, float(upsilons.min()), (0.0, _dispersion(wider)))
