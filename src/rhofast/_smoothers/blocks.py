"""The ways to split axes into blocks, each of which gets one term of an additive model."""

from collections.abc import Iterable

Partition = tuple[tuple[int, ...], ...]


def partitions_of_subsets(axes: Iterable[int]) -> list[Partition]:
    """Return every partition of every subset of some axes, beginning with the empty one."""
    found: list[Partition] = [()]
    for axis in axes:  # it is left out, joins a block, or starts one
        joined = [(*s[:k], (*s[k], axis), *s[k + 1 :]) for s in found for k in range(len(s))]
        found += joined + [(*s, (axis,)) for s in found]
    return found
