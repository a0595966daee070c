"""What the plots share. Matplotlib is imported only when one is drawn."""

from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from rhofast._data.validation import Flags, Floats, Indices, import_extra

KEPT, FLAGGED, LINE = "#3b6ea5", "#c8402f", "#222222"
_ACROSS = 4
_MAX_POINTS = 5000
_FAR = 5.0  # a flagged row this many ranges beyond the others is drawn at the edge
_LABEL_SIZE = (0.3, 0.06)  # as shares of a panel


def panels(count: int) -> tuple[Figure, list[Any]]:
    """Return a figure with some axes, in rows of at most _ACROSS."""
    pyplot = import_extra("matplotlib.pyplot", "plot")
    n_rows, n_columns = -(-count // _ACROSS), min(count, _ACROSS)
    figure = pyplot.figure(
        figsize=(max(4.3 * n_columns + 0.2, 7), 3.9 * n_rows), layout="constrained"
    )
    axes = [figure.add_subplot(n_rows, n_columns, k + 1) for k in range(count)]
    for axis in axes:  # long numbers would run into each other
        axis.locator_params(axis="x", nbins=4)
    return figure, axes


def thinned(flags: Flags) -> Indices:
    """Return the rows to draw: an even sample, and the flagged ones."""
    even = np.linspace(0, len(flags) - 1, _MAX_POINTS).astype(np.intp)
    return np.union1d(even, np.flatnonzero(flags)[:_MAX_POINTS])


def scatter(
    axis: Any, x: Floats, y: Floats, flags: Flags, tight: bool = False
) -> tuple[Floats, Floats]:
    """Draw the rows, and return where. If `tight`, only the unflagged ones set the scale of y."""
    across, up = pinned(x, flags), pinned(y, flags, 0.0 if tight else _FAR)
    far, size = (across != x) | (up != y), 22 if len(x) < 500 else 6
    style = {"s": size, "color": KEPT, "alpha": 0.7, "linewidths": 0}
    axis.scatter(across[~flags & ~far], up[~flags & ~far], **style)
    if (flags & ~far).any():
        style = {"s": size + 10, "color": FLAGGED, "marker": "x", "label": "flagged"}
        axis.scatter(across[flags & ~far], up[flags & ~far], **style)
    if far.any():
        colours = np.where(flags[far], FLAGGED, KEPT)
        axis.scatter(across[far], up[far], s=size + 10, c=colours, marker="D", label="off scale")
    return across, up


def pinned(values: Floats, flags: Flags, reach: float = _FAR) -> Floats:
    """Move flagged values that would flatten the others to the edge of the panel."""
    kept = values[~flags] if not flags.all() else values
    extent = np.ptp(kept)
    near = np.abs(values - values.clip(kept.min(), kept.max())) <= reach * extent
    if near.all() or not extent:
        return values.clip(-1e300, 1e300)
    margin = 0.08 * np.ptp(values[near])
    return values.clip(values[near].min() - margin, values[near].max() + margin)


def label_points(axis: Any, x: Floats, y: Floats, labels: Indices) -> None:
    """Number some points. Those that are too close to be told apart share one label."""
    (left, right), (bottom, top) = axis.get_xlim(), axis.get_ylim()
    places = np.column_stack([(x - left) / (right - left), (y - bottom) / (top - bottom)])
    waiting = np.ones(len(x), bool)
    for k in np.argsort(-y):
        if waiting[k]:
            near = waiting & (np.abs(places - places[k]) < _LABEL_SIZE).all(axis=1)
            waiting &= ~near
            side = 1 if places[k, 0] < 0.5 else -1
            edge = x[near].max() if side > 0 else x[near].min()
            axis.annotate(
                ", ".join(map(str, labels[near])), (edge, y[k]), xytext=(7 * side, 0),
                textcoords="offset points", ha="left" if side > 0 else "right", va="center",
            )  # fmt: skip
