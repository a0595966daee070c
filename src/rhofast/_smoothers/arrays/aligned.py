"""Structures on the axes. In a tensor basis each keeps the modes that lie within one block."""

import itertools
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from rhofast._data.validation import Floats
from rhofast._smoothers.arrays.bases import Basis
from rhofast._smoothers.arrays.grid import Grid
from rhofast._smoothers.blocks import partitions_of_subsets
from rhofast._smoothers.shrinkage import (
    CP_COST,
    CUTOFF_COST,
    EXPONENTS,
    ShrinkageTuning,
    Smoother,
    Structure,
    stiffness,
    structure_name,
    tune,
)
from rhofast._threads import spans

Block = tuple[int, ...]
_CACHED = 16_384  # modes at a time, so that temporaries stay in cache
_BIN_WIDTH = {1: 0.03, 2: 0.08, 3: 0.2}  # relative, by dimension
_MAX_ITERATIONS = 150


def _part(block: Block) -> tuple[slice, ...]:
    return tuple(slice(None if axis in block else 1) for axis in range(3))


def _transfer(waves: list[Floats], block: Block, cutoffs: Floats, exponent: float) -> Floats:
    """Return the transfer on a block's modes, given the frequencies along each axis."""
    squares = np.zeros((1, 1, 1))
    for axis, cutoff in zip(block, cutoffs, strict=True):
        squares = squares + ((waves[axis] / cutoff) ** 2).reshape((-1,) + (1,) * (2 - axis))
    flat = squares.reshape(-1)
    for span in spans(len(flat), _CACHED):
        np.divide(1, 1 + stiffness(flat[span], exponent), out=flat[span])
    return squares


class Spectrum:
    """An array's energy in bins of modes, on which a tuning's risk is quick to compute.

    With missing cells the array is a pilot fit plus its residuals over the share observed, which
    has the right mean and nearly white noise.
    """

    def __init__(self, grid: Grid, basis: Basis, pilot: Floats | None) -> None:
        self.grid, self.basis, self.share = grid, basis, grid.count / grid.values.size
        values = grid.filled if pilot is None else pilot + grid.residual(pilot) / self.share
        self.coefficients = basis.forward(values)
        energy = self.coefficients**2 * self.share
        self.outside = 0.0
        if self.coefficients.size < values.size:
            self.outside = float(((values - basis.inverse(self.coefficients)) ** 2).sum())
        self.waves, self.counts = [], np.ones((1, 1, 1))
        for axis, waves in enumerate(basis.frequencies):
            starts = [0]
            while (start := max(starts[-1] + 1, round(starts[-1] * (1 + self._width)))) < len(
                waves
            ):
                starts.append(start)
            sizes = np.diff([*starts, len(waves)])
            if len(starts) < len(waves):  # bins of one mode each would only be copied, slowly
                energy = np.add.reduceat(energy, starts, axis)
            self.waves.append(np.add.reduceat(waves, starts) / sizes)
            self.counts = self.counts * sizes.reshape((-1,) + (1,) * (2 - axis))
        self.energy = energy

    @property
    def _width(self) -> float:
        return _BIN_WIDTH[self.grid.ndim]

    def risk(self, block: Block, transfer: Floats) -> float:
        """Return Cp over a block's modes."""
        energy, counts = self.energy[_part(block)], self.counts[_part(block)]
        return float(np.vdot((1 - transfer) ** 2, energy) + CP_COST * np.vdot(transfer, counts))

    def tune(self, block: Block, ratios: Floats | None = None, start: float = 0) -> ShrinkageTuning:
        """Tune a cutoff for each axis of a block, or one that the axes have in fixed ratios."""
        factors = np.ones(len(block)) if ratios is None else ratios

        def risk(trial: ShrinkageTuning) -> float:
            cutoffs = trial.cutoffs * factors
            return self.risk(block, _transfer(self.waves, block, cutoffs, trial.exponent))

        top = 64 * max(self.waves[axis][-1] for axis in block)
        first = ShrinkageTuning(
            np.full(len(block) if ratios is None else 1, start or 1.0), EXPONENTS[0]
        )
        best, _ = tune(risk, first, top, not start)
        return ShrinkageTuning(best.cutoffs * factors, best.exponent)


class Aligned(Structure):
    """Blocks of axes, each with its own tuning."""

    def __init__(
        self, spectrum: Spectrum, parts: dict[Block, ShrinkageTuning], tied: bool = False
    ) -> None:
        self.spectrum, self.grid, self.basis = spectrum, spectrum.grid, spectrum.basis
        self.parts = parts
        self.blocks = [np.eye(3)[list(block)] for block in parts]
        widths = [len(block) for block in parts]
        self.name = "isotropic" if tied else structure_name(widths, self.grid.ndim, True)
        cutoffs = np.concatenate([np.zeros(0), *(part.cutoffs for part in parts.values())])
        self.tuning = ShrinkageTuning(cutoffs, EXPONENTS[0])
        self.searched = CUTOFF_COST * (1 if tied else sum(widths))
        transfer = self.transfer(self.tuning, spectrum.waves)
        self.freedom = float(np.vdot(transfer, spectrum.counts))
        self.risk = spectrum.risk((0, 1, 2), transfer) + spectrum.outside + CP_COST * self.searched

    def by_block(self, tuning: ShrinkageTuning) -> list[tuple[Block, Floats, float]]:
        ends = list(itertools.accumulate(map(len, self.parts), initial=0))
        return [
            (block, tuning.cutoffs[ends[k] : ends[k + 1]], part.exponent)
            for k, (block, part) in enumerate(self.parts.items())
        ]

    def transfer(self, tuning: ShrinkageTuning, waves: list[Floats]) -> Floats:
        blocks = self.by_block(tuning)
        if len(blocks) == 1 and len(blocks[0][0]) == self.grid.ndim:
            return _transfer(waves, *blocks[0])
        result = np.zeros([len(axis) for axis in waves])
        result[0, 0, 0] = 1
        for block, cutoffs, exponent in blocks:
            result[_part(block)] = _transfer(waves, block, cutoffs, exponent)
        return result

    def analyse(self, values: Floats) -> Floats:
        return self.basis.forward(values) / self.spectrum.share

    def smoother(self, tuning: ShrinkageTuning) -> AlignedSmoother:
        return AlignedSmoother(self, tuning)


class AlignedSmoother(Smoother):
    structure: Aligned

    def __init__(self, structure: Aligned, tuning: ShrinkageTuning) -> None:
        self.structure, self.tuning, self.basis = structure, tuning, structure.basis
        self.binned = structure.transfer(tuning, structure.spectrum.waves)
        squares, counts = self.binned**2, structure.spectrum.counts
        self.trace2 = float(np.vdot(squares, counts))
        self.trace4 = float(np.vdot(squares * squares, counts))

    def _kept(self) -> Floats:
        return self.structure.transfer(self.tuning, self.basis.frequencies)

    @cached_property
    def coefficients(self) -> Floats:
        """Solve the penalised least squares on the observed cells, by conjugate gradients."""
        grid, spectrum, kept = self.structure.grid, self.structure.spectrum, self._kept()
        if grid.missing is None:
            return kept * spectrum.coefficients
        # In the variable coefficients / root, the system is the identity if no cell is missing.
        root = np.sqrt(kept)
        solution = root * spectrum.coefficients
        gap = root * self.structure.analyse(grid.residual(self.basis.inverse(root * solution)))
        gap -= (1 - kept) * solution
        step, size = gap, np.vdot(gap, gap)
        for _ in range(_MAX_ITERATIONS):
            if size < 1e-4:
                break
            image = np.where(grid.missing, 0.0, self.basis.inverse(root * step))
            image = root * self.structure.analyse(image) + (1 - kept) * step
            length = size / np.vdot(step, image)
            solution, gap, last = solution + length * step, gap - length * image, size
            size = np.vdot(gap, gap)
            step = gap + size / last * step
        return root * solution

    def fit(self) -> Floats:
        return self.basis.inverse(self.coefficients)

    def energy(self, analysis: Floats) -> float:
        kept = self._kept()
        kept *= analysis
        return float(np.vdot(kept, kept)) * self.structure.spectrum.share

    def apply(self, analysis: Floats) -> Floats:
        return self.basis.inverse(self._kept() * analysis)

    def variances(self) -> Floats:
        return self.basis.variances(self._kept() ** 2) / self.structure.spectrum.share

    def modes(self) -> tuple[Floats, Floats, Floats]:
        spectrum, index = self.structure.spectrum, (self.binned > 0.05).nonzero()
        waves = np.column_stack([spectrum.waves[axis][index[axis]] for axis in range(3)])
        return waves, spectrum.counts[index], self.binned[index]

    def transfer(self, waves: Floats) -> Floats:
        result = np.exp(-2 * (waves**2).sum(axis=1))
        for block, cutoffs, exponent in self.structure.by_block(self.tuning):
            within = stiffness(((waves[:, block] / cutoffs) ** 2).sum(axis=1), exponent)
            across = np.exp(-2 * (np.delete(waves, block, axis=1) ** 2).sum(axis=1))
            result = np.maximum(result, across / (1 + within))
        return result

    def components(self) -> Iterator[Floats]:
        for block in self.structure.parts:
            own = np.zeros_like(self.coefficients)
            own[_part(block)] = self.coefficients[_part(block)]
            yield self.basis.inverse(own)


def isotropic(spectrum: Spectrum, extents: Floats) -> Aligned:
    """`extents` are the lengths of the grid's axes, in one unit."""
    whole = tuple(spectrum.grid.axes)
    return Aligned(spectrum, {whole: spectrum.tune(whole, extents / extents.max())}, tied=True)


def partitions(spectrum: Spectrum, start: float) -> list[Aligned]:
    """Return a structure for every way to split some of the axes into blocks."""
    axes = spectrum.grid.axes
    splits = partitions_of_subsets(axes if len(axes) > 1 else ())
    tunings = {
        block: spectrum.tune(block, start=start if len(block) == len(axes) else 0)
        for block in sorted({block for split in splits for block in split})
    }
    return [Aligned(spectrum, {block: tunings[block] for block in split}) for split in splits]
