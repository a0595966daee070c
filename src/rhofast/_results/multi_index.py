"""The result of `multi_index`."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.figure import Figure

from rhofast._data import Encoder, Table
from rhofast._data.validation import Flags, Floats, Indices, frozen
from rhofast._engine.inference import t_quantile
from rhofast._results.common import Frozen, by_input_row, outlier_line, read_level
from rhofast._results.multi_index_effects import Effect, effects
from rhofast._results.multi_index_plot import Cloud, draw
from rhofast._results.multi_index_summary import Component, components_by_term, index_name, tables
from rhofast._results.offsets import new_offsets
from rhofast._results.text import Text
from rhofast._smoothers.scattered.bands import Band
from rhofast._smoothers.scattered.fitted import Fitted, Mean
from rhofast._smoothers.scattered.surface import FittedSurface
from rhofast._smoothers.scattered.units import Units
from rhofast.families import ErrorLaw
from rhofast.families._responses import ResponseLaw


@dataclass(frozen=True, eq=False)
class MultiIndex(Frozen):
    """A fitted sum of functions of linear indices. It keeps a copy of the data, for plots.

    Attributes
    ----------
    family : str
        "gaussian", or that of `rhofast.glm`.
    structure : str
        The chosen structure. It is an estimate, not a test.
    names : tuple of str
        The columns.
    directions : ndarray, shape (indices, columns)
        Unit rows, in the units of X.
    partition : tuple of tuple of int
        The rows of `directions` that each component depends on, strongest first.
    bandwidths : ndarray, shape (indices,)
        For each direction, h such that a wave of length 2πh is about halved; inf for a polynomial.
    scale : float
        The deviation of the error of a typical row of unit weight. With a family, the root of
        Pearson's dispersion.
    errors : rhofast.families.ErrorLaw or ResponseLaw
        The law whose likelihood was used. The fit is the mean even if it is wrong.
    fitted, residuals, outliers : ndarray
        One for each input row. Omitted rows, and those of weight zero, are NaN and False.
    components : tuple of ndarray
        Each block's function at each input row.
    remainder : ndarray
        What forests add at each input row: all 0 unless they predict better than the components
        alone. With it and the mean of the fit, the components sum to `fitted`:
        with a family, to its link, less the offset.
    """

    family: str
    structure: str
    names: tuple[str, ...]
    directions: Floats
    partition: tuple[tuple[int, ...], ...]
    bandwidths: Floats
    scale: float
    errors: ErrorLaw | ResponseLaw
    fitted: Floats = field(repr=False)
    residuals: Floats = field(repr=False)
    outliers: Flags = field(repr=False)
    components: tuple[Floats, ...] = field(repr=False)
    _X: Floats = field(repr=False)
    _surface: FittedSurface = field(repr=False)
    _units: Units = field(repr=False)
    _encoder: Encoder = field(repr=False)
    _omit: bool = field(repr=False)
    _band: Band = field(repr=False)
    _mean: Mean = field(repr=False)
    _offset_name: str | None = field(repr=False)
    _working_residuals: Floats = field(
        repr=False
    )  # in the units of the components, as the link gives them
    _varying: bool = field(repr=False)
    _response_name: str = field(repr=False)

    @classmethod
    def build(
        cls, fitted: Fitted, surface: FittedSurface, family: str, structure: str, table: Table,
        places: Indices, offset: Floats, offset_name: str | None, omit: bool,
    ) -> MultiIndex:  # fmt: skip
        """`places` gives each row of the table its place among those that were fitted."""
        model, units, mean = fitted.model, fitted.units, fitted.mean
        columns, kept = units.columns(table.X), table.kept
        parts = []
        for piece, coefficients in surface.live:
            values = piece.splines(piece.term.directions @ columns).evaluate(coefficients)
            parts.append((piece, (values - values.mean()) * units.size))
        parts.sort(key=lambda part: -np.abs(part[1]).mean())
        rows, bandwidths = list[Floats](), list[float]()
        for piece, _ in parts:
            for row, bandwidth in zip(piece.term.directions, piece.bandwidths(), strict=True):
                own = row * (units.spreads.min() / units.spreads)
                length = np.hypot.reduce(own, initial=0.0)
                rows.append(own / length * np.sign(own[np.abs(row).argmax()]) + 0.0)
                bandwidths.append(bandwidth * units.spreads.min() / length)
        directions = np.zeros((len(rows), len(units.varies)))
        directions[:, units.varies] = np.reshape(rows, (len(rows), len(units.spreads)))
        stops = np.cumsum([0, *(len(piece.sizes) for piece, _ in parts)]).tolist()
        fit = surface.values(columns, model.points.workers)
        predictor = (units.level + units.size * fit).clip(*mean.limits)
        estimate, flags = mean(predictor, offset), fitted.flags[places]
        with np.errstate(over="ignore", invalid="ignore"):
            residuals = table.y - estimate
            working = residuals / (mean.unit * mean.link.slope(predictor + offset))
        return cls(
            family, structure, table.encoder.names, frozen(directions),
            tuple(tuple(range(*pair)) for pair in pairwise(stops)), frozen(np.array(bandwidths)),
            fitted.noise, fitted.law,
            by_input_row(estimate, kept, np.nan), by_input_row(residuals, kept, np.nan),
            by_input_row(flags, kept, False),
            tuple(by_input_row(values, kept, np.nan) for _, values in parts),
            np.array(table.X), surface, units, table.encoder, omit,
            Band.of(model, fitted.groups), mean, offset_name, by_input_row(working, kept, np.nan),
            fitted.varying, table.response_name,
        )  # fmt: skip

    @property
    def n_samples(self) -> int:
        """The number of rows fitted."""
        return len(self._X)

    @property
    def noise(self) -> float:
        """Another name for `scale`."""
        return self.scale

    @property
    def estimate(self) -> Floats:
        """Another name for `fitted`."""
        return self.fitted

    @cached_property
    def remainder(self) -> Floats:
        columns, surface = self._units.columns(self._X), self._surface
        added = self._units.size * (surface.values(columns) - surface.smooth_values(columns))
        return by_input_row(added - added.mean(), ~np.isnan(self.fitted), np.nan)

    def _apply(self, function: Any, X: Any) -> Floats:
        matrix = self._encoder.transform(X, self._omit)
        usable, result = ~np.isnan(matrix).any(axis=1), np.full(len(matrix), np.nan)
        if usable.any():
            result[usable] = function(self._units.columns(matrix[usable]))
        return result

    def _sum_and_offsets(self, X: Any, offset: ArrayLike | None) -> tuple[Floats, Floats]:
        predictor = self._units.level + self._units.size * self._apply(self._surface.values, X)
        offsets = new_offsets(offset, self._offset_name, X, len(predictor), self._omit)
        return predictor.clip(*self._mean.limits), offsets

    def predict(self, X: Any, *, offset: ArrayLike | None = None) -> Floats:
        """Return the mean at each row of X: for "binomial", the chance of success.

        Past the range of an index in the data, its function goes on for about an eighth of
        that range, and then stays level. By default the offset is the column of X that the fit
        named or, if it named none, 0.
        """
        return self._mean(*self._sum_and_offsets(X, offset))

    def mean_interval(
        self, X: Any, level: float = 0.95, *, offset: ArrayLike | None = None
    ) -> Floats:
        """Return a pointwise band for `predict(X)`, with shape (rows, 2)."""
        factor = t_quantile(self._band.freedom, read_level(level)) * self._units.size

        def half_widths(columns: Floats) -> Floats:
            halves = factor * self._band.deviations(columns)
            if not self._surface.forests:
                return halves
            # Forests have no variance of their own, so the band holds that of the terms alone.
            added = self._surface.values(columns) - self._surface.smooth_values(columns)
            return halves + self._units.size * np.abs(added)

        halves = self._apply(half_widths, X)
        predictor, offsets = self._sum_and_offsets(X, offset)
        return np.column_stack([self._mean(predictor, offsets + side * halves) for side in (-1, 1)])

    def summary(self) -> str:
        """Return the structure, the errors, the flagged rows, and a table of the indices."""
        count = self.n_samples
        omitted = f" ({len(self.fitted) - count} omitted)" * (count < len(self.fitted))
        lines = [f"Multi-index fit of {self._response_name} on {count} rows{omitted}", ""]
        lines.append(f"Structure: {self.structure}")
        varying = " at a typical row; it varies with X" * self._varying
        lines += [
            f"Errors:    {self.errors}, scale {self.scale:.4g}{varying}",
            outlier_line(self.outliers),
        ]
        if size := np.nanmean(np.abs(self.remainder)):
            lines.append(f"Forests:   add detail of mean size {size:.3g} to the components")
        terms = self._encoder.terms
        return Text("\n".join(lines + tables(self._by_term, self._effects, self.names, terms)))

    @cached_property
    def _by_term(self) -> list[Component]:
        blocks = [
            (self.directions[list(block)], self.bandwidths[list(block)], values[~np.isnan(values)])
            for block, values in zip(self.partition, self.components, strict=True)
        ]
        return components_by_term(blocks, self._encoder.terms)

    def _predictor(self, matrix: Floats) -> Floats:
        """Return what the components add up to, but for a constant."""
        return self._units.size * self._surface.smooth_values(self._units.columns(matrix))

    @cached_property
    def _effects(self) -> list[Effect]:
        used = {term for one in self._by_term for term in one.terms}
        terms = {term: own for term, own in self._encoder.terms.items() if term in used}
        return effects(terms, self._X, self._predictor)

    def plot(self) -> Figure:
        """Draw the components and the terms' own effects. Needs the `plot` extra."""
        kept, sources = ~np.isnan(self.fitted), self._encoder.sources or {}
        firsts = {str(name): str(one.levels[0]) for name, one in sources.items() if one.levels}
        return draw(
            self._by_term, self._effects,
            Cloud(self._X, self._working_residuals[kept], self.outliers[kept]), self.names,
            lambda direction: index_name(direction, self.names, self._encoder.terms, 3),
            self._response_name, firsts,
        )  # fmt: skip
