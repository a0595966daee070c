"""The Goldenshluger-Lepski rule, over any family of linear smoothers.

With D = S_ν(Y - S_θ Y) in units of the noise, it minimises over θ

    weight * max_ν (‖D‖ - threshold(θ, ν)) + penalty(θ).

Norms are means over the cells. `deviation` is the noise that a smoother lets through at a cell,
and `freedom` is (tr S²)² / tr S⁴, the number of independent values in its output.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import exp, inf, lgamma, log, pi
from typing import Protocol

import numpy as np

from rhofast._data.validation import Flags, Floats, Indices

# Calibrated with `bench/smoothing.py risk --seed 0`. Each pair is for p = 2 and for p = ∞.
MARGIN = (1.15, 1.4)  # of a threshold over the noise's typical norm
PENALTY = (0.58, 0.38)  # of the penalty over the same
SHARPEST_NORM = 6.0  # in which a penalty takes a deviation that varies over cells
# A κ simulated for δ itself is too small half the time. For this share of δ it is the fourth
# largest of 16 / δ draws, which is too small with a chance near P(Poisson(16) < 4) = 0.01%.
SIMULATED_SHARE = 0.25

Norm = Callable[[Floats, float], float]


def _typical_norm(p: float, freedom: Floats | float) -> Floats:
    """Return the usual p-norm of a field of unit variance."""
    peak = np.sqrt(2 * np.log(2 + 6 * freedom))
    if p > 1e6:
        return np.asarray(peak)
    moment = exp((p / 2 * log(2) + lgamma((p + 1) / 2) - log(pi) / 2) / p)
    return np.asarray(np.minimum(moment, peak))


@dataclass(frozen=True)
class Rule:
    """The calibrated rule or, given κ, equations (19)-(21) as printed."""

    p: float
    kappa: float | None = None
    weight: float = 1.0  # 1 / M(K) in the paper
    least_deviation: float = 0.0  # the paper's floor of 1, in these units

    def threshold(self, deviation: Floats, freedom: Floats | float) -> Floats:
        """Return what noise alone may add to ‖D‖, given D's deviation and ν's freedom."""
        if self.kappa is not None:
            return self.kappa * np.maximum(deviation, self.least_deviation)
        margin = MARGIN[1] + (MARGIN[0] - MARGIN[1]) * min(1.0, 2 / self.p)
        return (margin * _typical_norm(self.p, freedom) + np.sqrt(2 / freedom)) * deviation

    def penalty(self, deviation: Floats, freedom: Floats | float) -> Floats:
        if self.kappa is not None:
            return self.kappa * deviation
        share = PENALTY[1] + (PENALTY[0] - PENALTY[1]) * 2 / self.p
        return share * _typical_norm(self.p, freedom) * deviation

    def excess(self, field: Floats, deviations: Floats, factor: float, norm: Norm) -> float:
        """Return ‖D‖ less its threshold, which is `factor` times a rival's `deviations`."""
        if self.p < inf:
            return norm(field, self.p) - factor * norm(deviations, self.p)
        # Corners are several times noisier than the middle, so the threshold varies over cells.
        return float(norm(np.maximum(np.abs(field) - factor * deviations, 0), inf))

    def deviation(self, deviations: Floats, norm: Norm) -> float:
        """Sum up a smoother's deviations. The few noisiest cells seldom hold the largest error."""
        return norm(deviations, min(self.p, SHARPEST_NORM))

    @property
    def least_bias(self) -> float:
        """A bias cannot be negative, though the paper lets its estimate be."""
        return 0.0 if self.kappa is None else -inf


class SmootherFamily(Protocol):
    """What the search needs. An excess is ‖D‖ less its threshold."""

    penalties: Floats  # infinite for a smoother that serves only as a rival

    def excesses(self, own: int, rivals: Indices, floor: float) -> Floats:
        """Return the excess against each rival; one under `floor` may be an upper bound."""

    def lower_bounds(self, own: int, rival: int, others: Indices) -> Floats | None:
        """Return bounds on the others' excess against a rival that has just hurt `own`."""


def minimise(rule: Rule, family: SmootherFamily) -> tuple[int, float]:
    """Return the minimiser and its criterion.

    The search is best-first and exact. The smoother with the least lower bound meets a few more
    rivals, those that hurt others last coming first, and wins when it has met them all.
    """
    penalties, count = family.penalties, len(family.penalties)
    # A finite start, so that an infinite penalty stays infinite.
    bias = np.full(count, max(rule.least_bias, -1e300))
    waiting: dict[int, Flags] = {}
    # Untried rivals come in golden-ratio order, which spreads them from smooth to rough.
    priority = np.argsort(np.argsort(penalties)) * 0.618034 % 1
    while True:
        bounds = rule.weight * bias + penalties
        own = int(bounds.argmin())
        unmet = waiting.setdefault(own, np.ones(count, bool))
        rivals = unmet.nonzero()[0]
        if not len(rivals):
            return own, float(bounds[own])
        batch = min(1 + (count - len(rivals)) // 2, 32)
        rivals = rivals[np.argsort(-priority[rivals])[:batch]]
        unmet[rivals] = False
        excesses = family.excesses(own, rivals, bias[own])
        rival, excess = int(rivals[excesses.argmax()]), excesses.max()
        if excess > bias[own]:
            bias[own], priority[rival] = excess, priority.max() + 1
            bounds[own] = inf
            others = (bounds < rule.weight * excess + penalties[own]).nonzero()[0]
            lower = family.lower_bounds(own, rival, others) if len(others) else None
            if lower is not None:
                bias[others] = np.maximum(bias[others], lower)
