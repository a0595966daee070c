"""The panels of `MultiIndex.plot`: one for each component."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
lazy from matplotlib.figure import Figure

from rhofast._results.multi_index import index_name
from rhofast._results.plotting import FLAGGED, LINE, panels, pinned, scatter, thinned

if TYPE_CHECKING:
    from rhofast._results.multi_index import MultiIndex


def draw(result: MultiIndex) -> Figure:
    figure, axes = panels(max(len(result.partition), 1))
    fitted = np.flatnonzero(~np.isnan(result.estimate))
    shown = thinned(result.outliers[fitted])
    rows = fitted[shown]
    flags, residuals = result.outliers[rows], result.residuals[rows]
    if not result.partition:
        scatter(axes[0], rows.astype(float), residuals, flags)
        axes[0].set(xlabel="row", ylabel="residual", title="A constant")
    for k, (axis, block) in enumerate(zip(axes, result.partition, strict=False)):
        indices, values = result._indices[shown][:, block].T, result.components[k][rows]
        labels = [index_name(result.directions[row], result.names, 3) for row in block]
        if len(block) == 1:
            across, _ = scatter(axis, indices[0], values + residuals, flags, tight=True)
            order = np.argsort(across)
            axis.plot(across[order], values[order], color=LINE, linewidth=2)
            axis.set_ylabel(f"partial residual of {result._response_name}")
        else:
            colours = {"c": values + np.where(flags, 0, residuals), "s": 8, "linewidths": 0}
            across, up = (pinned(one, flags) for one in indices)
            points = axis.scatter(across, up, **colours)
            axis.scatter(across[flags], up[flags], s=14, color=FLAGGED, marker="x")
            with suppress(RuntimeError, ValueError):  # too few distinct points to triangulate
                axis.tricontour(across, up, values, 6, colors=LINE, linewidths=0.8)
            figure.colorbar(points, ax=axis, label="partial residual")
            axis.set_ylabel(labels[1])
        axis.set(xlabel=labels[0], title=f"Component {k + 1}")
    if flags.any() and len((result.partition or [[0]])[0]) == 1:
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
