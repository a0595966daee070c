"""The three panels of a regression's plot."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib.figure import Figure

from rhofast._data.validation import TINY, Flags, Floats, Indices
from rhofast._results.plotting import LINE, label_points, panels, pinned, scatter, thinned

_MAX_LABELS = 6
_N_BINS = 10


class Picture(NamedTuple):
    """What the panels show of each fitted row."""

    fitted: Floats
    observed: Floats
    residuals: Floats  # of a row of unit weight
    scale: float
    quantile: Callable[[Floats], Floats]  # of those residuals
    law: str
    x: Floats | None = None  # the predictor, if there is only one
    label: str = "fitted value"
    band: Callable[[Floats], tuple[Floats, Floats]] | None = None  # the fit along x, and its limits


def draw(
    picture: Picture, flags: Flags, shown: Indices, leverages: Floats, numbers: Indices, name: str
) -> Figure:
    """`leverages` and `numbers`, the places in the input, are those of the rows `shown`."""
    figure, axes = panels(3)
    _draw_fit(axes[0], picture, shown, flags[shown])
    axes[0].set(ylabel=name, title="Fit")
    residuals = picture.residuals
    _draw_leverage(axes[1], picture.scale, leverages, residuals[shown], flags[shown], numbers)
    _draw_quantiles(axes[2], picture, residuals[~flags])
    return figure


def _draw_fit(axis: Any, picture: Picture, shown: Indices, flags: Flags) -> None:
    x = (picture.fitted if picture.x is None else picture.x)[shown]
    grid = line = np.linspace(pinned(x, flags).min(), pinned(x, flags).max(), 200)
    if picture.band is not None:
        line, limits = picture.band(grid)
        axis.fill_between(grid, *limits.T, color="0.88", label="95% band")
    axis.plot(grid, line, color=LINE, linewidth=1.3, label="fit")
    scatter(axis, x, picture.observed[shown], flags)
    axis.set_xlabel(picture.label)
    if len(np.unique(picture.observed[shown].round(9))) == 2:
        _draw_averages(axis, x[~flags], picture.observed[shown][~flags])
    axis.legend(loc="best")


def _draw_averages(axis: Any, x: Floats, y: Floats) -> None:
    """Average y in bins along x, since a cloud of zeros and ones shows nothing of the fit."""
    order = x.argsort()
    # Bins are equal in the share of the rows plus the share of the fitted total. By rows alone,
    # the few with a high risk would all fall in one bin.
    shares = np.linspace(0, 1, len(x)) + (x[order] - x.min()).cumsum() / (
        np.sum(x - x.min()) + TINY
    )
    bins = np.unique((shares * _N_BINS / 2).astype(int).clip(max=_N_BINS - 1), return_inverse=True)[
        1
    ]
    across, up = (np.bincount(bins, one[order]) / np.bincount(bins) for one in (x, y))
    axis.scatter(across, up, s=36, color=LINE, marker="s", label="average", zorder=3)


def _draw_leverage(
    axis: Any, scale: float, leverage: Floats, residuals: Floats, flags: Flags, rows: Any
) -> None:
    scaled = residuals / (scale or 1.0)
    axis.axhline(0, color=LINE, linewidth=0.8)
    leverage, scaled = scatter(axis, leverage, scaled, flags)
    if np.count_nonzero(flags) <= _MAX_LABELS:
        label_points(axis, leverage[flags], scaled[flags], rows[flags])
    axis.set(
        xlabel="leverage against the unflagged rows",
        ylabel="residual / scale" if scale else "residual",
        title="Residuals",
    )


def _draw_quantiles(axis: Any, picture: Picture, residuals: Floats) -> None:
    plain = np.zeros(len(residuals), bool)
    ranks = thinned(plain)
    expected = picture.quantile((ranks + 0.5) / len(residuals))
    across, _ = scatter(axis, expected, np.sort(residuals)[ranks], plain[ranks])
    axis.plot(across[[0, -1]], across[[0, -1]], color=LINE, linewidth=1.0)
    axis.set(xlabel=f"quantile of {picture.law}", ylabel="unflagged residual", title="Q-Q plot")
