"""Search for directions: score a net on a coarse copy of the array, then refine the best."""

from collections.abc import Collection, Iterator
from math import inf, radians

import numpy as np

from rhofast._data.validation import Floats
from rhofast._dispatch import core
from rhofast._smoothers.arrays.aligned import Aligned
from rhofast._smoothers.arrays.grid import Grid
from rhofast._smoothers.arrays.indices import PARALLEL, Indexed
from rhofast._smoothers.shrinkage import CP_COST, EXPONENTS, ShrinkageTuning
from rhofast._smoothers.sphere import half_sphere

_SEARCH_CELLS = {2: 40, 3: 20}  # along an axis, at least, by dimension
_NET_STEP = {2: radians(2), 3: radians(8)}
_MAX_TERMS = 4
_EVIDENT = 8.0  # fall in Cp that a net must show for a further term to be tried
_PROGRESS = {2: 0.8, 3: 0.55, 4: 0.0}  # share of the misfit that may be left, by number of terms
_FLATNESS = {2: 0.05, 3: 0.4}  # of the gradient's least variance to the next, for a plane
_FINEST = 150.0  # half cycles
_APART = np.cos(radians(12))


def _factors(grid: Grid, lengths: Floats | int) -> list[int]:
    return np.maximum(np.array(grid.shape) // lengths, 1).astype(int).tolist()


def _net(grid: Grid, step: float) -> Floats:
    return np.pad(half_sphere(grid.ndim, step), ((0, 0), (3 - grid.ndim, 0)))


def _binned(grid: Grid, arrays: list[Floats], net: Floats, n_bins: int) -> tuple[Floats, Floats]:
    """Return the count and each array's sum, in each bin along each direction."""
    stack = np.stack([np.ones(grid.shape), *arrays], axis=-1)
    if grid.missing is not None:
        stack[grid.missing] = 0
    out = np.zeros((len(net), n_bins, stack.shape[-1]))
    core.projection_sums(stack, grid.forms(net, float(n_bins)), out)
    return out[..., :1], out[..., 1:]


def _detrended(grid: Grid, values: Floats) -> Floats:
    """Take off a plane, which every direction explains a part of."""
    for axis in grid.axes:
        line = grid.coordinate(np.eye(3)[axis])
        line = line if grid.missing is None else line * ~grid.missing
        values = values - line * (np.vdot(line, values) / (np.vdot(line, line) + 1e-300))
    return values


class DirectionSearch:
    """The structures on free directions, given the unrestricted fit and the best on the axes.

    When `forced`, only free structures are allowed, so one is returned however poor it is.
    """

    def __init__(self, grid: Grid, general: Aligned, rival: Aligned, forced: bool) -> None:
        self.grid, self.general, self.forced = grid, general, forced
        self.pilot = general.smoother(general.tuning).fit()
        cutoffs = np.append(np.zeros(3 - grid.ndim), general.tuning.cutoffs)
        least = _SEARCH_CELLS[grid.ndim]
        self.factors = _factors(grid, np.clip(1.5 * cutoffs, least, 3 * least))
        self.coarse = grid.coarsened(self.factors, self.pilot)
        self.explained = all(len(block) == 1 for block in rival.blocks)
        self.net = _net(grid, _NET_STEP[grid.ndim])
        # The risk to beat on the coarse grid, with room for what coarsening blurs.
        fit = self.pilot if rival is general else rival.smoother(rival.tuning).fit()
        left = Grid(grid.values - fit, grid.ndim).coarsened(self.factors, np.zeros(grid.shape))
        cost = CP_COST * (rival.freedom + rival.searched)
        self.bar = inf if forced else left.energy + 1.3 * cost + 20
        self.floor = left.energy + cost

    def run(self, names: Collection[str]) -> list[Indexed]:
        """Return the best structure of each name that has a chance, fitted to the whole array."""
        found: list[Indexed] = []
        if "projection pursuit" in names:
            found = self._ridges(2 - ("single index" in names), _MAX_TERMS)
        elif "single index" in names:
            found = self._ridges(1, 1)
        for name in ("multi-index", "mixed")[: self.grid.ndim - 1]:
            # Two ridges are also a function of two indices, and that is also a mixed structure.
            simpler = (one for one in found if len(one.directions) < 3 and one.name in names)
            if name in names and not self.explained and not any(map(self._complete, simpler)):
                found += self._planes(name == "mixed", found)
        found = sorted((one for one in found if one.name in names), key=lambda one: one.risk)
        best = {one.name: one for one in reversed(found)}.values()
        bar = min(self.bar, found[0].risk + 15) if found else 0
        return [self._finished(one) for one in best if one.risk <= bar]

    def _starts(
        self, residual: Floats, taken: list[Floats], count: int
    ) -> Iterator[tuple[Floats, float, float]]:
        """Yield promising directions, each with a cutoff and the fall in Cp that it shows."""
        grid, residual = self.coarse, _detrended(self.coarse, residual)
        net, n_bins = self.net, 64 if grid.ndim == 2 else 32
        counts, sums = _binned(grid, [residual], net, n_bins)
        gains = []
        while counts.shape[1] >= 4:
            gains.append((sums**2 / np.maximum(counts, 1)).sum((1, 2)) - CP_COST * counts.shape[1])
            counts, sums = counts[:, ::2] + counts[:, 1::2], sums[:, ::2] + sums[:, 1::2]
        table = np.array(gains)
        scores = table.max(axis=0)
        peak = _spectral_peak(grid, residual)
        if peak[2] > scores.max():
            yield peak
        for direction in taken:
            scores[np.abs(net @ direction[0]) > PARALLEL] = -inf
        for _ in range(count):
            best = int(scores.argmax())
            # The fewest bins that get most of the gain.
            level = np.flatnonzero(table[:, best] >= scores[best] - 0.15 * abs(scores[best]))[-1]
            yield net[best], max(n_bins / 2**level / 2, 3.0), float(scores[best])
            scores[np.abs(net @ net[best]) > _APART] = -inf

    def _turned(self, model: Indexed, n_steps: int, bar: float = inf) -> Indexed:
        """Refine the directions, loosely while much of the array is still unexplained."""
        for _ in range(n_steps):
            last, model = model, model.turned(max(0.5, 0.03 * (model.risk - self.floor)), bar)
            if model is last:
                break
        return model

    def _settled(self, model: Indexed) -> Indexed:
        """Tune and turn, again and more finely for as long as that takes most of the misfit."""
        while True:
            misfit = max(model.risk - self.floor, 2.0)
            model = self._turned(model.tuned(0.5, 0.01 * misfit), 8)
            if misfit < 100 or model.risk - self.floor > misfit / 2:
                return model

    def _extended(self, model: Indexed | None, forced: bool) -> Indexed | None:
        """Return the best model with one more ridge."""
        grid, best, least = self.coarse, None, -inf if forced else _EVIDENT
        residual = (
            grid.filled if model is None else grid.residual(model.smoother(model.tuning).fit())
        )
        blocks = [] if model is None else model.blocks
        tuning = ShrinkageTuning(np.zeros(0), EXPONENTS[0]) if model is None else model.tuning
        for direction, cutoff, gain in self._starts(residual, blocks, 2 if len(blocks) < 2 else 1):
            if gain < least:
                break
            least = max(_EVIDENT, 0.4 * gain)
            start = ShrinkageTuning(np.append(tuning.cutoffs, cutoff), tuning.exponent)
            trial = Indexed(grid, [*blocks, direction[None]], start)
            trial = self._turned(trial, 6, best.risk if best else inf)
            best = trial if best is None or trial.risk < best.risk else best
            if self._complete(best):
                break
        return best and self._settled(best)

    def _complete(self, model: Indexed) -> bool:
        """Return whether it fits as well as any structure on the axes."""
        return model.risk < self.floor

    def _ridges(self, least_terms: int, most_terms: int) -> list[Indexed]:
        """Add ridges for as long as they help, and then drop any that has stopped helping."""
        found: list[Indexed] = []
        while len(found) < most_terms:
            last, forced = found[-1] if found else None, self.forced and len(found) < least_terms
            model = self._extended(last, forced)
            if model is None or (last and not forced and model.risk > last.risk):
                break
            # Several ridges this fine are a lattice of spikes, which costs much and gains little.
            if not forced and np.sum(model.tuning.cutoffs > _FINEST) > 1:
                break
            found.append(model)
            # Enough ridges can approximate any surface. Go on only while each new one removes much
            # of the misfit, as it does if the truth is a sum of few.
            if last and model.risk - self.floor > _PROGRESS[len(found)] * (last.risk - self.floor):
                break
        while found and len(found[-1].blocks) > least_terms and found[-1].risk < self.bar:
            fewer = min(self._without_one(found[-1]), key=lambda one: one.risk)
            fewer = self._turned(fewer, 6, found[-1].risk)
            if fewer.risk > found[-1].risk + 10:
                break
            found.append(self._settled(fewer))
        return found

    def _without_one(self, model: Indexed) -> Iterator[Indexed]:
        for k in range(len(model.blocks)):
            tuning = ShrinkageTuning(np.delete(model.tuning.cutoffs, k), model.tuning.exponent)
            yield Indexed(self.coarse, model.blocks[:k] + model.blocks[k + 1 :], tuning)

    def _planes(self, with_ridge: bool, ridges: list[Indexed]) -> list[Indexed]:
        """Return a function of two indices, plus a ridge if asked, from the pilot's gradient.

        The gradient across the plane is zero, or else a function of the ridge's index.
        """
        ndim, factors = self.grid.ndim, _factors(self.grid, _SEARCH_CELLS[self.grid.ndim])
        grid = self.grid.coarsened(factors, self.pilot)
        smooth = Grid(self.pilot, ndim).coarsened(factors, self.pilot).values
        gradient = [np.gradient(smooth, grid.steps[axis], axis=axis) for axis in grid.axes]
        flat = np.reshape(gradient, (ndim, -1))
        flat = flat if grid.missing is None else flat[:, ~grid.missing.ravel()]
        scatter, ridge = flat @ flat.T, []
        if with_ridge:
            net = np.concatenate([self.net, *(one.directions for one in ridges)])
            counts, sums = _binned(grid, gradient, net, 48)
            left = scatter - (sums / np.maximum(counts, 1)).transpose(0, 2, 1) @ sums
            values = np.linalg.eigvalsh(left)
            best = int((values[:, 0] / (values[:, 1] + 1e-300)).argmin())
            scatter, ridge = left[best], [net[best][None]]
        values, vectors = np.linalg.eigh(scatter)
        if not self.forced and values[0] >= _FLATNESS[ndim] * values[1]:
            return []
        plane = np.pad(vectors.T[:-3:-1], ((0, 0), (3 - ndim, 0)))
        cutoff = float(np.clip(np.median(self.general.tuning.cutoffs), 3, 7))
        start = ShrinkageTuning(
            np.array([cutoff, cutoff] + [2 * cutoff] * with_ridge), EXPONENTS[0]
        )
        return [self._settled(self._turned(Indexed(self.coarse, [plane, *ridge], start), 5))]

    def _finished(self, model: Indexed) -> Indexed:
        if self.coarse is not self.grid:
            model = Indexed(self.grid, model.blocks, model.tuning).tuned(0.5)
        for _ in range(6):
            last, model = model, model.turned(0.3)
            if model is last:
                break
        return model.tuned(0.25)


def _spectral_peak(grid: Grid, values: Floats) -> tuple[Floats, float, float]:
    """Return the strongest wave as a start, since a net's bins miss a short one."""
    shape = [2 * length if length > 1 else 1 for length in grid.shape]
    sizes = np.abs(np.fft.rfftn(values, shape, (0, 1, 2)))
    sizes[0, 0, 0] = -1
    peak = np.array(np.unravel_index(sizes.argmax(), sizes.shape))
    wave = 2 * (peak / shape - (peak > np.array(shape) / 2)) / grid.steps
    half_cycles = float(np.abs(wave).sum())
    gain = 2 * sizes.max() ** 2 / grid.count - 1.5 * CP_COST * half_cycles - 4 * np.log(grid.count)
    return wave / np.linalg.norm(wave), 1.3 * half_cycles + 2, gain if half_cycles > 12 else -inf
