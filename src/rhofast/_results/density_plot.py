"""Plots of a smooth density."""

from collections.abc import Callable, Sequence

import numpy as np
lazy from matplotlib.figure import Figure

from rhofast._data.validation import Floats
from rhofast._results.plotting import FLAGGED, KEPT, panels


def plot_curve(
    x: Floats, heights: Floats, bandwidths: Floats, atoms: dict[float, float], name: str
) -> Figure:
    figure, (left, right) = panels(2)
    left.fill_between(x, heights, color=KEPT, alpha=0.25, linewidth=0)
    left.plot(x, heights, color=KEPT)
    left.set(xlabel=name, ylabel="density", ylim=(0, None))
    if atoms:  # their spikes would flatten the rest
        apart = np.abs(x[:, None] - list(atoms)).min(axis=1) > 2 * bandwidths
        left.set_ylim(0, 1.3 * heights[apart if apart.any() else ~apart].max())
        for value, mass in atoms.items():
            left.axvline(value, color=FLAGGED, label=f"{mass:.0%} at {value:g}")
        left.legend()
    right.semilogy(x, bandwidths, color=KEPT)
    right.set(xlabel=name, ylabel="bandwidth")
    return figure


def plot_map(
    pdf: Callable[[Floats], Floats],
    ranges: Floats,
    bounds: Sequence[tuple[float, float]],
    names: Sequence[str],
) -> Figure:
    figure, (axis,) = panels(1)
    x, y = (
        np.linspace(max(1.1 * low - 0.1 * high, least), min(1.1 * high - 0.1 * low, most), 200)
        for (low, high), (least, most) in zip(ranges, bounds, strict=True)
    )
    filled = axis.contourf(x, y, pdf(np.stack(np.meshgrid(x, y), axis=-1)), 12, cmap="Blues")
    figure.colorbar(filled, label="density")
    axis.set(xlabel=names[0], ylabel=names[1])
    return figure
