"""The only module that knows formulaic. Terms are computed on every row, and then rows go."""

import ast
import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rhofast._data.cells import Column
from rhofast._data.columns import Columns, Expansion, Source, require_factor, success
from rhofast._data.frames import EXACT
from rhofast._data.rows import NAN_REMEDY
from rhofast._data.validation import Flags, Floats, import_extra, refuse
from rhofast._warnings import filtered

_ON_CODES = (ast.Mod, ast.FloorDiv)  # these take a code's digits apart
_LEARNERS = ("center", "scale", "standardize")  # one NaN spoils all that these return


class Usage(NamedTuple):
    """The names that a formula refers to."""

    read: set[Hashable]
    bare: set[Hashable]  # as they are
    coded: set[Hashable]  # in C(), a comparison and the like, where only exact values will do
    compared: set[Hashable]  # where a missing value would pass for False


class Model(NamedTuple):
    """A formula's two sides on the usable rows, and what new rows need."""

    design: Expansion
    intercept: bool
    y: Floats
    y_name: str
    kept: Flags | None
    sources: dict[Hashable, Source]
    spec: Any


@contextmanager
def _formulaic() -> Iterator[Any]:
    module = import_extra("formulaic", "formula")
    try:
        with filtered("error", module.errors.DataMismatchWarning), np.errstate(all="ignore"):
            yield module
    except (module.errors.FormulaicError, module.errors.DataMismatchWarning, SyntaxError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"the formula does not apply to these columns: {reason}") from error


def parse(text: str, available: list[Hashable]) -> Any:
    with _formulaic() as formulaic:
        context = {"__formulaic_variables_available__": available}
        formula = formulaic.Formula.from_spec(text, context=context)
    if not hasattr(formula, "lhs") or tuple in (type(formula.lhs), type(formula.rhs)):
        raise ValueError(f"the formula {text!r} must have the form 'response ~ terms'.")
    return formula


def usage(*sides: Any) -> Usage:
    """Find the names, which formulaic misses inside some transforms."""
    found = Usage({name for side in sides for name in side.required_variables}, set(), set(), set())
    for factor in (factor for side in sides for term in side for factor in term.factors):
        if factor.eval_method.name == "LOOKUP":
            found.bare.add(factor.expr)
        elif factor.eval_method.name == "PYTHON":
            code = re.sub("`([^`]*)`", lambda quoted: f"Q({quoted[1]!r})", factor.expr)
            _visit(ast.parse(code), found, False, False)
    return found


def _visit(node: ast.AST, found: Usage, coded: bool, compared: bool) -> None:
    children: list[Any] = list(ast.iter_child_nodes(node))
    match node:
        case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
            for names, applies in (
                (found.read, True),
                (found.coded, coded),
                (found.compared, compared),
            ):
                if applies:
                    names.add(name)
            return
        case ast.Compare():
            coded = compared = True
        case ast.BinOp(op=operator) if isinstance(operator, _ON_CODES):
            coded = True
        case ast.Call(ast.Name(function)):
            children.remove(node.func)
            coded, compared = coded or function == "C", compared and function != "lag"
        case ast.Call(ast.Attribute(owner, method)):
            # A column's own methods, such as fillna, have their way with missing values.
            compared = compared and ast.unparse(owner) == "np" and "nan" not in method
            coded = coded or method in ("isin", "map", "eq", "ne")
    for child in children:
        _visit(child, found, coded, compared)


def learn(parsed: Any, columns: Columns, n_rows: int, rows: Flags | None, omit: bool) -> Model:
    """Evaluate a formula for a fit, which may use `rows` only."""
    used = usage(parsed.lhs, parsed.rhs)
    for name in columns:
        if name in used.bare:
            require_factor(columns[name], name)
    sources = {name: Source.of(column) for name, column in columns.items()}
    sides, kept = _evaluate(parsed, used, sources, columns, n_rows, rows, omit)
    # A declared level that no usable row has must get no dummy.
    left = {key: Source.of(one.keep(kept)) for key, one in columns.items() if one.levels}
    if any(one.kind == "categories" and one != sources[key] for key, one in left.items()):
        sides, kept = _evaluate(parsed, used, sources | left, columns, n_rows, kept, omit)
    y, y_name = _response(sides.lhs, sources)
    design, right = _without_intercept(sides.rhs), usage(parsed.rhs).read
    _refuse_infinite(y, "the formula's response", kept)
    _refuse_infinite(design.matrix, "the formula's design", kept)
    sources = {name: one for name, one in (sources | left).items() if name in right}
    intercept = len(design.names) < sides.rhs.shape[1]
    return Model(design, intercept, y, y_name, kept, sources, sides.rhs.model_spec)


def apply(
    spec: Any, sources: dict[Hashable, Source], columns: Columns, n_rows: int, omit: bool
) -> tuple[Floats, Flags | None]:
    """Return the design of those new rows that have one, and which they are."""
    used = usage(spec.formula)
    whole = ~np.any([np.isnan(column.values) for column in columns.values()], axis=0)
    for name, column in columns.items():
        sources[name].require_like(column, name)
        if name in used.bare and sources[name].levels:
            sources[name].recode(column.keep(whole), name)  # names a level that is new
    matrix, kept = _evaluate(spec, used, sources, columns, n_rows, None, omit, fitted=True)
    design = _without_intercept(matrix).matrix
    _refuse_infinite(design, "the formula's design", kept)
    return design, kept


def _evaluate(
    spec: Any, used: Usage, sources: dict[Hashable, Source], columns: Columns, n_rows: int,
    rows: Flags | None, omit: bool, fitted: bool = False,
) -> tuple[Any, Flags | None]:  # fmt: skip
    """Return the matrices on those of `rows` where no term is missing, and which they are."""
    unwanted = np.zeros(n_rows, bool) if rows is None else ~rows
    gone, series = unwanted.copy(), {}
    for name, column in columns.items():
        refuse(np.isinf(column.values), f"column {name!r}", "infinite", "drop or replace them")
        series[name] = _series(column, sources[name], name, name in used.coded, fitted)
        if name in used.compared:
            gone |= np.isnan(column.values)
    frame = import_extra("pandas", "formula").DataFrame(series, range(n_rows))
    dropped = set(np.flatnonzero(gone).tolist())
    with _formulaic() as formulaic:
        materialiser = formulaic.materializers.PandasMaterializer(frame, _transforms())
        # In a frame, a column named Intercept would overwrite the constant.
        matrices = materialiser.get_model_matrix(spec, dropped, output="numpy")
    gone[list(dropped)] = True
    if not omit and (bad := gone & ~unwanted).any():
        for name, column in columns.items():
            refuse(bad & np.isnan(column.values), f"column {name!r}", "NaN", NAN_REMEDY)
        refuse(bad, "the formula", "NaN", f"check its transformations, or {NAN_REMEDY}")
    if gone.all() and not fitted:
        raise ValueError(
            "the formula has a NaN on every row; check its columns and transformations."
        )
    return matrices, ~gone if gone.any() else None


def _series(column: Column, source: Source, name: Hashable, coded: bool, fitted: bool) -> Any:
    pandas, missing = import_extra("pandas", "formula"), np.isnan(column.values)
    if source.levels is not None:
        labels = column.labels()
        codes = {level: code for code, level in enumerate(source.levels)}
        # A level that the fit never saw must reach formulaic, and not pass for a missing value.
        if source.kind == "text" or (fitted and not codes.keys() >= set(labels[~missing])):
            return pandas.Series(labels, dtype=object)
        places = [codes.get(one, -1) for one in labels]
        return pandas.Categorical.from_codes(places, source.levels, ordered=True)
    if coded and source.exact:
        if column.exact is None and (np.abs(column.values) >= EXACT).any():
            raise ValueError(f"column {name!r} holds codes that were rounded; pass integers.")
        return _integers(column.labels(), name)
    if "booleans" in (column.kind, source.kind) and np.isin(column.values[~missing], (0, 1)).all():
        flags = column.values == 1
        return pandas.arrays.BooleanArray(flags, missing) if missing.any() else flags
    return column.values


def _integers(labels: Any, name: Hashable) -> Any:
    pandas, missing = import_extra("pandas", "formula"), np.equal(labels, np.array(None))
    labels = np.where(missing, 0, labels)
    for dtype in (np.int64, np.uint64):
        limits = np.iinfo(dtype)
        if ((labels >= limits.min) & (labels <= limits.max) & (labels % 1 == 0)).all():
            values = labels.astype(dtype)
            return pandas.arrays.IntegerArray(values, missing) if missing.any() else values
    raise ValueError(f"column {name!r} holds codes that are not 64-bit integers; make them text.")


@cache
def _transforms() -> dict[str, Any]:
    """Return versions of some transforms that learn from the values that are there."""
    transforms = import_extra("formulaic.transforms", "formula")

    def tolerant(transform: Any) -> Any:
        def wrapped(data: Any, *args: Any, _state: Any = None, **options: Any) -> Any:
            values = np.asarray(data, float)
            if not _state:
                whole = ~np.isnan(values).reshape(len(values), -1).any(axis=1)
                transform(values[whole] if whole.any() else values, *args, _state=_state, **options)
            return transform(values, *args, _state=_state, **options)

        return transforms.stateful_transform(wrapped)

    return {name: tolerant(transforms.TRANSFORMS[name]) for name in _LEARNERS}


def _refuse_infinite(values: Floats, name: str, kept: Flags | None) -> None:
    bad = ~np.isfinite(values)
    rows = bad if bad.ndim == 1 else bad.any(axis=1)
    if kept is not None:  # so that the error names the caller's row
        rows = np.isin(np.arange(len(kept)), np.flatnonzero(kept)[rows])
    refuse(rows, name, "infinite", "check its transformations")


def _levels(spec: Any) -> dict[str, list[Any]]:
    states = spec.encoder_state.items()
    return {name: state["categories"] for name, (_, state) in states if "categories" in state}


def _response(matrix: Any, sources: dict[Hashable, Source]) -> tuple[Floats, str]:
    spec, position = matrix.model_spec, 0
    text = str(spec.formula)
    if (levels := _levels(spec).get(text)) is not None:
        declared = text in sources and sources[text].kind == "categories"
        position = success(list(levels), declared, f"the formula's left side, {text},")
    elif matrix.shape[1] != 1:
        raise ValueError(f"the formula's left side, {text}, must be one numeric column.")
    return np.asarray(matrix, float)[:, position], str(spec.column_names[position])


def _without_intercept(matrix: Any) -> Expansion:
    spec = matrix.model_spec
    pairs = [(name, str(one.term)) for one in spec.structure for name in one.columns]
    taken = np.flatnonzero([one.term.degree for one in spec.structure for _ in one.columns])
    names = [pairs[j][0] for j in taken]
    for factor, levels in _levels(spec).items():
        if all(isinstance(level, float) for level in levels):
            # Whole numbers were read as floats, which would show in the names of their levels.
            pattern = re.compile(rf"((?:^|:){re.escape(factor)}\[[^]]*)\.0]")
            names = [pattern.sub(r"\1]", name) for name in names]
    owners = tuple(pairs[j][1] for j in taken)
    return Expansion(np.asarray(matrix, float)[:, taken], tuple(names), owners)
