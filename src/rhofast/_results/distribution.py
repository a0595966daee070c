"""The result of `fit`. Flags and inference are computed when first asked for."""

import functools
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from math import isnan, pi
from pathlib import Path
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from rhofast._data.validation import ANY_SHAPE, Flags, Floats, frozen, real_array
from rhofast._densities import tuning
from rhofast._densities.contest import price, split_density
from rhofast._densities.entry import Entry, describe_limit, parameter_names, published
from rhofast._densities.heaps import Heaps
from rhofast._densities.inference import Draws, draw_parameters
from rhofast._densities.law import RecordedLaw, scipy_distribution
from rhofast._densities.nodes import Nodes
from rhofast._densities.plain import best_response
from rhofast._densities.sample import Sample
from rhofast._densities.verdict import flags_a_tail, kolmogorov_distance
from rhofast._dispatch import core
from rhofast._engine.inference import Spread, covariance_root
from rhofast._engine.selection.comparison import Ranked
from rhofast._results.common import named_values, read_level
from rhofast._results.distribution_plot import FitPicture, draw
from rhofast._results.distribution_summary import FamilyRow, FitReport, ParameterRow, summarise
from rhofast._results.estimates import Estimates, Quantity
from rhofast.families._catalogue import MIXTURE, UserFamily
from rhofast.families._scipy import CircularFamily, hushed

_DERIVED_DRAWS = 4000  # the most draws at which a function of the parameters is evaluated
_LIBRARY_FILES = (str(Path(__file__).parent), functools.__file__.removesuffix(".py"))


@dataclass(frozen=True, eq=False)
class DistributionFit(Estimates):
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
    atoms : dict
        Each value with a heap that the family cannot explain, and the mass that it has of its own.
    limit : str or None
        A message, if the family fits only as a shape runs to the end of its range.
    alternatives : tuple of DistributionFit
        The whole fits of the families, and sizes of mixture, that lost, from best to worst.
    """

    family: str
    params: Floats
    names: tuple[str, ...]
    resolution: float
    atoms: dict[float, float]
    limit: str | None
    alternatives: tuple[DistributionFit, ...]
    _entry: Entry = field(repr=False)
    _sample: Sample = field(repr=False)
    _failures: tuple[str, ...] = field(repr=False)
    _heaps: Heaps | None = field(repr=False)

    @classmethod
    def build(
        cls, entries: Sequence[Entry], failures: Sequence[str], sample: Sample, heaps: Heaps | None
    ) -> DistributionFit:
        """`sample` is what the families were fitted to, which leaves out the heaps."""
        entry, family = entries[0], entries[0].solution.setting.family
        result = cls(
            family.name, frozen(published(family, entry.solution.parameters)),
            parameter_names(family), 0.0 if family.discrete else sample.resolution,
            heaps.atoms(entry.solution, sample) if heaps else {}, describe_limit(entry),
            tuple(cls.build([one], (), sample, heaps) for one in entries[1:]),
            entry, sample, tuple(failures), heaps,
        )  # fmt: skip
        whole = heaps.whole if heaps else sample
        if isinstance(whole.observed, np.memmap):  # flag the rows now, and let the file go
            vars(result).update(
                outliers=result.outliers,
                _sample=sample._replace(observed=sample.x),
                _heaps=heaps and heaps._replace(whole=whole._replace(observed=whole.x)),
            )
        return result

    def __repr__(self) -> str:
        return f"DistributionFit({self.family}: {named_values(self.names, self.params)})"

    @property
    def _family(self) -> core.DensityFamily:
        return self._entry.solution.setting.family

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        with np.errstate(all="ignore"), hushed(self._family):
            yield

    @cached_property
    def distribution(self) -> Any:
        """The family alone, as a frozen SciPy distribution; None for a caller's log density."""
        own = isinstance(self._family, UserFamily)
        return None if own else scipy_distribution(self._entry.solution)

    def _law_around(self, centre: float) -> RecordedLaw:
        """Return the law of a recorded value. One of angles covers the turn around `centre`."""
        if self.distribution is None:
            raise ValueError(
                "family is a log density, which has no distribution function; evaluate it at "
                "params, or fit a scipy.stats.rv_continuous."
            )
        window, atoms = self._sample.truncation, self.atoms
        if isinstance(self._family, CircularFamily):
            half = pi * self.params[-1]
            window = low, _ = centre - half, centre + half
            atoms = {low + (value - low) % (2 * half): mass for value, mass in atoms.items()}
        return RecordedLaw(self._entry.solution, window, atoms)

    @cached_property
    def _law(self) -> RecordedLaw:
        return self._law_around(self._entry.solution.parameters[-2])

    @cached_property
    def _sample_law(self) -> RecordedLaw:
        return self._law_around(self._sample.x[0] / 2 + self._sample.x[-1] / 2)

    def pdf(self, x: Any) -> Floats:
        """Return the density within the truncation. It integrates to 1 less the atoms' mass.

        For a discrete family it is the probability of each value, atoms included.
        """
        return self._law.pdf(real_array(x, "x", ANY_SHAPE))[()]

    def cdf(self, x: Any) -> Floats:
        """Return the chance that a recorded value is at most x. It jumps at each atom."""
        return self._law.cdf(real_array(x, "x", ANY_SHAPE))[()]

    def ppf(self, q: Any) -> Floats:
        """Return the quantiles of a recorded value, atoms included."""
        levels = real_array(q, "q", ANY_SHAPE)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError("q has values outside [0, 1]; pass probabilities.")
        return self._law.ppf(levels)[()]

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Floats:
        """Draw values by `ppf`. `random_state` is a seed or a NumPy generator."""
        return self.ppf(np.random.default_rng(random_state).random(size))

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
        return (self._heaps.whole if self._heaps else self._sample).total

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
        flags = self._sample.by_row(self._nodes.x, self._shares < 0.5)
        if (heaps := self._heaps) is None:
            return frozen(flags)
        by_value = np.empty(len(heaps.at), bool)
        by_value[~heaps.at] = flags
        by_value[heaps.at] = heaps.gross(self._sample, self._entry.held[-2])
        return frozen(heaps.whole.by_row(heaps.whole.x, by_value))

    @cached_property
    def distance(self) -> float | None:
        """Kolmogorov's distance to the sample less outliers and atoms; None for a log density."""
        if self.distribution is None:
            return None
        with self._quietly():
            weights = self._nodes.weights * self._shares
            return kolmogorov_distance(self._sample_law, self._nodes, weights)

    @cached_property
    def fits(self) -> bool | None:
        """Whether `distance` is small enough for chance, and the outliers are few and no tail."""
        if self.distance is None:
            return None
        count = float(self._nodes.weights @ self._shares)
        sound = count > (1 - tuning.SUSPECT_SHARE) * self._sample.total
        with self._quietly():
            sound = sound and not flags_a_tail(self._sample_law, self._nodes, self._shares < 0.5)
        return sound and self.distance**2 * count < tuning.WORST_DISTANCE**2

    @cached_property
    def _draws(self) -> Draws:
        entry = self._entry
        with self._quietly():
            draws = draw_parameters(entry.robust or entry.solution, entry.held, self._sample)
        if not draws.converged:
            warnings.warn(
                f"the sampler behind the intervals of {self.family} did not converge, so they may "
                "be too narrow; the data hardly determine some parameter, so hold it with fixed, "
                "or choose a simpler family.",
                skip_file_prefixes=_LIBRARY_FILES,
            )
        if isinstance(self._family, core.NormalMixture):
            thinned = draws.parameters[:: 1 + len(draws.parameters) // _DERIVED_DRAWS]
            return Draws(np.array([published(self._family, one) for one in thinned]))
        return draws

    @cached_property
    def standard_errors(self) -> Floats:
        """Half the width of each 68% interval. That of a fixed parameter is 0."""
        low, high = np.quantile(
            self._draws.parameters[:, : len(self.params)], [0.158655, 0.841345], axis=0
        )
        return frozen(high / 2 - low / 2)

    @cached_property
    def covariance(self) -> Floats:
        """That of `params`, with the squares of `standard_errors` on its diagonal."""
        draws, errors = self._draws.parameters[:, : len(self.params)], self.standard_errors
        # A posterior need have no variance, so the correlations come from winsorised draws.
        draws = draws.clip(*np.quantile(draws, [0.005, 0.995], axis=0))
        varied = errors > 0
        correlations = np.zeros((len(errors), len(errors)))
        if varied.any():
            scaled = (draws - self.params)[:, varied] / errors[varied]
            correlations[np.ix_(varied, varied)] = np.corrcoef(scaled.T)
        return frozen(correlations * np.outer(errors, errors))

    @cached_property
    def _spread(self) -> Spread:
        root = covariance_root(self.covariance) * (self.standard_errors > 0)[:, None]
        return Spread(root, np.full(len(root), max(self.n_samples - 1, 1.0)), False)

    def _limits(self, quantity: Quantity, size: int, level: float) -> Floats:
        draws = self._draws.parameters[:, : len(self.params)]
        values = [quantity(one) for one in draws[:: 1 + len(draws) // _DERIVED_DRAWS]]
        tail = (1 - level) / 2
        return np.asarray(np.nanquantile(values, [tail, 1 - tail], axis=0, method="nearest"))

    def confidence_interval(self, level: float = 0.95) -> Floats:
        """Return the lower and upper limit of each parameter, with shape (k, 2)."""
        held = np.vstack(
            [self._draws.limits(read_level(level))[:, : len(self.params)], self.params]
        )
        return np.column_stack([held.min(axis=0), held.max(axis=0)])

    @property
    def _label(self) -> str:
        return self.family + f" of {len(self.params) // 3}" * (self.family == MIXTURE)

    @cached_property
    def ranking(self) -> tuple[Ranked, ...]:
        """This fit and its `alternatives`, from best to worst, as for `select_model`.

        Each `penalty` is that of the free parameters, and each `errors` is None.
        """
        each = price(self._sample) / 4
        return tuple(
            Ranked(one._label, one._entry.size, None, each * one._entry.size, one.upsilon)
            for one in (self, *self.alternatives)
        )

    def _family_row(self) -> FamilyRow:
        flagged = float(self._nodes.weights @ (self._shares < 0.5))
        size = self._entry.size
        return FamilyRow(self._label, self.upsilon, size, flagged, self.distance, self.fits)

    def summary(self, level: float = 0.95) -> str:
        """Return a table of the parameters, the flagged rows, and any comparison of families."""
        level, parameters = read_level(level), []
        for j, limits in enumerate(self.confidence_interval(level)):
            free = self.family == MIXTURE or isnan(self._entry.held[j])
            error = self.standard_errors[j] if free else None
            parameters.append(ParameterRow(self.names[j], self.params[j], error, limits))
        compared = (self, *self.alternatives) if self.alternatives or self._failures else ()
        report = FitReport(
            label=self._label, n_samples=self.n_samples, resolution=self.resolution,
            parameters=parameters, outliers=self.outliers, atoms=self.atoms,
            distance=self.distance, fits=self.fits, limit=self.limit,
            families=[one._family_row() for one in compared], failures=self._failures,
            heaped=bool(self._sample.weights.max() > max(0.05 * self._sample.total, 4)),
        )  # fmt: skip
        return summarise(report, level)

    def plot(self) -> Figure:
        """Draw the density over the data, and a Q-Q plot or, if censored, a Kaplan-Meier curve."""
        if self._sample.rows is not None:
            raise ValueError("plot() draws univariate fits; this one has several columns.")
        with self._quietly():
            law = None if self.distribution is None else self._sample_law
            return draw(FitPicture(
                self._family, self.params, law, self._sample, self._heaps, self.atoms, self._nodes,
                self._shares < 0.5,
            ))  # fmt: skip
