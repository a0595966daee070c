"""The result of `fit`. Flags and inference are computed when first asked for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from rhofast._data.validation import Flags, Floats, frozen
from rhofast._densities import tuning
from rhofast._densities.contest import split_density
from rhofast._densities.entry import Entry, describe_limit, parameter_names, published
from rhofast._densities.inference import Draws, draw_parameters
from rhofast._densities.nodes import Nodes
from rhofast._densities.plain import best_response
from rhofast._densities.sample import Sample
from rhofast._dispatch import core
from rhofast._results.common import Frozen, named_values, read_level
from rhofast.families._catalogue import UserFamily, scipy_twin
from rhofast.families._scipy import hushed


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
    alternatives: tuple[DistributionFit, ...]
    _entry: Entry = field(repr=False)
    _sample: Sample = field(repr=False)
    _failures: tuple[str, ...] = field(repr=False)

    @classmethod
    def build(
        cls, entries: Sequence[Entry], failures: Sequence[str], sample: Sample
    ) -> DistributionFit:
        entry, family = entries[0], entries[0].solution.setting.family
        result = cls(
            family.name, frozen(published(family, entry.solution.parameters)),
            parameter_names(family), 0.0 if family.discrete else sample.resolution,
            describe_limit(entry), tuple(cls.build([one], (), sample) for one in entries[1:]),
            entry, sample, tuple(failures),
        )  # fmt: skip
        if isinstance(sample.observed, np.memmap):  # flag the rows now, and let the file go
            vars(result).update(
                outliers=result.outliers, _sample=sample._replace(observed=sample.x)
            )
        return result

    def __repr__(self) -> str:
        return f"DistributionFit({self.family}: {named_values(self.names, self.params)})"

    @property
    def _family(self) -> core.Family:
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

    @property
    def n_samples(self) -> float:
        """The number of observations, each counted by its weight."""
        return self._sample.total

    @cached_property
    def _nodes(self) -> Nodes:
        """The distinct values or, if they are very many, the nodes that stood for them."""
        if len(self._sample.x) > tuning.EXACT_VALUES:
            return self._entry.solution.setting.nodes
        with self._quietly():
            return Nodes(self._sample, None)

    @cached_property
    def _shares(self) -> Floats:
        """The chance that each node is no outlier."""
        with self._quietly():
            own, outliers, _ = split_density(self._entry.solution, self._nodes)
            return np.nan_to_num(1 / (1 + np.exp(outliers - own)))

    @cached_property
    def outliers(self) -> Flags:
        """For each input row, whether it more likely came from the outliers than the family."""
        return frozen(self._sample.by_row(self._nodes.x, self._shares < 0.5))

    @cached_property
    def distance(self) -> float | None:
        """Kolmogorov's distance to the sample without its outliers; None for a log density."""
        if self.distribution is None:
            return None
        nodes, weights = self._nodes, self._nodes.weights * self._shares
        with self._quietly():
            if nodes.intervals is None:
                picked = np.unique(np.linspace(0, len(nodes.x) - 1, 1000).astype(int))
                ranks = (weights.cumsum() - weights / 2)[picked] / weights.sum()
                return float(np.abs(self.distribution.cdf(nodes.x[picked]) - ranks).max())
            levels = np.linspace(0, 1, 201)[1:-1]
            return float(np.abs(self._imputed_cdf(levels) - levels).max())

    def _imputed_cdf(self, levels: Floats) -> Floats:
        """Return the sample's share under some quantiles, with each interval spread as fitted."""
        weights = self._nodes.weights * self._shares
        low, high = self.distribution.cdf(self._nodes.intervals)
        below = [weights @ ((p - low) / (high - low + 1e-12)).clip(0, 1) for p in levels]
        return np.array(below) / weights.sum()

    @property
    def fits(self) -> bool | None:
        """Whether `distance` is small enough for chance, with under 30% of outliers."""
        if self.distance is None:
            return None
        count = float(self._nodes.weights @ self._shares)
        sound = count > (1 - tuning.SUSPECT_SHARE) * self._sample.total
        return sound and self.distance**2 * count < tuning.WORST_DISTANCE**2

    @cached_property
    def _draws(self) -> Draws:
        entry = self._entry
        with self._quietly():
            draws = draw_parameters(entry.robust or entry.solution, entry.held, self._sample)
        if isinstance(self._family, core.NormalMixture):
            return Draws(np.array([published(self._family, one) for one in draws.parameters[::4]]))
        return draws

    @cached_property
    def standard_errors(self) -> Floats:
        """Half the width of each 68% interval. That of a fixed parameter is 0."""
        low, high = np.quantile(
            self._draws.parameters[:, : len(self.params)], [0.158655, 0.841345], axis=0
        )
        return frozen(high / 2 - low / 2)

    def confidence_interval(self, level: float = 0.95) -> Floats:
        """Return the lower and upper limit of each parameter, with shape (k, 2)."""
        held = np.vstack(
            [self._draws.limits(read_level(level))[:, : len(self.params)], self.params]
        )
        return np.column_stack([held.min(axis=0), held.max(axis=0)])

    def summary(self, level: float = 0.95) -> str:
        """Return a table of the parameters, the flagged rows, and any comparison of families."""
        from rhofast._results.distribution_summary import summarise

        return summarise(self, read_level(level))

    def plot(self) -> Figure:
        """Draw the density over the data, and a Q-Q plot. Needs the `plot` extra."""
        from rhofast._results.distribution_plot import draw

        return draw(self)
