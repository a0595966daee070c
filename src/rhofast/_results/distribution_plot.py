"""The two panels of `DistributionFit.plot`."""

from typing import TYPE_CHECKING, Any

import numpy as np
lazy from matplotlib.figure import Figure

from rhofast._data.validation import Floats
from rhofast._densities.histogram import choose_bins
from rhofast._results.plotting import FLAGGED, KEPT, LINE, panels

if TYPE_CHECKING:
    from rhofast._results.distribution import DistributionFit

_MAX_POINTS = 2000


def draw(result: DistributionFit) -> Figure:
    sample = result._sample
    if sample.rows is not None:
        raise ValueError("plot() draws univariate fits; this one has several columns.")
    figure, (left, right) = panels(2)
    flagged = result._shares < 0.5
    if len(flagged) < len(sample.x):
        flagged = sample._replace(observed=sample.x).by_row(result._nodes.x, flagged)
    weights = sample.weights * ~flagged
    with result._quietly():
        if sample.censored:
            _draw_censored(left, right, result)
        else:
            far = sample.x[flagged]
            _draw_density(left, result, weights, far[:: 1 + len(far) // _MAX_POINTS])
            ranks = (weights.cumsum() - weights / 2)[~flagged] / weights.sum()
            _draw_quantiles(right, result, sample.x[~flagged], ranks)
    return figure


def _density(result: DistributionFit, grid: Floats) -> Floats:
    if result.distribution is None:
        return np.exp(result._family.log_density(grid, result.params.tolist()))
    return (
        result.distribution.pmf(grid) if result._family.discrete else result.distribution.pdf(grid)
    )


def _draw_density(axis: Any, result: DistributionFit, weights: Floats, flagged: Floats) -> None:
    sample, discrete = result._sample, result._family.discrete
    totals, edges = choose_bins(sample.x, weights, sample.resolution)
    heights = totals / totals.sum() / np.diff(edges)
    axis.stairs(heights, edges, fill=True, color=KEPT, alpha=0.45, label="unflagged data")
    low = max(edges[0], sample.centre - 8 * sample.spread)
    high = min(edges[-1], sample.centre + 12 * sample.spread)
    low, high = low - 0.06 * (high - low), high + 0.06 * (high - low)
    grid = np.linspace(low, high, 600)
    grid = np.unique(grid.round()) if discrete else grid
    curve = _density(result, grid)
    axis.plot(grid, curve, "o-" if discrete else "-", color=LINE, markersize=3, label=result.family)
    if len(flagged):
        style = {"color": FLAGGED, "label": "flagged (far ones at the edge)", "clip_on": False}
        axis.scatter(flagged.clip(low, high), np.zeros(len(flagged)), marker="x", **style)
    top = min(max(heights.max(), np.nanmax(curve)), 3 / sample.spread)
    axis.set(xlim=(low, high), ylim=(0, 1.08 * top), xlabel="x", ylabel="density", title="Density")
    axis.legend()


def _draw_quantiles(axis: Any, result: DistributionFit, x: Floats, ranks: Floats) -> None:
    shown = np.unique(np.linspace(0, len(x) - 1, _MAX_POINTS).astype(int))
    if result.distribution is None:  # integrate the caller's density between the observations
        grid = np.linspace(2 * x[0] - x[len(x) // 4], 2 * x[-1] - x[-1 - len(x) // 4], 20_001)
        masses = np.nan_to_num(_density(result, grid), posinf=0).cumsum()
        expected = np.interp(ranks[shown], masses / masses[-1], grid)
    else:
        expected = result.distribution.ppf(ranks[shown])
    axis.scatter(expected, x[shown], s=12, color=KEPT, linewidths=0)
    axis.plot(expected[[0, -1]], expected[[0, -1]], color=LINE, linewidth=1.0)
    axis.set(xlabel=f"quantile of {result.family}", ylabel="unflagged x", title="Q-Q plot")


def _draw_censored(left: Any, right: Any, result: DistributionFit) -> None:
    """Censored values have no histogram, so spread each over its interval as the fit would."""
    sample = result._sample
    assert sample.intervals is not None
    levels = np.linspace(0.005, 0.995, 199)
    grid = result.distribution.ppf(levels)
    left.plot(grid, result.distribution.pdf(grid), color=LINE, label=result.family)
    exact = sample.intervals[1] - sample.intervals[0] <= 1.001 * sample.resolution
    for kept, height, marker, label in (
        (exact, 0.0, "|", "exact"),
        (~exact, 0.04, "+", "censored"),
    ):
        x = sample.x[kept][:: 1 + len(exact) // _MAX_POINTS].clip(grid[0], grid[-1])
        style = {"transform": left.get_xaxis_transform(), "marker": marker, "label": label}
        left.scatter(x, np.full(len(x), 0.02 + height), linewidths=0.6, **style)
    left.set(xlabel="x", ylabel="density", title="Density")
    left.legend()
    ranks = result._imputed_cdf(levels)
    # Past the last exact value the ranks are the fit's own, and show nothing.
    ends = sample.x[exact] if exact.sum() > 1 else sample.x
    seen = (grid >= ends[0]) & (grid <= ends[-1]) | np.isclose(levels, 0.5)
    _draw_quantiles(right, result, grid[seen], ranks[seen].clip(1e-9, 1 - 1e-9))
