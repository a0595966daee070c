"""Values that lie in parts on Dask's workers, and code that runs on them or on plain values alike.

`each` and `summed` call a function directly unless an argument is a `Split`. So one piece of the
engine serves a table in memory and a table in chunks.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

from rhofast._data.validation import import_extra
from rhofast._threads import spans

_FAN_IN = 8  # parts merged in a task, always in the same order


def is_chunked(values: Any) -> bool:
    """Return whether something is a Dask array, frame or series."""
    return hasattr(type(values), "__dask_graph__") and hasattr(values, "ndim")


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return a call that is put off until its value is computed."""
    return import_extra("dask", "dask").delayed(function)(*arguments)


@contextmanager
def held(parts: Sequence[Any]) -> Iterator[None]:
    """Keep some tasks' values on a cluster's workers, which spill to disk, so that each pass reuses
    them. A local scheduler would keep them all in this process, so there they are read again."""
    client: Any = getattr(import_extra("dask.base", "dask").get_scheduler(), "__self__", None)
    futures = (
        client.compute(list(parts), optimize_graph=False) if hasattr(client, "who_has") else []
    )
    try:
        yield
    finally:
        futures.clear()


def add(*values: Any) -> Any:
    """Add some numbers or arrays, or some tuples of them entry by entry."""
    if isinstance(values[0], tuple):
        return tuple(map(add, *values, strict=True))
    return reduce(operator.add, values)


def merged(parts: Sequence[Any], merge: Callable[..., Any] = add) -> Any:
    """Merge some tasks' values in a tree on the workers, and bring back only the result."""
    while len(parts) > 1:
        parts = [task(merge, *parts[span]) for span in spans(len(parts), _FAN_IN)]
    return parts[0].compute()


class Split:
    """A task for each chunk of a table, and the same value for the sample that the client holds."""

    def __init__(self, parts: Sequence[Any], on_sample: Any) -> None:
        self.parts, self.on_sample = list(parts), on_sample

    def sibling(self, parts: Sequence[Any], on_sample: Any) -> Split:
        """Return another value on the same chunks."""
        return Split(parts, on_sample)

    def __invert__(self) -> Split:
        return each(operator.invert, self)

    def __truediv__(self, other: Any) -> Split:
        return each(operator.truediv, self, other)

    def __rtruediv__(self, other: Any) -> Split:
        return each(operator.truediv, other, self)


def _first_split(values: Sequence[Any]) -> Split | None:
    for value in values:
        found = _first_split(value) if hasattr(value, "_fields") else value
        if isinstance(found, Split):
            return found
    return None


def _replaced(value: Any, replace: Callable[[Split], Any], seen: dict[int, Any]) -> Any:
    """What was one object stays one, since the engine tells fits apart by identity."""
    if id(value) not in seen:
        if isinstance(value, Split):
            seen[id(value)] = replace(value)
        elif hasattr(value, "_fields") and _first_split(value):
            seen[id(value)] = value._make(_replaced(one, replace, seen) for one in value)
    return seen.get(id(value), value)


def on_sample[Value](value: Value) -> Value:
    """Return a split value, or a named tuple that holds some, as it is for the sample."""
    return _replaced(value, operator.attrgetter("on_sample"), {})


def _call_on_part(function: Callable[..., Any], template: list[Any], *parts: Any) -> Any:
    return function(*(_replaced(one, lambda split: parts[split.on_sample], {}) for one in template))


def tasks(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """Return the call on each chunk. Split values may be arguments or fields of named tuples."""
    splits: list[Split] = []

    def placeholder(split: Split) -> Split:
        """Return a stand-in that holds only the number of the part to put in its place."""
        splits.append(split)
        return Split((), len(splits) - 1)

    template = [_replaced(one, placeholder, {}) for one in arguments]
    call = partial(_call_on_part, function, template)
    return [task(call, *parts) for parts in zip(*(one.parts for one in splits), strict=True)]


def each(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function that treats each row by itself. On chunks, the result is split too."""
    if (first := _first_split(arguments)) is None:
        return function(*arguments)
    return first.sibling(tasks(function, *arguments), function(*map(on_sample, arguments)))


def summed(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function that returns sums over rows. On chunks, that is one pass."""
    if _first_split(arguments) is None:
        return function(*arguments)
    return merged(tasks(function, *arguments))
