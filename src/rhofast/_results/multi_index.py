"""The result of `multi_index`."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from rhofast._data import Encoder, Table
from rhofast._data.validation import Flags, Floats, Indices, frozen
from rhofast._engine.inference import t_quantile
from rhofast._results.common import Frozen, by_input_row, outlier_line, read_level
from rhofast._results.multi_index_effects import Effect, effects
from rhofast._results.multi_index_plot import Cloud, draw
from rhofast._results.multi_index_summary import Component, components_by_term, index_name, tables
from rhofast._results.text import Text
from rhofast._smoothers.scattered.model import Model
from rhofast._smoothers.scattered.surface import Surface
from rhofast._smoothers.scattered.units import Units
from rhofast._smoothers.scattered.weighting import Weighting
from rhofast.families import ErrorLaw


@dataclass(frozen=True, eq=False)
class MultiIndex(Frozen):
    """A fitted sum of functions of linear indices. It keeps a copy of the data, for plots.

    Attributes
    ----------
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
    noise : float
        The scale of the error of a typical row of unit weight: for Gaussian errors, its deviation.
    errors : rhofast.families.ErrorLaw
        The chosen law of the errors.
    estimate, residuals, outliers : ndarray
        One for each input row. Omitted rows, and those of weight zero, are NaN and False.
    components : tuple of ndarray
        Each block's function at each input row.
    remainder : ndarray
        What forests add at each input row: all 0 unless they predict better than the components
        alone. With it and the estimate's mean, the components sum to the estimate.
    """

    structure: str
    names: tuple[str, ...]
    directions: Floats
    partition: tuple[tuple[int, ...], ...]
    bandwidths: Floats
    noise: float
    errors: ErrorLaw
    estimate: Floats = field(repr=False)
    residuals: Floats = field(repr=False)
    outliers: Flags = field(repr=False)
    components: tuple[Floats, ...] = field(repr=False)
    _X: Floats = field(repr=False)
    _surface: Surface = field(repr=False)
    _units: Units = field(repr=False)
    _encoder: Encoder = field(repr=False)
    _omit: bool = field(repr=False)
    _deviation: float = field(repr=False)
    _spare: float = field(repr=False)
    _varying: bool = field(repr=False)
    _response_name: str = field(repr=False)

    @classmethod
    def build(
        cls, model: Model, structure: str, weighting: Weighting, table: Table, units: Units,
        places: Indices, omit: bool, surface: Surface,
    ) -> MultiIndex:  # fmt: skip
        """`places` gives each row of the table its point in the model."""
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
        estimate = units.level + units.size * surface.values(columns)
        flags = weighting.flags[places]
        with np.errstate(over="ignore", invalid="ignore"):
            residuals = table.y - estimate
        return cls(
            structure, table.encoder.names, frozen(directions),
            tuple(tuple(range(*pair)) for pair in pairwise(stops)), frozen(np.array(bandwidths)),
            float(weighting.noise * units.size * units.weight**0.5), weighting.law,
            by_input_row(estimate, kept, np.nan), by_input_row(residuals, kept, np.nan),
            by_input_row(flags, kept, False),
            tuple(by_input_row(values, kept, np.nan) for _, values in parts),
            np.array(table.X), surface, units, table.encoder, omit,
            units.size * (model.variance * weighting.inflation) ** 0.5,
            max(model.points.n_sound - model.freedom, 2.0), weighting.varying, table.response_name,
        )  # fmt: skip

    @property
    def n_samples(self) -> int:
        """The number of rows fitted."""
        return len(self._X)

    @cached_property
    def remainder(self) -> Floats:
        columns, surface = self._units.columns(self._X), self._surface
        added = self._units.size * (surface.values(columns) - surface.smooth_values(columns))
        return by_input_row(added - added.mean(), ~np.isnan(self.estimate), np.nan)

    def _apply(self, function: Any, X: Any) -> Floats:
        matrix = self._encoder.transform(X, self._omit)
        usable, result = ~np.isnan(matrix).any(axis=1), np.full(len(matrix), np.nan)
        if usable.any():
            result[usable] = function(self._units.columns(matrix[usable]))
        return result

    def predict(self, X: Any) -> Floats:
        """Return the fit at each row of X.

        Past the range of an index in the data, its function goes on for about an eighth of
        that range, and then stays level.
        """
        return self._units.level + self._units.size * self._apply(self._surface.values, X)

    def mean_interval(self, X: Any, level: float = 0.95) -> Floats:
        """Return a pointwise band for `predict(X)`, with shape (rows, 2)."""
        factor = t_quantile(self._spare, read_level(level)) * self._deviation
        halves = factor * np.sqrt(self._apply(self._surface.variances, X))
        return self.predict(X)[:, None] + np.outer(halves, [-1, 1])

    def summary(self) -> str:
        """Return the structure, the errors, the flagged rows, and a table of the indices."""
        count = self.n_samples
        omitted = f" ({len(self.estimate) - count} omitted)" * (count < len(self.estimate))
        lines = [f"Multi-index fit of {self._response_name} on {count} rows{omitted}", ""]
        lines.append(f"Structure: {self.structure}")
        varying = " at a typical row; it varies with X" * self._varying
        lines += [
            f"Errors:    {self.errors}, scale {self.noise:.4g}{varying}",
            outlier_line(self.outliers),
        ]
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
        fitted, sources = ~np.isnan(self.estimate), self._encoder.sources or {}
        firsts = {str(name): str(one.levels[0]) for name, one in sources.items() if one.levels}
        return draw(
            self._by_term, self._effects,
            Cloud(self._X, self.residuals[fitted], self.outliers[fitted]), self.names,
            lambda direction: index_name(direction, self.names, self._encoder.terms, 3),
            self._response_name, firsts,
        )  # fmt: skip
