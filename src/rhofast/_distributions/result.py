"""The result of `fit`. Flags and inference are computed when first asked for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from math import isnan
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rhofast._dispatch import core
from rhofast._distributions.contest import split_density
from rhofast._distributions.inference import draw_parameters
from rhofast._distributions.nodes import Nodes, components
from rhofast._distributions.plain import best_response
from rhofast._distributions.sample import Sample
from rhofast._distributions.search import Solution
from rhofast._distributions.starts import Shapes
from rhofast._results import Frozen, frozen, named_values, read_level
from rhofast._validation import Flags, Floats
from rhofast.families._catalogue import UserFamily, scipy_twin
from rhofast.families._scipy import hushed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WORST_DISTANCE = 1.25  # Kolmogorov's, times the root of n: rare once parameters are fitted


class Entry(NamedTuple):
    """One family's fit. `held` is NaN for the parameters that were estimated."""

    solution: Solution
    held: Shapes
    upsilon: float | None = None
    robust: Solution | None = None  # what a plain fit started from, which gives its intervals

    @property
    def size(self) -> int:
        return sum(map(isnan, self.held))


def parameter_names(family: "core.Family") -> tuple[str, ...]:
    if isinstance(family, core.NormalMixture):
        parts = ("weight", "loc", "scale")
        return tuple(f"{part}{k + 1}" for k in range(family.count) for part in parts)
    extra = () if isinstance(family, UserFamily) else ("loc", "scale")[: 2 - family.discrete]
    return (*family.shapes, *extra)


def _published(family: "core.Family", parameters: Sequence[float]) -> Floats:
    if not isinstance(family, core.NormalMixture):
        return np.array(parameters[: len(parameter_names(family))], float)
    *shapes, loc, scale = parameters
    table = components(shapes) * [1, scale, scale] + [0, loc, 0]
    return table[table[:, 1].argsort(kind="stable")].ravel()


def _limit(entry: Entry) -> str | None:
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
            runaway = (far > family.reach - 0.05 and held_back) or (far > 5.5 and doubt > 2)
            place += 1
        elif isnan(entry.held[j]):
            runaway = value > 100 * solution.setting.nodes.x[-1] > 0
        if runaway:
            law = f", where it becomes {family.limit}" if family.limit and value > 1 else ""
            if family.name == "lognorm" and value < 1:
                law = ", where it becomes norm"
            return (
                f"{family.name} fits x only in the limit as {name} runs to the end of its range"
                f"{law}. The density is sound, but {name}={value:.3g} is no estimate; consider "
                "the limiting family."
            )
    return None


@dataclass(frozen=True, eq=False)
class DistributionFit(Frozen):
    """A fitted distribution. It keeps a copy of the data, for inference and plots.

    Attributes
    ----------
    family : str
        The name of the family.
    params : ndarray
        The parameters in SciPy's order, fixed ones included. A mixture has the weight, loc and
        scale of each component, from left to right.
    names : tuple of str
        Their names.
    resolution : float
        The step to which the sample was taken to be rounded, or 0.
    limit : str or None
        A message, if the family fits only as a shape runs to the end of its range.
    alternatives : tuple of DistributionFit
        The other families, and sizes of mixture, that competed, from best to worst.
    """

    family: str
    params: Floats
    names: tuple[str, ...]
    resolution: float
    limit: str | None
    alternatives: tuple["DistributionFit", ...]
    _entry: Entry = field(repr=False)
    _sample: Sample = field(repr=False)
    _failures: tuple[str, ...] = field(repr=False)

    @classmethod
    def build(
        cls, entries: Sequence[Entry], failures: Sequence[str], sample: Sample
    ) -> "DistributionFit":
        entry, family = entries[0], entries[0].solution.setting.family
        return cls(
            family.name, frozen(_published(family, entry.solution.parameters)),
            parameter_names(family), 0.0 if family.discrete else sample.resolution, _limit(entry),
            tuple(cls.build([one], (), sample) for one in entries[1:]),
            entry, sample, tuple(failures),
        )  # fmt: skip

    def __repr__(self) -> str:
        return f"DistributionFit({self.family}: {named_values(self.names, self.params)})"

    @property
    def _family(self) -> "core.Family":
        return self._entry.solution.setting.family

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        with np.errstate(all="ignore"), hushed(self._family):
            yield

    @cached_property
    def distribution(self) -> Any:
        """The frozen SciPy distribution, or None for a caller's log density."""
        if isinstance(self._family, core.NormalMixture):
            from rhofast.families._mixture import NormalMixture

            return NormalMixture(self.params.reshape(-1, 3), name=self.family)()
        if isinstance(self._family, UserFamily):
            return None
        whole = (*self._family.integers, *["loc"] * self._family.discrete)
        pairs = zip(self.names, self.params.tolist(), strict=True)
        values = [int(value) if name in whole else value for name, value in pairs]
        return scipy_twin(self._family).law(*values)

    @cached_property
    def upsilon(self) -> float:
        """Υ over the families that competed or, for one, against its best response."""
        if self._entry.upsilon is not None:
            return float(self._entry.upsilon)
        with self._quietly():
            return best_response(self._entry.solution)

    @cached_property
    def _shares(self) -> Floats:
        """The chance that each distinct value is no outlier."""
        with self._quietly():
            own, outliers, _ = split_density(self._entry.solution, Nodes(self._sample, None))
            return np.nan_to_num(1 / (1 + np.exp(outliers - own)))

    @cached_property
    def outliers(self) -> Flags:
        """For each input row, whether it more likely came from the outliers than the family."""
        flags = self._shares < 0.5
        if not flags.any():
            return frozen(np.zeros(len(self._sample.observed), bool))
        return frozen(flags[self._sample.places()])

    @cached_property
    def distance(self) -> float | None:
        """Kolmogorov's distance to the sample without its outliers; None for a log density."""
        if self.distribution is None:
            return None
        sample, weights = self._sample, self._sample.weights * self._shares
        with self._quietly():
            if sample.intervals is None:
                picked = np.unique(np.linspace(0, len(sample.x) - 1, 1000).astype(int))
                ranks = (weights.cumsum() - weights / 2)[picked] / weights.sum()
                return float(np.abs(self.distribution.cdf(sample.x[picked]) - ranks).max())
            levels = np.linspace(0, 1, 201)[1:-1]
            return float(np.abs(self._imputed_cdf(levels) - levels).max())

    def _imputed_cdf(self, levels: Floats) -> Floats:
        """Return the sample's share under some quantiles, with each interval spread as fitted."""
        weights = self._sample.weights * self._shares
        low, high = self.distribution.cdf(self._sample.intervals)
        below = [weights @ ((p - low) / (high - low + 1e-12)).clip(0, 1) for p in levels]
        return np.array(below) / weights.sum()

    @property
    def fits(self) -> bool | None:
        """Whether `distance` is small enough for chance; None for a log density."""
        if self.distance is None:
            return None
        return bool(self.distance**2 * (self._sample.weights @ self._shares) < _WORST_DISTANCE**2)

    @cached_property
    def _draws(self) -> Floats:
        entry = self._entry
        with self._quietly():
            draws = draw_parameters(entry.robust or entry.solution, entry.held, self._sample)
        if isinstance(self._family, core.NormalMixture):
            return np.array([_published(self._family, one) for one in draws[::4]])
        return draws[:, : len(self.params)]

    @cached_property
    def standard_errors(self) -> Floats:
        """Half the width of each 68% interval. That of a fixed parameter is 0."""
        low, high = np.quantile(self._draws, [0.158655, 0.841345], axis=0)
        return frozen(high / 2 - low / 2)

    def confidence_interval(self, level: float = 0.95) -> Floats:
        """Return the lower and upper limit of each parameter, with shape (k, 2)."""
        tail = (1 - read_level(level)) / 2
        low, high = np.quantile(self._draws, [tail, 1 - tail], axis=0, method="nearest")
        return np.column_stack([np.minimum(low, self.params), np.maximum(high, self.params)])

    def summary(self, level: float = 0.95) -> str:
        """Return a table of the parameters, the flagged rows, and any comparison of families."""
        from rhofast._distributions.summary import summarise

        return summarise(self, read_level(level))

    def plot(self) -> "Figure":
        """Draw the density over the data, and a Q-Q plot. Needs the `plot` extra."""
        from rhofast._distributions.plot import draw

        return draw(self)
