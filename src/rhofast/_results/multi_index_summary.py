"""Describe the components and the terms of `multi_index` in words and tables."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Floats
from rhofast._results.multi_index_effects import Effect
from rhofast._results.text import aligned_table


class Component(NamedTuple):
    directions: Floats
    bandwidths: Floats
    values: Floats  # at each fitted row
    terms: tuple[str, ...]  # those that its indices use


def components_by_term(
    blocks: Sequence[tuple[Floats, Floats, Floats]], terms: Mapping[str, Sequence[int]]
) -> list[Component]:
    """Take each block's directions, bandwidths and values. Those of one term alone become one."""
    found: dict[object, Component] = {}
    for k, (directions, bandwidths, values) in enumerate(blocks):
        used = tuple(term for term, own in terms.items() if directions[:, list(own)].any())
        key = used if len(used) == 1 else k
        values = values + found[key].values if key in found else values
        found[key] = Component(directions, bandwidths, values, used)
    return list(found.values())


def index_name(
    direction: Floats, names: Sequence[str], terms: Mapping[str, Sequence[int]], most: int = 30
) -> str:
    """Write an index as a sum, with at most so many of its terms. A factor is in brackets."""
    used = {term: list(own) for term, own in terms.items() if direction[list(own)].any()}
    if len(used) == 1:
        return next(iter(used))
    ranked, parts = sorted(used, key=lambda term: -np.abs(direction[used[term]]).max()), []
    for term in (term for term in used if term in ranked[:most]):
        j, *more = used[term]
        weighted = f"{'-+'[int(direction[j] > 0)]} {abs(direction[j]):.3g} {names[j]}"
        parts.append(f"+ [{term}]" if more else weighted)
    return " ".join(parts).removeprefix("+ ") + " + ..." * (len(used) > most)


def tables(
    components: Sequence[Component], effects: Sequence[Effect], names: Sequence[str],
    terms: Mapping[str, Sequence[int]],
) -> list[str]:  # fmt: skip
    """Return the summary's lines on the components and, if any has several, on the terms."""
    if not components:
        return []
    table = [["component", "mean size", "bandwidth", "index"]]
    for number, one in enumerate(components, 1):
        size = f"{np.abs(one.values).mean():.3g}"
        for row in range(1 if len(one.terms) == 1 else len(one.directions)):
            width = "none" if np.isinf(one.bandwidths[row]) else f"{one.bandwidths[row]:.3g}"
            index = index_name(one.directions[row], names, terms)
            table.append([str(number), "" if row else size, width, index])
    lines = ["", aligned_table(table, (0, 3))]
    if all(len(one.terms) == 1 for one in components):
        return lines
    table = [["term", "own effect", "in interactions"]]
    table += [[one.term, f"{one.own_size:.3g}", f"{one.joint_size:.3g}"] for one in effects]
    return [*lines, "", aligned_table(table), "", "Effects are root mean squares over the rows."]
