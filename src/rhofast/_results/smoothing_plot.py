"""The panels of `Smoothing.plot`. A 3-D array is shown by its middle slice on the first axis."""

from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib.figure import Figure

from rhofast._data.validation import Floats
from rhofast._results.plotting import FLAGGED, KEPT, LINE, panels

_COLOURS = (FLAGGED, "#e08a00", "#b23fb0", LINE)
_MAX_POINTS = 6000
_AVERAGED = "Cells averaged"  # the inverse of the degrees of freedom at a cell


class ArrayPicture(NamedTuple):
    """What the panels show. Each field is as in `Smoothing`."""

    data: Floats
    estimate: Floats
    spacing: Floats
    structure: str
    directions: Floats
    partition: tuple[tuple[int, ...], ...]
    components: tuple[Floats, ...]
    freedom: Floats | None


def draw(picture: ArrayPicture) -> Figure:
    ndim = picture.data.squeeze().ndim
    blocks = [k for k, block in enumerate(picture.partition) if len(block) < ndim]
    local = picture.freedom is not None
    blocks = [] if local else blocks
    figure, axes = panels(min(ndim, 2) + len(blocks) + local)
    rng, size = np.random.default_rng(0), picture.data.size
    cells = np.sort(rng.choice(size, min(size, _MAX_POINTS), replace=False))
    points = np.column_stack(np.unravel_index(cells, picture.data.shape)) * picture.spacing
    if ndim == 1:
        x = points.sum(axis=1)
        _draw_curve(axes[0], x, picture.data.flat[cells], picture.estimate.flat[cells], _COLOURS[0])
        axes[0].set(title=f"Estimate: {picture.structure}")
        if picture.freedom is not None:
            axes[1].semilogy(x, 1 / picture.freedom.flat[cells], color=LINE)
            axes[1].set(title=_AVERAGED)
        return figure
    _draw_images(figure, axes, picture)
    if local:
        return figure
    for axis, k in zip(axes[2:], blocks, strict=True):
        indices = points @ picture.directions[list(picture.partition[k])].T
        values = picture.components[k].flat[cells]
        if indices.shape[1] == 1:
            partial = values + picture.data.flat[cells] - picture.estimate.flat[cells]
            _draw_curve(axis, indices[:, 0], partial, values, _COLOURS[k])
            axis.set(ylabel="partial residual")
        else:
            figure.colorbar(axis.scatter(*indices.T, c=values, s=8), ax=axis)
            axis.set(ylabel=_index_name(picture.directions[picture.partition[k][1]]))
        direction = picture.directions[picture.partition[k][0]]
        axis.set(xlabel=_index_name(direction), title=f"Component {k + 1}")
    return figure


def _index_name(direction: Floats) -> str:
    return f"index along ({', '.join(f'{value:.2f}' for value in direction)})"


def _draw_curve(axis: Any, x: Floats, data: Floats, fit: Floats, colour: str) -> None:
    order = np.argsort(x)
    axis.scatter(x, data, s=4, color=KEPT, alpha=0.3 if len(x) > 500 else 0.8, linewidths=0)
    axis.plot(x[order], fit[order], color=colour, linewidth=2)


def _draw_images(figure: Any, axes: Any, picture: ArrayPicture) -> None:
    shown = [axis for axis, length in enumerate(picture.data.shape) if length > 1][-2:]
    part = tuple(slice(None) if k in shown else n // 2 for k, n in enumerate(picture.data.shape))
    steps = picture.spacing[shown]
    height, width = (np.array(picture.data.shape)[shown] - 0.5) * steps
    low, high = np.nanquantile(picture.data, [0.01, 0.99])
    style = {"extent": (-steps[1] / 2, width, height, -steps[0] / 2), "vmin": low, "vmax": high}
    style["aspect"] = "equal" if 1 / 4 < height / width < 4 else "auto"
    titles = (
        "Data" + " (middle slice)" * (picture.data.ndim > 2),
        f"Estimate: {picture.structure}",
    )
    for axis, values, title in zip(axes[:2], (picture.data, picture.estimate), titles, strict=True):
        image = axis.imshow(values[part], **style)
        axis.set(title=title, xlabel=f"axis {shown[1]}", ylabel=f"axis {shown[0]}")
    figure.colorbar(image, ax=axes[1], shrink=0.8)
    if picture.freedom is not None:
        style |= {"vmin": None, "vmax": None, "norm": "log", "cmap": "magma"}
        figure.colorbar(axes[2].imshow(1 / picture.freedom[part], **style), ax=axes[2], shrink=0.8)
        axes[2].set(title=_AVERAGED, xlabel=f"axis {shown[1]}")
        return
    centre = np.array([width, height]) / 2
    for k, block in enumerate(picture.partition if "isotropic" not in picture.structure else ()):
        for row in block:
            tip = centre + 0.4 * min(width, height) * picture.directions[row, shown[::-1]]
            arrow = {"arrowstyle": "-|>", "color": _COLOURS[k], "linewidth": 2}
            axes[1].annotate("", tip, centre, arrowprops=arrow)
