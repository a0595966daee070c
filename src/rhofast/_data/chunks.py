"""Read Dask arrays and frames a chunk at a time, on the workers, with the usual readers.

A chunk may lack a level of a factor, and would then get other dummies. So each is read with a few
shared rows after it, which between them have every level.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rhofast._data import formula
from rhofast._data.frames import is_frame, is_numeric
from rhofast._data.read import Table
from rhofast._data.validation import Flags, Floats, Indices, import_extra, require_memory
from rhofast._split import is_chunked, merged, task
from rhofast._threads import spans

Arguments = dict[str, Any]  # by name, all those that may have a value for each row
Reader = Callable[..., tuple[Table, dict[str, Floats]]]  # a table, and its offsets and the like

_CACHED_ROWS = 2048  # at a time, so that a transposing copy stays in the cache
_MOST_CODES = 2000  # different numbers in a column that a formula may take for levels


class Chunk(NamedTuple):
    """A chunk as it was read. A row of values has X, y, and then any extras."""

    values: Floats  # of the usable rows
    kept: Flags  # which those are
    layout: Layout


class Layout(NamedTuple):
    """What the columns of a chunk's values are."""

    template: Table  # with no rows
    extras: tuple[str, ...]  # the names of the columns after y; "weights" is the last, if there

    @property
    def width(self) -> int:
        return self.template.X.shape[1]

    def table(self, values: Floats) -> tuple[Table, dict[str, Floats]]:
        y, *rest = np.ascontiguousarray(values[:, self.width :].T)
        extras = dict(zip(self.extras, rest, strict=True))
        weights = extras.pop("weights", None)
        return self.template._replace(X=values[:, : self.width], y=y, weights=weights), extras


class Chunks(NamedTuple):
    """A table on the workers, with the range and the mean of each column."""

    parts: list[Any]  # a task that gives each `Chunk`
    lengths: list[int]
    usable: list[int]
    layout: Layout
    lows: Floats
    highs: Floats
    means: Floats

    @property
    def values(self) -> list[Any]:
        """A task for the values of each chunk that has usable rows."""
        return [part.values for part, count in zip(self.parts, self.usable, strict=True) if count]


def pieces_of(values: Any) -> tuple[list[Any], list[int]]:
    """Return a task for each run of whole rows of a Dask collection, and their lengths."""
    if hasattr(values, "map_partitions"):
        return list(values.to_delayed()), list(values.map_partitions(len).compute())
    if np.isnan(values.shape).any():
        values = values[...].copy().compute_chunk_sizes()
    values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
    return list(values.to_delayed().ravel()), list(values.chunks[0])


def _slice(piece: Any, rows: slice | Indices) -> Any:
    return piece.iloc[rows] if hasattr(piece, "iloc") else piece[rows]


def _join(*pieces: Any) -> Any:
    if hasattr(pieces[0], "iloc"):  # Dask's own, which unites the levels of categoricals
        return import_extra("dask.dataframe.dispatch", "dask").concat(list(pieces))
    masked = any(isinstance(one, np.ma.MaskedArray) for one in pieces)
    return (np.ma if masked else np).concatenate(pieces)


def aligned(values: Any, name: str, lengths: list[int]) -> list[Any]:
    """Return a task for each run of rows of an argument, however it was chunked itself."""
    if is_chunked(values):
        pieces, own = pieces_of(values)
    else:
        values = values if hasattr(values, "iloc") else np.asanyarray(values)
        pieces, own = [values], [len(values)]
    if sum(own) != sum(lengths):
        raise ValueError(f"{name} has {sum(own)} values; pass one for each of {sum(lengths)} rows.")
    if own == lengths:
        return pieces
    cut = task if is_chunked(values) else lambda function, *given: function(*given)
    ends, result = np.cumsum(own), []
    for stop, length in zip(np.cumsum(lengths), lengths, strict=True):
        first = min(int(ends.searchsorted(stop - length, "right")), len(own) - 1)
        runs = [
            cut(_slice, pieces[k], slice(max(stop - length - start, 0), max(stop - start, 0)))
            for k in range(first, max(int(ends.searchsorted(stop)), first) + 1)
            for start in [ends[k] - own[k]]
        ]
        result.append(runs[0] if len(runs) == 1 else task(_join, *runs))
    return result


def _length(chunk: Arguments) -> int:
    return len(next(iter(chunk.values())))


def _with_every_level(chunk: Arguments, used: formula.Usage | None, weights: Any) -> Arguments:
    """Return a few usable rows of a chunk that have all of its labels."""
    columns: dict[Any, Any] = {}
    for name, piece in chunk.items():
        if is_frame(piece):
            wanted = [key for key in piece.columns if used is None or key in used.read]
            columns |= {key: piece[key] for key in wanted}
        elif np.ndim(piece) == 1:
            columns[(name,)] = piece
    pandas = import_extra("pandas", "dask")
    frame = pandas.DataFrame(
        {k: pandas.Series(one).array for k, one in enumerate(columns.values())},
        range(_length(chunk)),
    ).dropna()
    if weights is not None:
        own = chunk["weights"] if "weights" in chunk else next(iter(chunk.values()))[weights]
        frame = frame[np.asarray(own, float)[frame.index] > 0]
    rows = list(frame.index[:1])
    for k, name in enumerate(columns if len(frame) else ()):
        column, coded = frame[k], used is not None and name in used.coded
        if not is_numeric(column.dtype) and column.dtype.kind not in "mM":
            rows += list(column.drop_duplicates().index)
        elif coded:  # its least and greatest values give both levels of x > 0
            firsts = column.drop_duplicates()
            few = len(firsts) <= _MOST_CODES
            rows += list(firsts.index) if few else [column.idxmin(), column.idxmax()]
    return {name: _slice(piece, np.unique(rows).astype(int)) for name, piece in chunk.items()}


def _read(reader: Reader, chunk: Arguments, shared: Arguments | None, start: int) -> Chunk:
    length = _length(chunk)
    if shared is not None:
        # The levels of a categorical keep the order that they have in the whole.
        chunk = {
            name: _slice(_join(shared[name], piece), np.roll(np.arange(size + length), -size))
            for name, piece in chunk.items()
            for size in [_length(shared)]
        }
    try:
        table, extras = reader(**chunk)
    except ValueError as error:
        raise ValueError(f"in the chunk that starts at row {start}, {error}") from None
    extras = extras if table.weights is None else extras | {"weights": table.weights}
    # The passes read a column at a time, so the values are stored that way.
    width = table.X.shape[1]
    values = np.empty((len(table.y), width + 1 + len(extras)), order="F")
    for span in spans(len(values), _CACHED_ROWS):
        values[span, :width] = table.X[span]
    values[:, width:].T[:] = table.y, *extras.values()
    kept = np.ones(length, bool) if table.kept is None else table.kept[:length]
    count = np.count_nonzero(kept)
    layout = Layout(table.take(np.arange(0)), tuple(extras))
    return Chunk(values[:count], kept, layout)


def _census(chunk: Chunk) -> tuple[Layout, int, Floats, Floats, Floats]:
    values, _, layout = chunk
    lows, highs = values.min(axis=0, initial=np.inf), values.max(axis=0, initial=-np.inf)
    means = np.full(len(values), 1 / max(len(values), 1)) @ values
    return layout, len(values), lows, highs, means


def _shared_rows(chunks: list[Any], used: formula.Usage | None, weights: Any) -> Arguments:
    weights = weights if weights is None or isinstance(weights, str) else "weights"

    def merge(*some: Arguments) -> Arguments:
        joined = {name: _join(*(one[name] for one in some)) for name in some[0]}
        return _with_every_level(joined, used, weights)

    return merged([task(merge, one) for one in chunks], merge)


def read_chunks(reader: Reader, given: Arguments, least: int) -> Chunks | None:
    """Lay a table out on the workers, or return None if its chunks cannot be read apart, or
    if it has no more than the `least` number of rows.

    The first of the `given` arguments that is a Dask collection sets the chunks.
    """
    used = None
    if isinstance(given["X"], str):
        parsed = formula.parse(given["X"], list(given["y"].columns))
        if not formula.is_rowwise(parsed):
            return None
        used = formula.usage(parsed.lhs, parsed.rhs)
    by_row = {
        name: one
        for name, one in given.items()
        if is_chunked(one) or (not isinstance(one, str) and np.ndim(one))
    }
    lead = next(name for name, one in by_row.items() if is_chunked(one))
    first, lengths = pieces_of(by_row[lead])
    if sum(lengths) <= least:
        return None
    pieces = [
        first if name == lead else aligned(one, name, lengths) for name, one in by_row.items()
    ]
    chunks = [
        task(dict, list(zip(by_row, own, strict=True)))
        for length, *own in zip(lengths, *pieces, strict=True)
        if length
    ]
    labelled = isinstance(given["X"], str) or not all(map(_is_all_numbers, by_row.values()))
    shared = _shared_rows(chunks, used, given["weights"]) if labelled else None
    if shared is not None and not _length(shared):
        return None
    lengths = [length for length in lengths if length]
    reader = partial(reader, **{name: one for name, one in given.items() if name not in by_row})
    starts = np.cumsum([0, *lengths]).tolist()
    read = [
        task(partial(_read, reader, shared=shared, start=start), one)
        for one, start in zip(chunks, starts, strict=False)
    ]
    found = import_extra("dask", "dask").compute(*(task(_census, one) for one in read))
    layouts, usable, lows, highs, means = zip(*found, strict=True)
    if len({(one.template.encoder.names, one.extras) for one in layouts}) > 1:
        return None
    if not sum(usable):
        raise ValueError("X has no usable rows; each has a missing value or a weight of zero.")
    shares = np.array(usable) / sum(usable)
    return Chunks(
        read, lengths, list(usable), layouts[0], np.min(lows, axis=0),
        np.max(highs, axis=0), shares @ np.array(means),
    )  # fmt: skip


def _is_all_numbers(values: Any) -> bool:
    if np.ndim(values) == 2 and is_frame(values):
        return all(map(is_numeric, values.dtypes))
    return is_numeric(values.dtype if hasattr(values, "dtype") else np.asarray(values).dtype)


def require_gatherable(given: Mapping[str, Any], reason: str) -> None:
    """Refuse to bring Dask collections to the client if they pass the memory limit."""
    size = sum(
        8 * sum(pieces_of(one)[1]) * (one.shape[1] if one.ndim > 1 else 1)
        for one in given.values()
        if is_chunked(one)
    )
    require_memory(size, f"{reason} cannot be fitted in chunks, and gathering them", "leave it out")
