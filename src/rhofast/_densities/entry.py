"""One family's fit, and its parameters as the caller sees them."""

from collections.abc import Sequence
from math import copysign, exp, inf, isnan, log
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Floats
from rhofast._densities import tuning
from rhofast._densities.nodes import components
from rhofast._densities.search import Climber, FamilySolution
from rhofast._densities.solve import replaced
from rhofast._densities.starts import Shapes
from rhofast._dispatch import core
from rhofast.families._catalogue import UserFamily, scipy_twin
from rhofast.families._scipy import hushed


class Entry(NamedTuple):
    """One family's fit. `held` is NaN for the parameters that were estimated."""

    solution: FamilySolution
    held: Shapes
    upsilon: float | None = None
    robust: FamilySolution | None = None  # what a plain fit started from, which gives its intervals

    @property
    def size(self) -> int:
        return sum(map(isnan, self.held))


def parameter_names(family: core.DensityFamily) -> tuple[str, ...]:
    if isinstance(family, core.NormalMixture):
        parts = ("weight", "loc", "scale")
        return tuple(f"{part}{k + 1}" for k in range(family.count) for part in parts)
    extra = () if isinstance(family, UserFamily) else ("loc", "scale")[: 2 - family.discrete]
    return (*family.shapes, *extra)


def published(family: core.DensityFamily, parameters: Sequence[float]) -> Floats:
    if not isinstance(family, core.NormalMixture):
        return np.array(parameters[: len(parameter_names(family))], float)
    *shapes, loc, scale = parameters
    table = components(shapes) * [1, scale, scale] + [0, loc, 0]
    return table[table[:, 1].argsort(kind="stable")].ravel()


def _best_in_limit(entry: Entry, index: int) -> bool:
    """A climb along a flat ridge stops early, so see whether the ridge's far end is as high."""
    solution = entry.robust or entry.solution
    setting, family = solution.setting, solution.setting.family
    *shapes, loc, scale = solution.parameters
    value = shapes[index]
    if list(family.shapes.values())[index] != (0, inf) or abs(log(value)) < tuning.LARGE_SHAPE:
        return False
    if not np.isnan(setting.held[-2:]).all() or (
        family.limit and (value > 1) != family.limit_above
    ):
        return False
    end = exp(copysign(max(family.reach, abs(log(value))), value - 1))
    far = replaced(tuple(shapes), index, end)
    with hushed(family):
        # The member at the end that has the same quartiles is on the ridge.
        near, distant = (scipy_twin(family).law.ppf([0.25, 0.75], *one) for one in (shapes, far))
        new_scale = scale * np.ptp(near) / np.ptp(distant)
        start = *far, loc + scale * near.mean() - new_scale * distant.mean(), new_scale
        climber = Climber(setting._replace(held=replaced(setting.held, index, end)))
        climber.objective.background = solution.background
        point = np.array(climber.objective.coordinates(start, 1e-9))
        limit = climber.rounds(point, climber.first_basis())
    return limit.score > solution.score - tuning.FLAT


def describe_limit(entry: Entry) -> str | None:
    """Describe a shape that has run so far that the likelihood no longer holds it."""
    solution, family = entry.solution, entry.solution.setting.family
    if isinstance(family, (UserFamily, core.NormalMixture)):
        return None
    place = 0
    for j, name in enumerate(family.shapes):
        value, runaway = solution.parameters[j], False
        if isnan(solution.setting.held[j]):
            far, doubt = abs(solution.point[place]), np.hypot.reduce(solution.basis[:, place])
            held_back = isnan(entry.held[-2]) or doubt > 0.7
            runaway = bool((far > family.reach - 0.05 and held_back) or (far > 5.5 and doubt > 2))
            runaway = runaway or _best_in_limit(entry, j)
            place += 1
        elif isnan(entry.held[j]):
            runaway = value > 100 * solution.setting.nodes.x[-1] > 0
        if runaway:
            law = f", where it becomes {family.limit}" * (
                bool(family.limit) and (value > 1) == family.limit_above
            )
            return (
                f"{family.name} fits x only in the limit as {name} runs to the end of its range"
                f"{law}. The density is sound, but {name}={value:.3g} is no estimate; consider "
                "the limiting family."
            )
    return None
