"""Normal mixtures of growing size, each started from the last by splitting or adding a part."""

from collections.abc import Iterator
from math import inf, log, nan

import numpy as np

from rhofast._data.validation import Floats
from rhofast._densities.nodes import Nodes, components
from rhofast._densities.sample import Sample
from rhofast._densities.search import Climber, FamilySolution, Setting, score_of
from rhofast._dispatch import core

MAX_COMPONENTS = core.MOST_COMPONENTS
_LEAST_SUPPORT = 2.5  # distinct values under a component


class MixtureClimber(Climber):
    """Climbs by EM, which a mixture's many parameters need. Its units are the sample's spread."""

    def __init__(self, sample: Sample, nodes: Nodes, count: int) -> None:
        self.family = core.NormalMixture(count)
        held = (nan,) * (3 * count - 1) + (sample.centre, sample.spread)
        super().__init__(Setting(self.family, nodes, held))
        self.z = ((nodes.x - sample.centre) / sample.spread).clip(-1e100, 1e100)
        self.floor = max(0.4 * sample.resolution / sample.spread, 1e-9)
        self.sound = True
        # From the log density of a node, or the log mass of a cell, to a density of z.
        widths = 0 if nodes.intervals is None else nodes.intervals[1] - nodes.intervals[0]
        self.widest_cell = np.max(widths) / sample.spread
        self.log_units = log(sample.spread) - np.log(
            np.where(widths > 0, widths, 1).clip(max=1e300)
        )

    def steps(self, point: Floats, tolerance: float) -> float:
        shapes, background = np.sinh(point), self.objective.background
        outliers = (
            np.zeros(len(self.z)) if background is None else np.exp(background + self.log_units)
        )
        fewest = self.family.improve(
            shapes, self.z, self.setting.nodes.weights, outliers, self.floor, tolerance
        )
        point[:] = np.arcsinh(shapes)
        self.sound = fewest >= _LEAST_SUPPORT or self.family.count == 1
        return self.objective.values(point[None])[0] if self.sound else -inf

    def climb(self, point: Floats, basis: Floats, tolerance: float) -> float:
        value = self.steps(point, tolerance / 2)
        narrowest = np.exp(np.sinh(point[-self.family.count :]).min())
        if self.sound and self.setting.nodes.conditional:  # EM knows nothing of truncation
            return super().climb(point, basis, tolerance)
        if self.widest_cell < 0.4 * narrowest or not self.sound:
            return value
        return self.objective.climb(point, basis, 10 * tolerance, 5)  # EM took cells for points

    def best_of(self, starts: Iterator[Floats]) -> FamilySolution | None:
        self.objective.background = self.setting.nodes.broad
        points = [np.arcsinh(_shapes(table)) for table in starts]
        values = np.array([self.steps(point, 0.03) for point in points])
        found = []
        for index in (-values).argsort(kind="stable")[:2]:
            if values[index] > -inf:
                solution = self.settle(points[index], self.first_basis())
                self.objective.background = solution.background
                self.steps(solution.point.copy(), inf)
                found += [solution] * self.sound
        return max(found, key=score_of, default=None)


def _shapes(table: Floats) -> Floats:
    logs = np.log(table[:, ::2])
    return np.concatenate([logs[:-1, 0] - logs[-1, 0], table[:, 1], logs[:, 1]])


def _starts(climber: MixtureClimber, last: FamilySolution | None) -> Iterator[Floats]:
    """Yield tables of weight, loc and scale with one more row than the last fit's."""
    z, weights, count = climber.z, climber.setting.nodes.weights, climber.family.count
    cumulative = weights.cumsum() / weights.sum()
    locs = z[cumulative.searchsorted((np.arange(count) + 0.5) / count)]
    yield np.column_stack([np.ones(count), locs, np.full(count, 1 / count)])
    if last is None:
        return
    table = components(last.parameters[:-2])
    for k, (weight, loc, scale) in enumerate(table):
        rest = np.delete(table, k, axis=0)
        yield np.vstack([rest, [[weight / 2, loc + s * scale, 0.6 * scale] for s in (-0.8, 0.8)]])
        yield np.vstack([rest, [[weight / 2, loc, s * scale] for s in (0.5, 1.3)]])
    # A new component on each of the runs of nodes that the last fit explains worst.
    terms = last.setting.objective().log_density(last.parameters) + climber.log_units
    for length in (3, 8, 24):
        if length < len(z):
            mass = np.convolve(weights, np.ones(length), "valid")
            width = np.maximum(z[length - 1 :] - z[: 1 - length], climber.floor)
            own = np.convolve(weights * np.maximum(terms, -50), np.ones(length), "valid")
            k = (mass * (np.log(mass / weights.sum() / width) - 1) - own).argmax()
            yield np.vstack([table, [mass[k] / weights.sum(), z[k] + width[k] / 2, width[k] / 2]])


def fit_mixtures(sample: Sample, wanted: int | None, price: float) -> list[FamilySolution]:
    """Return the fit of each size until two in a row gain under `price` for each parameter."""
    nodes, found = Nodes(sample, ()), list[FamilySolution]()
    last, best, best_count = None, -inf, 0
    for count in range(1, (wanted or MAX_COMPONENTS) + 1):
        climber = MixtureClimber(sample, nodes, count)
        last = climber.best_of(_starts(climber, last))
        if last is None:
            continue
        found.append(last)
        if last.score - 3 * count * price > best:
            best, best_count = last.score - 3 * count * price, count
        if wanted is None and count >= best_count + 2:
            break
    return found if wanted is None else [last] * (last is not None)  # type: ignore[list-item]
