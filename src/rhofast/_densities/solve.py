"""Fit a family, with the parameters that Newton's method cannot find: whole numbers and peaks."""

from math import inf, isnan

import numpy as np

from rhofast._densities.nodes import Nodes
from rhofast._densities.sample import Sample
from rhofast._densities.search import Climber, FamilySearch, FamilySolution, Setting
from rhofast._densities.starts import Shapes, placed
from rhofast._dispatch import core
from rhofast._rho.minimax import criterion
from rhofast._rho.statistic import Net
from rhofast.families._catalogue import UserFamily

_MIDPOINTS = 24  # on each side of the present location
_LARGEST_WHOLE = 1e9
_NEAR_LOC = np.array([-1e-4, 1e-9, 1e-4])  # in spreads
_PEAK = 0.003  # a change of the log density over those points, 30 times that of Laplace's
_CORNER = 1e-5  # its second difference, which is 2e-4 for Laplace's and 1e-8 for a smooth one


def replaced(values: Shapes, index: int, value: float) -> Shapes:
    return (*values[:index], value, *values[index + 1 :])


def whole_shapes(family: core.DensityFamily, held: Shapes) -> list[int]:
    return [j for j, name in enumerate(family.shapes) if name in family.integers and isnan(held[j])]


def solve(family: core.DensityFamily, sample: Sample, held: Shapes) -> FamilySolution | None:
    """Fit a family, or return None if no member can be placed on the sample."""
    names, whole = list(family.shapes), whole_shapes(family, held)
    if whole:
        return _over_integers(family, sample, held, whole)
    search = FamilySearch(family, sample, held)
    best = search.run()
    index = len(names)
    if isinstance(family, UserFamily):
        index = names.index("loc") if "loc" in names and sample.rows is None else -1
    if best is None or index < 0 or not isnan(held[index]) or sample.intervals is not None:
        return best
    drop, bend = _sharpness(best, index, sample)
    if drop > _PEAK:
        return _on_peak(best, search, index)
    compressed = len(search.nodes.x) < len(sample.x)
    return _on_corner(best, search, index) if bend > _CORNER and compressed else best


def _over_integers(
    family: core.DensityFamily, sample: Sample, held: Shapes, whole: list[int]
) -> FamilySolution | None:
    """Search the whole shapes by a pattern of steps, fitting the others at each."""
    search = FamilySearch(family, sample, held)
    if not search.standards:
        return None
    objective = Setting(family, search.nodes, held).objective()
    objective.background = search.nodes.broad
    starts = [placed(one, held, sample, 1.0) for one in search.standards]
    start = starts[objective.values(np.array(list(map(objective.coordinates, starts)))).argmax()]
    here = tuple(start[j] if j in whole else value for j, value in enumerate(held))
    tried = {str(here): FamilySearch(family, sample, here).run()}

    def score(values: Shapes) -> float:
        if str(values) not in tried:
            known = tried[str(here)]
            warm = [tuple(np.where(np.isnan(values), known.parameters, values))] if known else []
            tried[str(values)] = FamilySearch(family, sample, values).run(warm)
        solution = tried[str(values)]
        return -inf if solution is None else solution.score

    share = 0.5
    while len(tried) < 300:
        steps = {j: max(1, round(share * abs(here[j]))) for j in whole}
        moves = [replaced(here, j, here[j] + sign * steps[j]) for j in whole for sign in (-1, 1)]
        moves += [
            replaced(replaced(here, i, here[i] + sign * steps[i]), j, here[j] + side * steps[j])
            for i in whole for j in whole if i < j for sign in (-1, 1) for side in (-1, 1)
        ]  # fmt: skip
        best = max((one for one in moves if max(one[j] for j in whole) < _LARGEST_WHOLE), key=score)
        if score(best) > score(here) + 1e-3:
            here = best
        elif max(steps.values()) > 1:
            share /= 2
        else:
            break
    return tried[str(here)]


def _sharpness(solution: FamilySolution, index: int, sample: Sample) -> tuple[float, float]:
    """Return the sizes of the first and second differences of the log density at loc.

    The first is large at a cusp, a pole or a zero inside the support, and the second at a corner.
    """
    family, (*shapes, _, scale) = solution.setting.family, solution.parameters
    ends = family.support(shapes)
    if ends is None or not ends[0] < 0 < ends[1]:
        return 0.0, 0.0
    loc = shapes[index] if index < len(shapes) else 0.0
    left, at, right = family.log_density(loc + _NEAR_LOC * (sample.spread / scale), shapes).tolist()
    return 0.0 if family.starts == ((),) else abs(at - right), abs(left - 2 * at + right)


def _on_corner(best: FamilySolution, search: FamilySearch, index: int) -> FamilySolution:
    """Fit again on nodes that are exact near loc, since they sum only smooth functions well."""
    sample = search.sample
    place = min(int(sample.x.searchsorted(best.parameters[index])), len(sample.x) - 1)
    climber = Climber(best.setting._replace(nodes=Nodes(sample, [*search.foci, place])))
    start = climber.pilot([best.parameters], 1)
    return best if start is None else climber.settle(*start)


def _on_peak(best: FamilySolution, search: FamilySearch, index: int) -> FamilySolution:
    """Choose loc by Υ among midpoints of the data, where no observation can sit on the peak."""
    family, sample, held = search.family, search.sample, search.held
    seen = set[int]()
    while len(seen) < 50:
        place = min(int(sample.x.searchsorted(best.parameters[index])), len(sample.x) - 1)
        if place in seen:
            break
        seen.add(place)
        nodes = Nodes(sample, [*search.foci, place])
        middle = int(nodes.x.searchsorted(sample.x[place]))
        near = nodes.x[max(middle - _MIDPOINTS, 0) : middle + _MIDPOINTS]
        trials = [replaced(best.parameters, index, loc) for loc in (near[1:] + near[:-1]) / 2]
        objective = Setting(family, nodes, held).objective()
        terms = np.logaddexp([objective.log_density(one) for one in trials], nodes.broad)
        statistic = Net(terms, weights=nodes.weights).matrix()
        winner = trials[criterion(statistic, np.zeros(len(trials))).argmin()]
        climber = Climber(Setting(family, nodes, replaced(held, index, winner[index])))
        start = climber.pilot([winner], 1)
        if start is None:
            break
        best = climber.settle(*start)
    return best
