"""The estimate of an absorbed factor, and the errors of the whole procedure."""

from typing import NamedTuple

import numpy as np

from rhofast._data.validation import TINY, Floats, Indices
from rhofast._engine import tuning
from rhofast._engine.absorbed.coding import Contrasts
from rhofast._engine.absorbed.covariance import LevelCovariance
from rhofast._engine.absorbed.levels import Levels
from rhofast._engine.absorbed.within import Point, Redundancy, Within
from rhofast._engine.inference import Inference, lengths


class Effects(NamedTuple):
    """What a fit adds to the engine's estimate, which is that of y net of these effects."""

    values: Floats  # in working units
    levels: Levels
    free: Indices
    redundancy: Redundancy
    noise: Floats | None = None  # each level's scale, if they differ
    runaway: Point | None = None  # the direction in which a likelihood never stops rising

    @classmethod
    def of(cls, values: Floats, within: Within) -> Effects:
        return cls(values, within.levels, within.free, within.redundancy)


class Doubt(NamedTuple):
    """How far a symmetric law's fit may be from the target's, when the errors are skewed."""

    weight: float
    gap: Point  # with a slope for every working column
    target: LevelCovariance


class Errors(NamedTuple):
    sizes: Floats
    freedom: Floats
    widened: bool


class LevelInference(NamedTuple):
    """A sandwich in some `unit`, and what widens it. The `refits` hold the effects fixed."""

    sandwich: LevelCovariance
    unit: float
    free: Indices
    shared: Indices
    refits: Inference
    doubt: Doubt | None = None

    def errors(self, contrasts: Contrasts) -> Errors:
        variances = self.sandwich.variances(contrasts)
        if self.doubt is not None:
            weight, gap, target = self.doubt
            excess = np.maximum(target.variances(contrasts) - variances, 0)
            gaps = contrasts.values(gap.slopes, gap.effects, self.shared)
            variances = variances + weight * (excess + gaps**2)
        weights = self.sandwich.slope_weights(contrasts) / (self.unit or 1.0)
        scatter, allowed = (
            lengths(weights @ root[self.free])
            for root in (self.refits.scatter, self.refits.allowed)
        )
        total = variances + np.maximum(scatter**2 - allowed**2, 0)
        share = np.maximum(variances, TINY) / np.maximum(total, TINY)
        freedom = 1 / (
            share**2 / self.sandwich.freedom(contrasts) + (1 - share) ** 2 / (tuning.N_REFITS / 2)
        )
        return Errors(self.unit * np.sqrt(total), freedom, bool((share < 1).any()))

    def correlations(self, contrasts: Contrasts) -> Floats:
        matrix = self.sandwich.matrix(contrasts)
        sizes = np.sqrt(np.maximum(matrix.diagonal(), TINY))
        return matrix / sizes / sizes[:, None]
