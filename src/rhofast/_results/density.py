"""The result of `density`."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from rhofast._data.frames import column_names, is_frame
from rhofast._data.validation import ANY_SHAPE, Floats, real_array, refuse
from rhofast._results.density_plot import plot_curve, plot_map
from rhofast._results.text import Text
from rhofast._smoothers.density.estimate import Estimate
from rhofast._smoothers.density.islands import Islands

_PLOTTED = np.linspace(0.002, 0.998, 600)  # quantiles to draw at, so that no narrow peak is missed


class Density:
    """A smooth density, with the methods of a frozen SciPy distribution.

    In two dimensions, points have their coordinates along the last axis.

    Attributes
    ----------
    ndim : int
        1 or 2.
    bounds : tuple
        (low, high), or one such pair for each column. The density is positive between them.
    edges : tuple
        Likewise, the values at which the sample was found to stop abruptly, or None.
    atoms : dict
        The mass of each value that has one of its own. It is a narrow spike of the density.
    """

    def __init__(
        self, found: Estimate, islands: Islands, order: slice, n_rows: int, names: list[str] | None
    ) -> None:
        self._found, self._order, self._n_rows, self._names = found, order, n_rows, names
        warps = found.surface.warps
        self.ndim, self._islands = len(warps), islands
        self.atoms = {
            value: float(mass * share)
            for part, share in zip(*islands, strict=True)
            for value, mass in part.atoms.items()
        }
        self._bounds = tuple(warp.bounds for warp in warps)[order]
        # A sheared axis mixes both columns, so its edges are not reported as a column's.
        sheared = [False, bool(found.surface.slope)]
        self._edges = tuple(
            (None, None) if sheared[k] else warp.edges for k, warp in enumerate(warps)
        )[order]
        self.bounds = self._bounds if self.ndim == 2 else self._bounds[0]
        self.edges = self._edges if self.ndim == 2 else self._edges[0]

    def _at(self, function: Callable[[Floats], Floats], x: Any) -> Any:
        if self._names and is_frame(x):
            labels = {str(label): label for label in column_names(x, "x")}
            if set(self._names) <= set(labels):
                x = np.array([real_array(x[labels[name]], "x", (1,)) for name in self._names]).T
        points = real_array(x, "x", ANY_SHAPE)
        refuse(np.isnan(np.atleast_1d(points)), "x", "NaN", "drop or replace them")
        if self.ndim == 2 and points.shape[-1:] != (2,):
            raise ValueError(f"x has shape {points.shape}; pass (m, 2), a row for each point.")
        values = function(points.reshape(-1, self.ndim).T[self._order])
        is_table = self.ndim == 2 or (points.ndim == 2 and points.shape[1] == 1)
        return values.reshape(points.shape[:-1] if is_table else points.shape)[()]

    def pdf(self, x: Any) -> Any:
        """Return the density at some points."""
        return np.exp(self.logpdf(x))

    def logpdf(self, x: Any) -> Any:
        """Return the log of the density, which is finite within `bounds`."""
        return self._at(self._islands.logpdf, x)

    def cdf(self, x: Any) -> Any:
        """Return the mass at or below some points, in every coordinate."""
        return self._at(self._islands.cdf, x)

    def ppf(self, q: Any) -> Any:
        """Return the quantiles at some levels, in one dimension."""
        if self.ndim == 2:
            raise ValueError("a density of two columns has no quantiles; fit one column for them.")
        levels = real_array(q, "q", ANY_SHAPE)
        flat = levels.ravel()
        refuse(~((flat >= 0) & (flat <= 1)), "q", "impossible", "pass levels from 0 to 1")
        return self._islands.ppf(flat).reshape(levels.shape)[()]

    def rvs(self, size: int | tuple[int, ...] = (), random_state: Any = None) -> Any:
        """Draw from the density. `random_state` is a seed or a NumPy generator."""
        shape = np.broadcast_shapes(size)
        points = self._islands.draw(prod(shape), np.random.default_rng(random_state))
        return points[self._order].T.reshape(shape if self.ndim == 1 else (*shape, 2))[()]

    def plot(self) -> Figure:
        """Draw the density and, in one dimension, the bandwidth at each place."""
        if self.ndim == 2:
            ranges = np.quantile(self.rvs(20_000, 0), [0.005, 0.995], axis=0).T
            return plot_map(self.pdf, ranges, self._bounds, self._names or ["x[0]", "x[1]"])
        quantiles = self.ppf(_PLOTTED)
        x = np.union1d(np.linspace(quantiles[0], quantiles[-1], len(quantiles)), quantiles)
        name = self._names[0] if self._names else "x"
        return plot_curve(x, self.pdf(x), self._islands.bandwidths(x), self.atoms, name)

    def summary(self) -> Text:
        """Describe the fit, and what was found in the sample."""
        lines = [f"Density of {self._n_rows} rows, worth {self._found.size:.0f} independent ones"]
        names = self._names or (["x"] if self.ndim == 1 else ["x[0]", "x[1]"])
        steps = self._found.steps[self._order]
        for name, (low, high), edges, step in zip(
            names, self._bounds, self._edges, steps, strict=True
        ):
            notes = [f"{name}: from {low:g} to {high:g}"]
            notes += [f"an edge at {edge:.6g}" for edge in edges if edge is not None]
            lines.append(", ".join(notes + [f"rounded to {step:.3g}"] * bool(step)))
        if self.ndim == 1:
            quartiles = self.ppf([0.25, 0.5, 0.75])
            lines.append("Quartiles:  " + ", ".join(f"{x:.6g}" for x in quartiles))
            lines.append(
                "Bandwidths: " + ", ".join(f"{h:.3g}" for h in self._islands.bandwidths(quartiles))
            )
        lines += [f"Atom:       {mass:.1%} at {value:g}" for value, mass in self.atoms.items()]
        return Text("\n".join(lines))

    def __repr__(self) -> str:
        return str(self.summary())
