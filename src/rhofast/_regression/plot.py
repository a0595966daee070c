"""The three panels of `Regression.plot`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rhofast._plotting import LINE, panels, pinned, scatter
from rhofast._regression import inference
from rhofast._validation import Flags, Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from rhofast._regression.result import Regression

_MAX_POINTS = 5000
_MAX_LABELS = 6


def draw(result: "Regression") -> "Figure":
    figure, axes = panels(3)
    fit, flags = result._fit, result._flags
    shown = np.unique(np.linspace(0, len(flags) - 1, _MAX_POINTS).astype(int))
    shown = np.union1d(shown, np.flatnonzero(flags)[:_MAX_POINTS])
    z, residuals = inference.design_block(fit, shown).T, fit.residuals() * fit.unit
    roots = 1.0 if fit.design.root_weights is None else fit.design.root_weights[shown]
    _draw_fit(axes[0], result, z / np.c_[roots], residuals[shown] / roots, flags[shown])
    residuals *= np.sqrt(fit.design.unit_weight)
    leverage = (z.dot(inference.gram_inverse(fit, (~flags).astype(float))) * z).sum(axis=1)
    rows = shown if result._kept is None else np.flatnonzero(result._kept)[shown]
    _draw_leverage(axes[1], result, leverage, residuals[shown], flags[shown], rows)
    _draw_quantiles(axes[2], result, residuals[~flags])
    return figure


def _draw_fit(axis: Any, result: "Regression", z: Floats, residuals: Floats, flags: Flags) -> None:
    design, fitted = result._fit.design, result._line(z)
    y = fitted + residuals
    if len(result._encoder.names) == 1 and design.mixing is None:
        x = design.centres[0] + design.spreads[0] * z[:, -1]
        grid = np.linspace(pinned(x).min(), pinned(x).max(), 200)
        along = design.coordinates(grid[:, None])
        line, half = result._line(along), result._half_widths(along, 0.95)
        axis.fill_between(grid, line - half, line + half, color="0.88", label="95% band")
        axis.set_xlabel(result._encoder.names[0])
    else:
        x = fitted
        grid = line = np.linspace(pinned(x).min(), pinned(x).max(), 200)
        axis.set_xlabel("fitted value")
    axis.plot(grid, line, color=LINE, linewidth=1.3, label="fit")
    scatter(axis, x, y, flags)
    axis.set(ylabel=result._response_name, title="Fit")
    axis.legend(loc="best" if len(x) < 2000 else "upper left")


def _draw_leverage(
    axis: Any, result: "Regression", leverage: Floats, residuals: Floats, flags: Flags, rows: Any
) -> None:
    scaled = residuals / (result.scale or 1.0)
    axis.axhline(0, color=LINE, linewidth=0.8)
    leverage, scaled = scatter(axis, leverage, scaled, flags)
    if np.count_nonzero(flags) <= _MAX_LABELS:
        for row, x, y in zip(rows[flags], leverage[flags], scaled[flags], strict=True):
            axis.annotate(row, (x, y), xytext=(-6, -3), textcoords="offset points", ha="right")
    axis.set(
        xlabel="leverage against the unflagged rows",
        ylabel="residual / scale" if result.scale else "residual",
        title="Residuals",
    )


def _draw_quantiles(axis: Any, result: "Regression", residuals: Floats) -> None:
    count, law = len(residuals), result.errors
    ranks = np.unique(np.linspace(0, count - 1, _MAX_POINTS).astype(int))
    expected = (law.ppf((ranks + 0.5) / count) - law.ppf(0.5)) * result.law_scale
    across, _ = scatter(axis, expected, np.sort(residuals)[ranks], np.zeros(len(ranks), bool))
    axis.plot(across[[0, -1]], across[[0, -1]], color=LINE, linewidth=1.0)
    axis.set(xlabel=f"quantile of {law}", ylabel="unflagged residual", title="Q-Q plot")
