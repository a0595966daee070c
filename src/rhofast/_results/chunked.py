"""Results of fits to Dask collections. What has a value for each row is a lazy Dask array."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from rhofast._data.chunks import Chunks, aligned, pieces_of
from rhofast._data.validation import Flags, Floats, import_extra
from rhofast._densities.chunked import Summary, read_piece
from rhofast._densities.sample import nearest_flags
from rhofast._engine.chunked.rows import Finished
from rhofast._engine.inference import Inference
from rhofast._results.common import by_input_row, read_level
from rhofast._results.distribution import DistributionFit
from rhofast._results.glm import GeneralisedRegression
from rhofast._results.parametric import ParametricResult
from rhofast._results.regression import Regression
from rhofast._results.text import Text
from rhofast._split import Split, each, is_chunked, task


def lazy_array(parts: Sequence[Any], lengths: Sequence[int], dtype: type, *shape: int) -> Any:
    array = import_extra("dask.array", "dask")
    return array.concatenate([
        array.from_delayed(part, (length, *shape), dtype)
        for part, length in zip(parts, lengths, strict=True)
    ])  # fmt: skip


def fields_of(result: Any, **changes: Any) -> dict[str, Any]:
    return {one.name: getattr(result, one.name) for one in fields(result)} | changes


class Whole(NamedTuple):
    """What a regression knows of all the rows."""

    chunks: Chunks
    finished: Finished

    def by_row(self, values: Split, filler: float) -> Any:
        """Return the usable rows' values among the rows that were left out."""
        own, chunks = iter(values.parts), self.chunks
        parts = [
            task(by_input_row, next(own), part.kept, filler) if count else task(np.full, n, filler)
            for part, count, n in zip(chunks.parts, chunks.usable, chunks.lengths, strict=True)
        ]
        return lazy_array(parts, chunks.lengths, type(filler))


def _residuals(values: Floats, column: int, fitted: Floats) -> Floats:
    return values[:, column] - fitted


def _call(method: Callable[..., Floats], names: list[str], X: Any, *columns: Any) -> Floats:
    return method(X, **dict(zip(names, columns, strict=True)))


@dataclass(frozen=True, eq=False, repr=False)
class ChunkedResult(ParametricResult):
    """The fields are those of a fit in memory to the sample, with the coefficients of all rows."""

    _whole: Whole = field(repr=False, kw_only=True)

    def _in_memory(self) -> Any:
        raise NotImplementedError

    def _as(self, kind: type) -> Any:
        """Return the result on the sample alone, which holds no chunks."""
        own = fields_of(self)
        del own["_whole"]
        result = kind(**own)
        vars(result)["_inference"] = self._inference
        return result

    @property
    def n_samples(self) -> int:
        return sum(self._whole.chunks.usable)

    @cached_property
    def _inference(self) -> Inference:
        return self._whole.finished.inference

    @cached_property
    def outliers(self) -> Any:
        return self._whole.by_row(self._whole.finished.flags, False)

    @cached_property
    def fitted(self) -> Any:
        return self._whole.by_row(self._whole.finished.fitted, np.nan)

    @cached_property
    def residuals(self) -> Any:
        finished, column = self._whole.finished, self._whole.chunks.layout.width
        residuals = each(_residuals, finished.values, column, finished.fitted)
        return self._whole.by_row(residuals, np.nan)

    def _for_new_rows(self, name: str, X: Any, shape: tuple[int, ...], **options: Any) -> Any:
        """Call a method of the fit, on each chunk if X has chunks."""
        method = getattr(self._in_memory(), name)
        if not is_chunked(X):
            return method(X, **options)
        pieces, lengths = pieces_of(X)
        names = [key for key, one in options.items() if is_chunked(one) or np.ndim(one)]
        columns = [aligned(options.pop(key), key, lengths) for key in names]
        call = task(partial, _call, partial(method, **options), names)
        parts = [call(*own) for own in zip(pieces, *columns, strict=True)]
        return lazy_array(parts, lengths, float, *shape)

    def predict(self, X: Any, **options: Any) -> Any:
        return self._for_new_rows("predict", X, (), **options)

    def mean_interval(self, X: Any, level: float = 0.95, **options: Any) -> Any:
        return self._for_new_rows("mean_interval", X, (2,), level=read_level(level), **options)

    def prediction_interval(self, X: Any, level: float = 0.95, **options: Any) -> Any:
        level = read_level(level)
        return self._for_new_rows("prediction_interval", X, (2,), level=level, **options)

    def summary(self, level: float = 0.95) -> str:
        level = read_level(level)
        chunks, table = self._whole.chunks, self._coefficient_table(level)
        omitted = sum(chunks.lengths) - self.n_samples
        title = f"{self._title()}, on {self.n_samples} rows in {len(chunks.parts)} chunks"
        lines = [title + f" ({omitted} omitted)" * bool(omitted), "", table, ""]
        with np.errstate(all="ignore"):
            lines += [*self._description(), *self._fit_line(), self._interval_line()]
            lines += [f"Outliers:  {self._whole.finished.n_flagged or 'none'}"]
            lines += [f"Lack of fit: {one}" for one in self._misfits()]
        size = self._estimate.rows.n_rows
        lines += [f"Sample:    {size} rows, which the plot and the checks of fit describe"]
        return Text("\n".join(lines + self._notes(level)))

    def plot(self) -> Any:
        return self._in_memory().plot()


@dataclass(frozen=True, eq=False, repr=False)
class ChunkedRegression(ChunkedResult, Regression):
    def _in_memory(self) -> Regression:
        return self._as(Regression)


@dataclass(frozen=True, eq=False, repr=False)
class ChunkedGeneralisedRegression(ChunkedResult, GeneralisedRegression):
    def _in_memory(self) -> GeneralisedRegression:
        return self._as(GeneralisedRegression)


def _flags_of_piece(values: Floats, flags: Flags, piece: Any) -> Flags:
    return nearest_flags(read_piece(piece), values, flags)


@dataclass(frozen=True, eq=False, repr=False)
class ChunkedDistributionFit(DistributionFit):
    """The fields are those of the fit to the weighted values that stand for the chunks."""

    _summary: Summary = field(repr=False, kw_only=True)

    @classmethod
    def of(cls, result: DistributionFit, summary: Summary) -> ChunkedDistributionFit:
        others = tuple(cls.of(one, summary) for one in result.alternatives)
        return cls(**fields_of(result, alternatives=others), _summary=summary)

    @cached_property
    def _in_memory(self) -> DistributionFit:
        names = [one.name for one in fields(DistributionFit)]
        return DistributionFit(**{name: getattr(self, name) for name in names})

    @cached_property
    def outliers(self) -> Any:
        values, _, pieces, lengths = self._summary
        flag = task(partial, _flags_of_piece, values, self._in_memory.outliers)
        return lazy_array([flag(one) for one in pieces], lengths, bool)

    def summary(self, level: float = 0.95) -> str:
        """The flagged rows are counted, since listing them would take a pass over the chunks."""
        count = round(self._summary.weights @ self._in_memory.outliers)
        lines = [
            f"Outliers:  {count or 'none'}" if line.startswith("Outliers:") else line
            for line in self._in_memory.summary(level).split("\n")
        ]
        return Text("\n".join(lines))

    def plot(self) -> Any:
        return self._in_memory.plot()
