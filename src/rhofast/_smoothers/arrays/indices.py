"""Structures on free directions: sums of penalised splines in linear indices, solved jointly."""

import itertools
from collections.abc import Iterator
from functools import cached_property
from math import inf, sqrt

import numpy as np

from rhofast._data.validation import Flags, Floats
from rhofast._dispatch import core
from rhofast._smoothers.arrays.grid import Grid
from rhofast._smoothers.shrinkage import (
    ANGLE_COST,
    CP_COST,
    CUTOFF_COST,
    ShrinkageTuning,
    Smoother,
    Structure,
    frequencies,
    spline_modes,
    stiffness,
    structure_name,
    tune,
)
from rhofast._smoothers.sphere import complement

_MAX_SPLINES = {1: 320, 2: 26}  # on an index, by the width of its block
_DROPPED = 100.0  # a mode this stiff is left out
PARALLEL = 0.998  # the cosine of 3.6 degrees
_RIDGE = 1e-10  # the terms share their constant and linear modes


def _sizes(grid: Grid, blocks: list[Floats], tuning: ShrinkageTuning) -> list[int]:
    """Return enough splines for each index that the cutoff, not the knots, limits the detail."""
    limits = [_MAX_SPLINES[len(block)] for block in blocks for _ in block]
    widths = [len(block) for block in blocks for _ in block]
    cells = np.abs(np.concatenate(blocks)) @ grid.cells
    wanted = tuning.cutoffs * np.where(np.equal(widths, 1), 3.0, 1.5) + 6
    return np.minimum(np.minimum(wanted, limits), 1.5 * cells + 3).astype(int).tolist()


class Indexed(Structure):
    """The normal equations of some blocks of directions, in modes ordered by frequency."""

    def __init__(self, grid: Grid, blocks: list[Floats], tuning: ShrinkageTuning) -> None:
        self.grid, self.blocks, self.tuning = grid, blocks, tuning
        self.directions, widths = np.concatenate(blocks), [len(block) for block in blocks]
        self.name = structure_name(widths, grid.ndim, False)
        self.sizes = _sizes(grid, blocks, tuning)
        self.forms = grid.forms(self.directions, np.array(self.sizes) - 3.0)
        self.splines = core.Splines(widths, self.sizes, self.forms)
        (products,), gram = self.splines.project(grid.values[None], True)
        self.spans: list[slice] = []  # each block's splines
        pieces, waves, index = list[Floats](), list[Floats](), 0
        for width in widths:
            sizes, start = self.sizes[index : index + width], sum(map(len, pieces))
            self.spans.append(slice(start, start + int(np.prod(sizes))))
            modes, own = _block_modes(gram[self.spans[-1], self.spans[-1]], sizes)
            pieces.append(modes)
            waves.append(np.zeros((len(own), len(self.sizes))))
            waves[-1][:, index : index + width] = own
            index += width
        self.waves = np.concatenate(waves)  # a row for each mode, a column for each index
        self.modes = np.zeros((len(gram), len(self.waves)))
        start = 0
        for span, modes in zip(self.spans, pieces, strict=True):
            self.modes[span, start : start + modes.shape[1]] = modes
            start += modes.shape[1]
        self.gram, self.products = self.modes.T @ gram @ self.modes, products @ self.modes
        angles = sum(width * (grid.ndim - width) or 1 for width in widths)
        self.searched = CUTOFF_COST * len(self.sizes) + ANGLE_COST * angles

    def system(self, tuning: ShrinkageTuning) -> tuple[Flags, Floats, Floats]:
        """Return the modes in use, their Gram matrix, and their penalties."""
        penalties = stiffness(self.waves**2 @ tuning.cutoffs**-2, tuning.exponent)
        used = penalties < _DROPPED
        return used, self.gram[used][:, used], penalties[used] + _RIDGE

    def cp(self, tuning: ShrinkageTuning) -> float:
        used, gram, penalties = self.system(tuning)
        inverse, products = np.linalg.inv(gram + np.diag(penalties)), self.products[used]
        solution = inverse @ products
        solution += inverse @ (products - gram @ solution - penalties * solution)
        squares = self.grid.energy - solution @ (2 * products - gram @ solution)
        freedom = len(gram) - inverse.diagonal() @ penalties
        return float(squares + CP_COST * (freedom + self.searched))

    @cached_property
    def risk(self) -> float:  # type: ignore[override]
        return self.cp(self.tuning)

    def tuned(self, finest: float, tolerance: float = 0.02) -> Indexed:
        """Return this structure at its best tuning, with more knots if that needs them."""
        model = self
        for _ in range(6):
            model.tuning, model.risk = tune(
                model.cp, model.tuning, 4.0 * max(model.sizes), False, finest, tolerance
            )
            wanted = _sizes(model.grid, model.blocks, model.tuning)
            if all(new <= 1.2 * old for new, old in zip(wanted, model.sizes, strict=True)):
                break
            finer = Indexed(model.grid, model.blocks, model.tuning)
            if finer.risk > model.risk + 20 - tolerance:
                break
            model = finer
        return model

    def turned(self, tolerance: float, bar: float = inf) -> Indexed:
        """Take a Gauss-Newton step in the directions, if it gains and `bar` is in reach."""
        changes, gain = self._turn()
        if gain < tolerance or self.risk - 10 * gain > bar:
            return self
        for length in (1.0, 0.3):
            blocks = [one + length * turn for one, turn in zip(self.blocks, changes, strict=True)]
            blocks = [one / np.linalg.norm(one, axis=1, keepdims=True) for one in blocks]
            trial = Indexed(self.grid, blocks, self.tuning)
            # Two directions that merge can draw a derivative, with components that mean nothing.
            cosines = np.abs(np.triu(trial.directions @ trial.directions.T, 1))
            if trial.risk < self.risk and cosines.max() < PARALLEL:
                return trial
        return self

    def _turn(self) -> tuple[list[Floats], float]:
        """Return the step in each block's directions, and the fall in risk that it should bring."""
        grid, smoother = self.grid, self.smoother(self.tuning)
        columns, moves, index = [], [], 0
        for b, (block, span) in enumerate(zip(self.blocks, self.spans, strict=True)):
            own = np.zeros(len(self.modes))
            own[span] = smoother.coefficients[span]
            normals = complement(np.vstack([block, np.eye(3)[: 3 - grid.ndim]]))
            for row in range(len(block)):
                slope = self.evaluate(own, index)
                slope *= np.linalg.norm(self.forms[index, 1:] / grid.steps)
                columns += [slope * grid.coordinate(normal) for normal in normals]
                moves += [(b, row, normal) for normal in normals]
                index += 1
        changes = [np.zeros_like(block) for block in self.blocks]
        if not columns:
            return changes, 0.0
        jacobian = np.array(columns)
        if grid.missing is not None:
            jacobian[:, grid.missing] = 0
        flat = jacobian.reshape(len(columns), -1)
        cross = self.splines.project(jacobian, False)[0] @ smoother.basis
        hessian = flat @ flat.T - cross @ smoother.inverse @ cross.T
        gradient = flat @ grid.filled.ravel() - cross @ smoother.solution
        damping = 1e-9 * (flat * flat).sum(axis=1) + 20  # holds a direction that nothing pins down
        angles = np.linalg.solve(hessian + np.diag(damping), gradient)
        angles /= max(1.0, np.abs(angles).max() / 0.25)
        for angle, (b, row, normal) in zip(angles, moves, strict=True):
            changes[b][row] += angle * normal
        return changes, float(angles @ gradient)

    def evaluate(self, coefficients: Floats, derived: int = -1) -> Floats:
        out = np.empty(self.grid.shape)
        self.splines.evaluate(coefficients, derived, out)
        return out

    def analyse(self, values: Floats) -> Floats:
        return self.splines.project(values[None], False)[0][0]

    def smoother(self, tuning: ShrinkageTuning) -> IndexedSmoother:
        return IndexedSmoother(self, tuning)


def _block_modes(gram: Floats, sizes: list[int]) -> tuple[Floats, Floats]:
    """Return a block's modes as columns, and each one's frequency along the block's indices."""
    if len(sizes) == 1:
        modes = spline_modes(gram)
        return modes, frequencies(modes.shape[1])[:, None]
    # B-splines sum to 1, so summing out one index leaves the Gram matrix of the other.
    table = gram.reshape(sizes * 2)
    first, second = spline_modes(table.sum((1, 3))), spline_modes(table.sum((0, 2)))
    waves = itertools.product(frequencies(first.shape[1]), frequencies(second.shape[1]))
    return np.kron(first, second) * sqrt(gram.sum()), np.array(list(waves))


class IndexedSmoother(Smoother):
    structure: Indexed

    def __init__(self, structure: Indexed, tuning: ShrinkageTuning) -> None:
        self.structure, self.tuning = structure, tuning
        self.used, self.gram, penalties = structure.system(tuning)
        self.inverse = np.linalg.inv(self.gram + np.diag(penalties))
        self.basis = structure.modes[:, self.used]
        products = structure.products[self.used]
        self.solution = self.inverse @ products
        self.solution += self.inverse @ (
            products - (self.gram + np.diag(penalties)) @ self.solution
        )
        self.coefficients = self.basis @ self.solution
        self.kept = np.eye(len(penalties)) - self.inverse * penalties
        square = self.kept @ self.kept
        self.trace2, self.trace4 = float(square.trace()), float(np.vdot(square, square.T))

    def fit(self) -> Floats:
        return self.structure.evaluate(self.coefficients)

    def energy(self, analysis: Floats) -> float:
        solution = self.inverse @ (analysis @ self.basis)
        return max(float(solution @ self.gram @ solution), 0.0)

    def apply(self, analysis: Floats) -> Floats:
        return self.structure.evaluate(self.basis @ (self.inverse @ (analysis @ self.basis)))

    def variances(self) -> Floats:
        covariance = self.basis @ self.kept @ self.inverse @ self.basis.T
        return np.maximum(self.structure.evaluate(covariance.ravel()), 0)

    @cached_property
    def _units(self) -> Floats:
        """The frequency vector of one half cycle over each index's range."""
        directions = self.structure.directions
        return directions / np.abs(directions).sum(axis=1, keepdims=True)

    def modes(self) -> tuple[Floats, Floats, Floats]:
        waves = self.structure.waves[self.used] @ self._units
        transfer = self.transfer(waves)
        return waves, np.full(len(waves), self.trace2 / (transfer @ transfer)), transfer

    def transfer(self, waves: Floats) -> Floats:
        result, index = np.zeros(len(waves)), 0
        for block in self.structure.blocks:
            span = slice(index, index + len(block))
            units = self._units[span]
            along = np.linalg.solve(units @ units.T, units @ waves.T).T
            squares = ((along / self.tuning.cutoffs[span]) ** 2).sum(axis=1)
            across = np.exp(-2 * ((waves - along @ units) ** 2).sum(axis=1))
            result = np.maximum(result, across / (1 + stiffness(squares, self.tuning.exponent)))
            index += len(block)
        return result

    def components(self) -> Iterator[Floats]:
        for span in self.structure.spans:
            own = np.zeros_like(self.coefficients)
            own[span] = self.coefficients[span]
            yield self.structure.evaluate(own)
