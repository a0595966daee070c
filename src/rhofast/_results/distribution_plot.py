"""The two panels of `DistributionFit.plot`."""

from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib.figure import Figure

from rhofast._data.validation import Flags, Floats
from rhofast._densities.heaps import Heaps
from rhofast._densities.histogram import choose_bins
from rhofast._densities.law import RecordedLaw
from rhofast._densities.nodes import Nodes
from rhofast._densities.product_limit import product_limit
from rhofast._densities.sample import Sample
from rhofast._densities.verdict import fitted_ppf
from rhofast._dispatch import core
from rhofast._results.plotting import FLAGGED, KEPT, LINE, panels

_MAX_POINTS = 2000


class FitPicture(NamedTuple):
    """What the panels show of a fitted distribution."""

    family: core.DensityFamily
    params: Floats
    law: RecordedLaw | None  # None for a caller's log density, which has no distribution function
    sample: Sample  # without its heaps
    heaps: Heaps | None
    atoms: dict[float, float]
    nodes: Nodes
    flags: Flags  # for each node


def draw(picture: FitPicture) -> Figure:
    sample, flagged = picture.sample, picture.flags
    figure, (left, right) = panels(2)
    if len(flagged) < len(sample.x):  # a long sample has fewer nodes than values
        flagged = sample._replace(observed=sample.x).by_row(picture.nodes.x, flagged)
    weights = sample.weights * ~flagged
    if sample.censored:
        _draw_censored(left, right, picture, weights)
    else:
        far = sample.x[flagged]
        _draw_density(left, picture, weights, far[:: 1 + len(far) // _MAX_POINTS])
        ranks = (weights.cumsum() - weights / 2)[~flagged] / weights.sum()
        _draw_quantiles(right, picture, sample.x[~flagged], ranks)
    return figure


def _density(picture: FitPicture, grid: Floats) -> Floats:
    if (law := picture.law) is None:
        return np.exp(picture.family.log_density(grid, picture.params.tolist()))
    # The histogram leaves out the heaped values, so the density is rescaled to do the same.
    heaped = law.masses.sum() + law.share * law.cells(law.values, picture.sample.resolution).sum()
    return np.where(np.isin(grid, law.values), np.nan, law.pdf(grid) / (1 - heaped))


def _draw_density(axis: Any, picture: FitPicture, weights: Floats, flagged: Floats) -> None:
    sample, discrete = picture.sample, picture.family.discrete
    edges, totals, _ = choose_bins(sample.x, weights, sample.resolution)
    heights = totals / totals.sum() / np.diff(edges)
    axis.stairs(heights, edges, fill=True, color=KEPT, alpha=0.45, label="unflagged data")
    low = max(edges[0], sample.centre - 8 * sample.spread)
    high = min(edges[-1], sample.centre + 12 * sample.spread)
    low, high = low - 0.06 * (high - low), high + 0.06 * (high - low)
    grid = np.linspace(low, high, 600)
    grid = np.unique(grid.round()) if discrete else grid
    curve = _density(picture, grid)
    axis.plot(
        grid, curve, "o-" if discrete else "-", color=LINE, markersize=3, label=picture.family.name
    )
    if len(flagged):
        style = {"color": FLAGGED, "label": "flagged (far ones at the edge)", "clip_on": False}
        axis.scatter(flagged.clip(low, high), np.zeros(len(flagged)), marker="x", **style)
    for value, mass in picture.atoms.items():
        label = f"atom of {mass:.0%} at {value:.4g}"
        axis.axvline(np.clip(value, low, high), color=FLAGGED, linestyle=":", label=label)
    top = min(max(heights.max(), np.nanmax(curve)), 3 / sample.spread)
    axis.set(xlim=(low, high), ylim=(0, 1.08 * top), xlabel="x", ylabel="density", title="Density")
    axis.legend()


def _draw_quantiles(axis: Any, picture: FitPicture, x: Floats, ranks: Floats) -> None:
    shown = np.unique(np.linspace(0, len(x) - 1, _MAX_POINTS).astype(int))
    if picture.law is None:  # integrate the caller's density between the observations
        grid = np.linspace(2 * x[0] - x[len(x) // 4], 2 * x[-1] - x[-1 - len(x) // 4], 20_001)
        masses = np.nan_to_num(_density(picture, grid), posinf=0).cumsum()
        expected = np.interp(ranks[shown], masses / masses[-1], grid)
    else:
        expected = fitted_ppf(picture.law, picture.nodes, ranks[shown])
    axis.scatter(expected, x[shown], s=12, color=KEPT, linewidths=0)
    axis.plot(expected[[0, -1]], expected[[0, -1]], color=LINE, linewidth=1.0)
    axis.set(xlabel=f"quantile of {picture.family.name}", ylabel="unflagged x", title="Q-Q plot")


def _draw_censored(left: Any, right: Any, picture: FitPicture, weights: Floats) -> None:
    """Draw over the observed range alone, since past it the fit is an extrapolation."""
    sample, law = picture.sample, picture.law
    assert sample.intervals is not None and law is not None
    kept = weights > 0
    x, weights, (low, high) = sample.x[kept], weights[kept], np.array(sample.intervals)[:, kept]
    exact = high - low <= 1.001 * sample.resolution
    low, high = np.where(exact, x, low), np.where(exact, x, high)
    ends = np.append(low, high)
    ends = np.concatenate([ends[np.isfinite(ends)], law.values])
    grid = np.linspace(ends.min() - 0.03 * np.ptp(ends), ends.max(), 400)

    left.plot(grid, law.pdf(grid), color=LINE, label=picture.family.name)
    for rows, height, marker, label in (
        (exact, 0.02, "|", "exact"),
        (~exact, 0.06, "+", "censored"),
    ):
        shown = x[rows][:: 1 + rows.sum() // _MAX_POINTS]
        style = {"transform": left.get_xaxis_transform(), "marker": marker, "label": label}
        left.scatter(shown, np.full(len(shown), height), linewidths=0.6, **style)
    left.set(xlabel="x", ylabel="density", title="Density", ylim=(0, None))
    left.legend(loc="center right")

    if (heaps := picture.heaps) is not None:
        low, high = np.append(low, heaps.values), np.append(high, heaps.values)
        weights = np.append(weights, heaps.counts)
    bounded = np.isfinite(low) & np.isfinite(high)
    points = np.unique(low[bounded] / 2 + high[bounded] / 2 if bounded.any() else ends)
    masses = product_limit(points, low, high, weights)
    survival = 1 - masses.cumsum()[:-1] / masses.sum()
    steps = np.concatenate([grid[:1], points, grid[-1:]]), np.append(survival, survival[-1])
    right.step(*steps, where="post", color=KEPT, label="Kaplan-Meier")
    right.plot(grid, 1 - law.cdf(grid), color=LINE, label=picture.family.name)
    right.set(xlabel="x", ylabel="chance of a larger value", title="Survival")
    right.legend()
