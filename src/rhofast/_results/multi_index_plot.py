"""Draw a `multi_index` fit: each component of several terms, and each term's own effect."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib.figure import Figure

from rhofast._data.validation import Flags, Floats
from rhofast._results.multi_index_effects import Effect
from rhofast._results.multi_index_summary import Component
from rhofast._results.plotting import FLAGGED, LINE, panels, pinned, scatter, thinned

_MOST_PANELS = 12
_MOST_LABELS = 20  # of a factor's levels
_GOLDEN = 0.618034


class Cloud(NamedTuple):
    """The fitted rows. Residuals are on the scale of the components."""

    X: Floats
    residuals: Floats
    flags: Flags


def _draw_component(
    figure: Figure, axis: Any, one: Component, cloud: Cloud, label: Callable[[Floats], str]
) -> None:
    indices, flags = one.directions @ cloud.X.T, cloud.flags
    axis.set_xlabel(label(one.directions[0]))
    if len(indices) == 1:
        across, _ = scatter(axis, indices[0], one.values + cloud.residuals, flags, tight=True)
        order = np.argsort(across)
        axis.plot(across[order], one.values[order], color=LINE, linewidth=2)
        return
    across, up = (pinned(index, flags) for index in indices[:2])
    points = axis.scatter(across, up, c=one.values, s=8, linewidths=0)
    axis.scatter(across[flags], up[flags], s=14, color=FLAGGED, marker="x")
    with suppress(RuntimeError, ValueError):  # too few distinct points to triangulate
        axis.tricontour(across, up, one.values, 6, colors=LINE, linewidths=0.8)
    figure.colorbar(points, ax=axis)
    axis.set_ylabel(label(one.directions[1]))


def _draw_effect(
    axis: Any, effect: Effect, cloud: Cloud, names: Sequence[str], first: str | None
) -> None:
    values = cloud.X[:, effect.columns]
    axis.set(xlabel=effect.term, title=f"Own effect of {effect.term}")
    if len(effect.columns) > 1 and not effect.is_factor:
        axis.set_xlabel(names[effect.columns[0]])
    if not effect.is_factor:
        grid, x = effect.places[:, 0], values[:, 0]
        scatter(axis, x, np.interp(x, grid, effect.own) + cloud.residuals, cloud.flags, tight=True)
        axis.plot(grid, effect.own, color=LINE, linewidth=2)
        return
    order = effect.own.argsort()
    places, own = effect.places[order], effect.own[order]
    levels = ((2 * values - 1) @ (2 * places - 1).T).argmax(axis=1)
    jitter = 0.5 * (np.arange(len(levels)) * _GOLDEN % 1 - 0.5)
    scatter(axis, levels + jitter, own[levels] + cloud.residuals, cloud.flags, tight=True)
    ticks = np.arange(len(own))
    axis.hlines(own, ticks - 0.4, ticks + 0.4, color=LINE, linewidth=2)
    dummies = [names[j].partition("[")[2].removeprefix("T.")[:-1] or "1" for j in effect.columns]
    first = first or ("0" if dummies == ["1"] else "(first)")
    labels = [dummies[row.argmax()][:14] if row.any() else first[:14] for row in places]
    step = -(-len(own) // _MOST_LABELS)
    axis.set_xticks(ticks[::step], labels[::step], rotation=90 * (len("".join(labels)) > 30))


def draw(
    components: Sequence[Component], effects: Sequence[Effect], cloud: Cloud,
    names: Sequence[str], label: Callable[[Floats], str], quantity: str,
    firsts: Mapping[str, str],
) -> Figure:  # fmt: skip
    """`label` names an index, and `quantity` is what the components add up to.

    `firsts` has each factor's first level, which has no dummy.
    """
    shown = thinned(cloud.flags)
    cloud = Cloud(cloud.X[shown], cloud.residuals[shown], cloud.flags[shown])
    joint = [(k, one) for k, one in enumerate(components, 1) if len(one.terms) > 1]
    # A numeric column of a single index is seen in that index. Any other gets its own panel.
    apart = {
        term
        for one in components
        for term in one.terms
        if len(one.terms) == 1 or len(one.directions) > 1
    }
    joint = joint[: _MOST_PANELS // 3]
    own = [one for one in effects if one.is_factor or one.term in apart]
    own = own[: _MOST_PANELS - len(joint)]
    figure, axes = panels(max(len(joint) + len(own), 1))
    for axis in axes:
        axis.set_ylabel(f"partial residual of {quantity}")
    if not components:
        scatter(axes[0], shown.astype(float), cloud.residuals, cloud.flags)
        axes[0].set(xlabel="row", title="A constant")
    for axis, (number, one) in zip(axes, joint, strict=False):
        _draw_component(figure, axis, one._replace(values=one.values[shown]), cloud, label)
        axis.set_title(f"Component {number}")
    for axis, effect in zip(axes[len(joint) :], own, strict=False):
        _draw_effect(axis, effect, cloud, names, firsts.get(effect.term))
    keys = max((axis.get_legend_handles_labels() for axis in axes), key=lambda one: len(one[0]))
    if keys[0]:
        figure.legend(*keys, loc="outside lower center", ncols=2)
    return figure
