"""Gather the structures of an array, and let the oracle rule choose among their smoothers."""

from collections.abc import Collection
from functools import lru_cache
from math import inf, pi, sqrt
from typing import Any

import numpy as np

from rhofast._data.validation import Floats, Indices
from rhofast._dispatch import core
from rhofast._smoothers.arrays import aligned
from rhofast._smoothers.arrays.bases import Basis, CosineBasis, SplineBasis
from rhofast._smoothers.arrays.directions import DirectionSearch
from rhofast._smoothers.arrays.grid import Grid
from rhofast._smoothers.rule import Rule, minimise
from rhofast._smoothers.shrinkage import CP_COST, Smoother, Structure
from rhofast._threads import in_background

NAMES = (
    "constant", "isotropic", "anisotropic", "single index", "additive", "projection pursuit",
    "multi-index", "mixed",
)  # fmt: skip
_FREE = {"single index", "projection pursuit", "multi-index", "mixed"}
_LADDER = (0.84, 1.0, 1.19, 1.41, 2.0)  # cutoffs on offer, over the one that Cp prefers
_LEAST_LENGTH = 6  # of every axis, for directions to be searched
_CLEAR_POWER = 8.0  # of a wave, which noise passes once in 3,000 times
_MANY_WAVES = 100  # with fewer, the angles say little and the search is quick
# Four ridges put at least this share of their squared slope in so many of the sectors of angle.
_RIDGE_SHARE, _RIDGE_SECTORS, _SECTORS = 0.7, 12, 60


def _on_axes(grid: Grid, basis: Basis, extents: Floats) -> list[aligned.Aligned]:
    """Return the structures on the axes, the isotropic one first."""
    pilot = None if grid.missing is None else np.zeros(grid.shape)
    for _ in range(0 if pilot is None else 4):
        rough = aligned.isotropic(aligned.Spectrum(grid, basis, pilot), extents)
        pilot = rough.smoother(rough.tuning.scaled(1.2)).fit()
    spectrum = aligned.Spectrum(grid, basis, pilot)
    isotropic = aligned.isotropic(spectrum, extents)
    found = [isotropic, *aligned.partitions(spectrum, float(isotropic.tuning.cutoffs.mean()))]
    if grid.missing is not None:
        for structure in found:
            residual = grid.residual(structure.smoother(structure.tuning).fit())
            cost = CP_COST * (structure.freedom + structure.searched)
            structure.risk = float(np.vdot(residual, residual)) + cost
    return found


def gather(
    grid: Grid, extents: Floats, allowed: Collection[str], workers: int = 1
) -> list[Structure]:
    """Return an unrestricted structure, then every allowed one that is worth a trial."""
    searched = bool(_FREE & set(allowed)) and grid.ndim > 1
    searched = searched and min(grid.shape[-grid.ndim :]) >= _LEAST_LENGTH
    with in_background(lambda: _in_all_directions(grid), workers if searched else 1) as detailed:
        basis = SplineBasis(grid)
        on_axes = _on_axes(grid, basis, extents)
        if _outgrown(grid, basis, on_axes):
            on_axes += _on_axes(grid, CosineBasis(grid), extents)
    general = min((one for one in on_axes if one.name.endswith("isotropic")), key=_risk)
    rivals = [one for one in on_axes if one.name in allowed]
    found: list[Structure] = [*rivals]
    if searched:
        # If every allowed structure on the axes fits badly, the search need not beat one.
        rival = min(rivals, key=_risk, default=general)
        forced = not rivals or rival.risk > general.risk + 20
        if forced or not detailed():
            found += DirectionSearch(grid, general, general if forced else rival, forced).run(
                allowed
            )
    if not found:
        raise ValueError(
            f"structure={sorted(allowed)} does not apply to an array of this shape; "
            "use structure='auto'."
        )
    found.sort(key=_risk)
    best = {one.name: one for one in reversed(found)}.values()
    reach = found[0].risk + 15 + 0.3 * found[0].smoother(found[0].tuning).trace2
    return [general, *sorted((one for one in best if one.risk <= reach), key=_risk)]


def _in_all_directions(grid: Grid) -> bool:
    """Return whether an image has much detail at all angles, as a few ridges cannot have.

    A ridge's spectrum lies on a line. The search for ridges is at its slowest on such images.
    """
    if grid.ndim != 2 or grid.missing is not None:
        return False
    _, height, width = grid.shape
    taper = np.outer(np.hanning(height), np.hanning(width))
    power = np.abs(np.fft.rfft2(grid.values[0] * taper)) ** 2 / np.vdot(taper, taper)
    rows, columns = np.nonzero(power > _CLEAR_POWER)
    if len(rows) < _MANY_WAVES:
        return False
    down, across = np.fft.fftfreq(height)[rows], columns / width
    slopes = power[rows, columns] * (down**2 + across**2)
    sectors = np.histogram(np.arctan2(down, across), _SECTORS, (-pi / 2, pi / 2), weights=slopes)[0]
    return bool(np.sort(sectors)[-_RIDGE_SECTORS:].sum() < _RIDGE_SHARE * sectors.sum())


def _risk(structure: Structure) -> float:
    return structure.risk


def _outgrown(grid: Grid, basis: SplineBasis, found: list[aligned.Aligned]) -> bool:
    """Return whether the spline modes are too few for the array."""
    counts = np.array([len(waves) for waves in basis.frequencies])
    best = min(found, key=_risk)
    cutoffs = np.abs(np.concatenate([np.zeros((0, 3)), *best.blocks])).T @ best.tuning.cutoffs
    spare = grid.values.size - counts.prod()
    spectrum = best.spectrum
    beyond = spectrum.outside * spectrum.share > spare + 4 * sqrt(2 * spare)
    return bool(spare and (beyond or ((cutoffs > 0.6 * counts) & (counts < grid.shape)).any()))


class ArraySmoothers:
    """Every structure's ladder of smoothers, as a family for the oracle rule."""

    def __init__(self, grid: Grid, structures: list[Structure], rule: Rule) -> None:
        self.grid, self.rule = grid, rule
        general, *contenders = structures
        self.members = [
            structure.smoother(structure.tuning.scaled(factor))
            for structure in dict.fromkeys([*contenders, general])
            for factor in (_LADDER if structure.blocks else (1.0,))
        ]
        self.freedom = np.array([one.trace2**2 / one.trace4 for one in self.members])
        self.mask = np.ones(grid.values.size, np.float32)
        if grid.missing is not None:
            self.mask[grid.missing.ravel()] = 0
        self._deviations = lru_cache(8)(self._pointwise)
        self._residual = lru_cache(2)(lambda own: grid.residual(self.members[own].fit()))
        self._analysis = lru_cache(8)(self._analyse)
        self.penalties = np.array(
            [
                self._penalty(index) if one.structure in contenders else inf
                for index, one in enumerate(self.members)
            ]
        )

    def _analyse(self, own: int, structure: Structure) -> Any:
        """Return a member's residual in the modes of a structure."""
        member = self.members[own]
        if (
            isinstance(member, aligned.AlignedSmoother)
            and isinstance(structure, aligned.Aligned)
            and member.basis is structure.basis
            and self.grid.missing is None
        ):
            return structure.spectrum.coefficients - member.coefficients
        return structure.analyse(self._residual(own))

    def _norm(self, values: Floats, p: float) -> float:
        return core.norm(values.astype(np.float32).ravel(), self.mask, self.grid.count, p)

    def _pointwise(self, index: int) -> Floats:
        return np.sqrt(self.members[index].variances())

    def _deviation(self, index: int) -> float:
        if self.rule.p == 2:
            return sqrt(self.members[index].trace2 / self.grid.count)
        return self.rule.deviation(self._deviations(index), self._norm)

    def _penalty(self, index: int) -> float:
        member = self.members[index]
        deviation = self._deviation(index) * sqrt(1 + member.structure.searched / member.trace2)
        return float(self.rule.penalty(np.array(deviation), self.freedom[index]))

    def excesses(self, own: int, rivals: Indices, floor: float) -> Floats:
        return np.array([self._excess(own, rival) for rival in rivals.tolist()])

    def _excess(self, own: int, index: int) -> float:
        rival = self.members[index]
        analysis: Any = self._analysis(own, rival.structure)
        share = np.array(_leftover(self.members[own], rival))
        factor = float(self.rule.threshold(share, self.freedom[index]))
        if self.rule.p == 2:
            return sqrt(rival.energy(analysis) / self.grid.count) - factor * self._deviation(index)
        return self.rule.excess(rival.apply(analysis), self._deviations(index), factor, self._norm)

    def lower_bounds(self, own: int, rival: int, others: Indices) -> None:
        return None


def _leftover(own: Smoother, rival: Smoother) -> float:
    """Return ‖S_ν (I - S_θ)‖ / ‖S_ν‖, treating the modes of the smaller one as plane waves."""
    if rival.trace2 <= own.trace2 or rival.structure is own.structure:
        waves, counts, kept = rival.modes()
        weights = counts * kept**2
        share = weights @ (1 - own.transfer(waves)) ** 2 / weights.sum()
    else:
        waves, counts, kept = own.modes()
        share = 1 - (counts * kept * (2 - kept)) @ rival.transfer(waves) ** 2 / rival.trace2
    # A rival's directions and tuning were themselves fitted to the noise.
    searched = 0.0 if rival.structure is own.structure else rival.structure.searched
    return sqrt(max(share, 0.0) + searched / rival.trace2)


def choose(
    grid: Grid, extents: Floats, allowed: Collection[str], p: float, workers: int = 1
) -> Smoother:
    rule = Rule(p)
    family = ArraySmoothers(grid, gather(grid, extents, allowed, workers), rule)
    return family.members[minimise(rule, family)[0]]
