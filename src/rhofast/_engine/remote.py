"""The screen of X: groups of rows that are detached in a column, in y, or only jointly.

The far end of a column is often the best information there is, so being remote is no fault. A
group is set aside only if it harms the fit to the rows nearer in, and y does not vouch for it. It
goes or stays whole: choosing among its rows by their responses would bias the fit.
"""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf, log1p, sqrt
from typing import Literal, NamedTuple

import numpy as np

from rhofast._data.validation import TINY, Flags, Floats
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.gaps import Gap
from rhofast._engine.model import Model
from rhofast._engine.objective import Fit, predictor, sampled

Way = Literal["column", "jointly", "response"]


class Group(NamedTuple):
    """Rows that are remote in one way."""

    members: Flags
    way: Way
    size: float  # their median distance from the centre
    reach: float  # the greatest distance of a row nearer in

    @property
    def harm_allowed(self) -> float:
        """Far enough out in a column, a group sets its slope alone, however little others
        object."""
        alone = self.size / self.reach / tuning.ALONE if self.way == "column" else 0.0
        return tuning.HARM / (1 + min(alone, tuning.HARM) ** 2)


def _projection(rows: core.Rows, weights: Floats) -> Floats:
    return predictor(rows, np.concatenate([np.zeros(rows.n_implicit), weights]))


def _is_wild(model: Model, gross: Flags, members: Flags) -> bool:
    """Return whether the fit to the other rows misses some rows by far, and all by much the
    same."""
    others = ~(gross | members)
    if np.count_nonzero(others) <= model.rows.n_params:
        return False
    sizes = np.abs(model.misfits(predictor(model.rows, model.fit(others).coefficients)))
    low, high = (core.quantile(sizes[members], share) for share in (0.25, 0.75))
    return low > tuning.WILD * max(core.quantile(sizes[others], 0.5), (high - low) / 2)


def _bands(values: Floats, way: Way, gap: Gap, is_wild: Callable[[Flags], bool]) -> Iterator[Group]:
    """Yield the detached groups of some values. Many rows need a wide gap, unless they are wild."""
    histogram = core.tally_sizes(values)
    cuts = core.find_cuts(histogram, gap.uncrowded().rule)
    if not cuts:
        return
    sizes, surer = np.abs(values), core.find_cuts(histogram, gap.rule)
    if cuts != surer and (way == "response" or not is_wild(sizes >= cuts[-1])):
        cuts = surer
    for outer, inner in zip([inf, *cuts], cuts, strict=False):
        members = (sizes >= inner) & (sizes < outer)
        if members.any():
            reach = sizes.max(where=sizes < inner, initial=TINY)
            yield Group(members, way, core.quantile(sizes[members], 0.5), float(reach))


def _groups(model: Model, gross: Flags, y: Floats | None, gap: Gap) -> list[Group]:
    rows, is_wild = model.rows, partial(_is_wild, model, gross)
    width, groups = rows.n_params - rows.n_implicit, list[Group]()
    for j in core.gapped_columns(rows, gap.uncrowded().rule):
        groups += _bands(_projection(rows, 1.0 * (np.arange(width) == j)), "column", gap, is_wild)
    if (offsets := model.offsets) is not None:
        offsets = offsets - np.median(offsets[rows.spread(tuning.PILOT_ROWS)])
        groups += _bands(offsets, "column", gap, is_wild)
    found = np.logical_or.reduce([one.members for one in groups]) if groups else None
    index = rows.spread(tuning.PILOT_ROWS)
    index = index if found is None else index[~found[index]]
    if 1 < width < len(index) / 5:
        direction, middle, along = core.lopsided_direction(sampled(rows, index))
        if gap.uncrowded().cut(along) < inf:
            along = _projection(rows, direction) - middle
            groups += _bands(along if found is None else along * ~found, "jointly", gap, is_wild)
    return groups if y is None else [*groups, *_bands(y, "response", gap, is_wild)]


def _spread_over(model: Model, flags: Flags) -> Model:
    order = model.rows.spread(len(flags))
    index = order[flags[order]]
    return model.take(index[:: 1 + len(index) // tuning.PILOT_ROWS])


def _is_vouched_for(model: Model, base: Fit, others: Flags, group: Group) -> bool:
    """Return whether y follows a group most of the way to the edge of the other rows, and no
    further than the fit does. A relation that levels off does; a code of 999 has an ordinary y."""
    own, rest = _spread_over(model, group.members), _spread_over(model, others)
    columns, bulk, coefficients = own.rows.data, rest.rows.data, base.coefficients
    eta, slopes = predictor(own.rows, coefficients), coefficients[own.rows.n_implicit :]
    if (offsets := model.offsets) is not None:
        centre = np.median(offsets[others])
        columns, bulk = (
            np.vstack([one.rows.data, -one.rows.response - centre]) for one in (own, rest)
        )
        slopes = np.append(slopes, 1.0)
    # `remote` is the part of the group's X that is far out. `edge` is as much of it as others have.
    if group.way == "jointly":
        remote = np.outer(columns.mean(axis=1) - bulk.mean(axis=1), np.ones(own.rows.n_rows))
        edge = remote * (group.reach / group.size)
    else:
        inside = columns.clip(bulk.min(axis=1, keepdims=True), bulk.max(axis=1, keepdims=True))
        remote, edge = columns * (inside != columns), inside * (inside != columns)
    typical = np.abs(rest.misfits(predictor(rest.rows, coefficients))).mean() + TINY
    # Summed afresh: taking a huge code's part off `eta` would round the other columns' away.
    drawn_in = coefficients[: own.rows.n_implicit].sum() + slopes @ (
        columns - remote + tuning.FOLLOWED * edge
    )
    drawn_in -= 0.0 if offsets is None else columns[-1]  # `misfits` adds the offset itself
    near, far = (
        (own.misfits(one) * np.sign(slopes @ edge) / typical).clip(-tuning.CLIP, tuning.CLIP)
        for one in (drawn_in, eta)
    )
    return bool(
        near.sum() > tuning.CONFIRMATION * sqrt(len(near)) and core.quantile(far, 0.5) < tuning.CLIP
    )


def _disagrees(model: Model, others: Flags, group: Group) -> bool:
    base, both = model.fit(others), others | group.members
    if group.way != "response" and _is_vouched_for(model, base, others, group):
        return False
    # By chance, each further coefficient that the group sets adds a degree of freedom.
    own = model.rows.take(np.flatnonzero(group.members))
    freedom = core.leverages(model.rows.weighted(both), own).sum()
    # The others' dispersion is an estimate, so the harm is an F statistic, which chance can
    # inflate.
    spare = np.count_nonzero(others) - model.rows.n_params
    harm = spare * log1p(max(base.harm(model.fit(both).coefficients), 0) / spare)
    return bool(harm > group.harm_allowed + 2 * max(freedom - 1, 0))


def with_remote(model: Model, gross: Flags, y: Floats | None, gap: Gap) -> Flags:
    """Add the remote groups that disagree to some gross rows. The nearest are judged first.

    `y` is the standardised response, if it has no bounds.
    """
    groups = sorted(_groups(model, gross, y, gap), key=lambda one: one.size)
    for k, group in enumerate(groups):
        members = group.members & ~gross
        if members.any():
            others = ~np.logical_or.reduce([gross, *(one.members for one in groups[k:])])
            most = 2 * np.count_nonzero(others) > len(others) + model.rows.n_params
            if most and _disagrees(model, others, group._replace(members=members)):
                gross = gross | members
    return gross
