"""The panels of `Smoothing.plot`. A 3-D array is shown by its middle slice on the first axis."""

from typing import TYPE_CHECKING, Any

import numpy as np
lazy from matplotlib.figure import Figure

from rhofast._data.validation import Floats
from rhofast._results.plotting import FLAGGED, KEPT, LINE, panels

if TYPE_CHECKING:
    from rhofast._results.smoothing import Smoothing

_COLOURS = (FLAGGED, "#e08a00", "#b23fb0", LINE)
_MAX_POINTS = 6000
_AVERAGED = "Cells averaged"  # the inverse of the degrees of freedom at a cell


def draw(result: Smoothing) -> Figure:
    ndim = result.data.squeeze().ndim
    blocks = [k for k, block in enumerate(result.partition) if len(block) < ndim]
    local = result.freedom is not None
    blocks = [] if local else blocks
    figure, axes = panels(min(ndim, 2) + len(blocks) + local)
    rng, size = np.random.default_rng(0), result.data.size
    cells = np.sort(rng.choice(size, min(size, _MAX_POINTS), replace=False))
    points = np.column_stack(np.unravel_index(cells, result.data.shape)) * result.spacing
    if ndim == 1:
        x = points.sum(axis=1)
        _draw_curve(axes[0], x, result.data.flat[cells], result.estimate.flat[cells], _COLOURS[0])
        axes[0].set(title=f"Estimate: {result.structure}")
        if result.freedom is not None:
            axes[1].semilogy(x, 1 / result.freedom.flat[cells], color=LINE)
            axes[1].set(title=_AVERAGED)
        return figure
    _draw_images(figure, axes, result)
    if local:
        return figure
    for axis, k in zip(axes[2:], blocks, strict=True):
        indices = points @ result.directions[list(result.partition[k])].T
        values = result.components[k].flat[cells]
        if indices.shape[1] == 1:
            partial = values + result.data.flat[cells] - result.estimate.flat[cells]
            _draw_curve(axis, indices[:, 0], partial, values, _COLOURS[k])
            axis.set(ylabel="partial residual")
        else:
            figure.colorbar(axis.scatter(*indices.T, c=values, s=8), ax=axis)
            axis.set(ylabel=_index_name(result.directions[result.partition[k][1]]))
        direction = result.directions[result.partition[k][0]]
        axis.set(xlabel=_index_name(direction), title=f"Component {k + 1}")
    return figure


def _index_name(direction: Floats) -> str:
    return f"index along ({', '.join(f'{value:.2f}' for value in direction)})"


def _draw_curve(axis: Any, x: Floats, data: Floats, fit: Floats, colour: str) -> None:
    order = np.argsort(x)
    axis.scatter(x, data, s=4, color=KEPT, alpha=0.3 if len(x) > 500 else 0.8, linewidths=0)
    axis.plot(x[order], fit[order], color=colour, linewidth=2)


def _draw_images(figure: Any, axes: Any, result: Smoothing) -> None:
    shown = [axis for axis, length in enumerate(result.data.shape) if length > 1][-2:]
    part = tuple(slice(None) if k in shown else n // 2 for k, n in enumerate(result.data.shape))
    steps = result.spacing[shown]
    height, width = (np.array(result.data.shape)[shown] - 0.5) * steps
    low, high = np.nanquantile(result.data, [0.01, 0.99])
    style = {"extent": (-steps[1] / 2, width, height, -steps[0] / 2), "vmin": low, "vmax": high}
    style["aspect"] = "equal" if 1 / 4 < height / width < 4 else "auto"
    titles = ("Data" + " (middle slice)" * (result.data.ndim > 2), f"Estimate: {result.structure}")
    for axis, values, title in zip(axes[:2], (result.data, result.estimate), titles, strict=True):
        image = axis.imshow(values[part], **style)
        axis.set(title=title, xlabel=f"axis {shown[1]}", ylabel=f"axis {shown[0]}")
    figure.colorbar(image, ax=axes[1], shrink=0.8)
    if result.freedom is not None:
        style |= {"vmin": None, "vmax": None, "norm": "log", "cmap": "magma"}
        figure.colorbar(axes[2].imshow(1 / result.freedom[part], **style), ax=axes[2], shrink=0.8)
        axes[2].set(title=_AVERAGED, xlabel=f"axis {shown[1]}")
        return
    centre = np.array([width, height]) / 2
    for k, block in enumerate(result.partition if "isotropic" not in result.structure else ()):
        for row in block:
            tip = centre + 0.4 * min(width, height) * result.directions[row, shown[::-1]]
            arrow = {"arrowstyle": "-|>", "color": _COLOURS[k], "linewidth": 2}
            axes[1].annotate("", tip, centre, arrowprops=arrow)
