"""`regress` and `glm` on Dask collections, which stay on the workers.

Each returns None if the table is to be gathered and fitted in memory: because it is no longer than
a sample, or because an option needs all its rows at once and they are within the memory limit.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rhofast._data import Table
from rhofast._data.chunks import Arguments, Chunks, read_chunks, require_gatherable
from rhofast._data.validation import Flags, Floats, frozen
from rhofast._dispatch import core
from rhofast._engine.chunked.generalised import finish_generalised
from rhofast._engine.chunked.linear import finish_linear
from rhofast._engine.chunked.sampling import draw_sample
from rhofast._engine.estimate import LinearEstimate, Options
from rhofast._engine.generalised_estimate import GeneralisedEstimate
from rhofast._estimators.glm_arguments import check_range, read_rows
from rhofast._estimators.regression_arguments import require_size
from rhofast._results.chunked import (
    ChunkedGeneralisedRegression,
    ChunkedRegression,
    Whole,
    fields_of,
)
from rhofast._results.glm import GeneralisedFit, GeneralisedRegression
from rhofast._results.regression import Regression
from rhofast._split import held
from rhofast.families._given import GivenLaw


def _read(
    X: Any, y: Any, weights: Any, intercept: bool, nan_policy: str, family: str | None = None,
    **extras: Any,
) -> tuple[Table, dict[str, Floats]]:  # fmt: skip
    table, columns = read_rows(X, y, None, weights, None, intercept, nan_policy, **extras)
    if family is not None:
        check_range(table, family, columns.get("trials"))
    return table, columns


def _chunks_of(given: Arguments, obstacles: dict[str, bool], **options: Any) -> Chunks | None:
    obstacle = next((name for name, applies in obstacles.items() if applies), None)
    if obstacle is None:
        if chunks := read_chunks(partial(_read, **options), given, core.SAMPLE_ROWS):
            return chunks
        obstacle = "a formula whose terms depend on other rows"
    require_gatherable(given, obstacle)
    return None


def regress_in_chunks(
    given: Arguments, options: Options, groups: Any, censored: Any, intercept: bool, nan_policy: str
) -> Regression | None:
    obstacles = {
        "groups": groups is not None,
        "censored": censored is not None,
        "a quantile as target": isinstance(options.target, float),
        "contamination=None": not options.screened and options.target != "mean",
        "a law of your own": any(isinstance(law, GivenLaw) for law in options.laws or ()),
    }
    chunks = _chunks_of(given, obstacles, intercept=intercept, nan_policy=nan_policy)
    if chunks is None:
        return None
    with held(chunks.parts):
        sample = draw_sample(chunks)
        table, _ = chunks.layout.table(sample)
        require_size(table)
        finished = finish_linear(chunks, sample, options)
    if finished is None:
        require_gatherable(given, "a law of errors with a pole")
        return None
    assert isinstance(finished.estimate, LinearEstimate)
    whole = Whole(chunks, finished)
    return ChunkedRegression.build(finished.estimate, table, nan_policy == "omit", _whole=whole)


def glm_in_chunks(
    given: Arguments, fit_table: Callable[..., GeneralisedFit],
    separation: Callable[..., str | None], obstacles: dict[str, bool], **options: Any,
) -> GeneralisedRegression | None:  # fmt: skip
    """`fit_table` fits a table and its extras in memory. `options` are for reading a chunk."""
    if (chunks := _chunks_of(given, obstacles, **options)) is None:
        return None

    def fitted(values: Floats) -> GeneralisedFit:
        table, extras = chunks.layout.table(values)
        return fit_table(table, **extras)

    def screen(values: Floats) -> Flags:
        return (own if values is sample else fitted(values).result).outliers

    with held(chunks.parts), np.errstate(over="ignore", under="ignore", invalid="ignore"):
        own, estimate, unit = fitted(sample := draw_sample(chunks))
        screened = estimate.procedure.screened
        finished = finish_generalised(chunks, sample, estimate, unit, screen if screened else None)
    assert isinstance(finished.estimate, GeneralisedEstimate)
    return ChunkedGeneralisedRegression(**fields_of(
        own, params=frozen(finished.estimate.parameters()), _estimate=finished.estimate,
        separation=separation(finished.estimate, chunks.layout.template),
        _whole=Whole(chunks, finished),
    ))  # fmt: skip
