"""The only module that knows formulaic. Terms are computed on every row, and then rows go."""

import ast
import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rhofast._data.cells import Column
from rhofast._data.columns import (
    Coded,
    Columns,
    Expansion,
    Source,
    require_factor,
    success,
    widest_factor,
)
from rhofast._data.frames import EXACT
from rhofast._data.rows import NAN_REMEDY
from rhofast._data.validation import Flags, Floats, import_extra, refuse
from rhofast._warnings import filtered

_ON_CODES = (ast.Mod, ast.FloorDiv)  # these take a code's digits apart
# Beside NumPy's ufuncs, the functions and methods that look at one row at a time.
_ROWWISE = ("I", "Q", "pi", "where", "clip", "round", "isin", "eq", "ne", "fillna", "astype")
_LEARNERS = ("center", "scale", "standardize")  # one NaN spoils all that these return
_STAND_IN = ("first", "later")
_NO_INFINITY = "drop or replace them"


class Usage(NamedTuple):
    """The names that a formula refers to."""

    read: set[Hashable]
    bare: set[Hashable]  # as they are
    coded: set[Hashable]  # in C(), a comparison and the like, where only exact values will do
    compared: set[Hashable]  # where a missing value would pass for False


class FormulaSides(NamedTuple):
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
        _note(factor, found)
    return found


def _note(factor: Any, found: Usage) -> None:
    if factor.eval_method.name == "LOOKUP":
        found.bare.add(factor.expr)
    elif factor.eval_method.name == "PYTHON":
        _visit(_syntax(factor), found, False, False)


def _names_in(factor: Any) -> set[Hashable]:
    found = Usage(set(factor.required_variables), set(), set(), set())
    _note(factor, found)
    return found.read | found.bare


def _syntax(factor: Any) -> ast.AST:
    return ast.parse(re.sub("`([^`]*)`", lambda quoted: f"Q({quoted[1]!r})", factor.expr))


def is_rowwise(parsed: Any) -> bool:
    """Return whether each term is known to depend on its own row alone. x - x.mean() does not."""
    terms = (*parsed.lhs, *parsed.rhs)
    coded = (one for term in terms for one in term.factors if one.eval_method.name == "PYTHON")
    return all(_is_rowwise(_syntax(one)) for one in coded)


def _is_rowwise(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name("C"), [column, *_]):  # the rest names its contrasts
            return _is_rowwise(column)
        case ast.Attribute(ast.Attribute(column, "dt")):
            return _is_rowwise(column)
        case ast.Call(ast.Name(name)) | ast.Attribute(_, name):
            if name not in _ROWWISE and not isinstance(getattr(np, name, None), np.ufunc):
                return False
        case ast.Subscript():
            return False
    return all(map(_is_rowwise, ast.iter_child_nodes(node)))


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
            # A column's own methods, such as fillna, handle missing values themselves.
            compared = compared and ast.unparse(owner) == "np" and "nan" not in method
            coded = coded or method in ("isin", "map", "eq", "ne")
    for child in children:
        _visit(child, found, coded, compared)


def _plain_factors(parsed: Any, columns: Columns) -> dict[Hashable, str]:
    """Return the columns whose only use is a term `g` or `C(g)`, with that term."""
    found: dict[Hashable, str] = {}
    factors = [
        factor for side in (parsed.lhs, parsed.rhs) for term in side for factor in term.factors
    ]
    for term in parsed.rhs:
        text = term.factors[0].expr
        for name, column in columns.items():
            called = text in (f"C({name})", f"C(`{name}`)") and column.kind != "booleans"
            if len(term.factors) == 1 and (called or (text == name and column.levels)):
                uses = sum(name in _names_in(factor) for factor in factors)
                found |= {name: text} if uses == 1 else {}
    return found


def _stand_in(column: Column) -> Column:
    """Return a factor of two levels with the same gaps. Its dummies show formulaic's coding."""
    return Column(np.where(np.isnan(column.values), np.nan, 0.0), list(_STAND_IN), "categories")


def _with_codes(design: Expansion, name: Hashable, text: str, factor: Column) -> Expansion:
    """Put a factor's codes, and the names of its dummies, in place of those of its stand-in."""
    levels, full = factor.levels or [], f"{text}[{_STAND_IN[0]}]" in design.names
    first = design.names.index(f"{text}[{_STAND_IN[0]}]" if full else f"{text}[T.{_STAND_IN[1]}]")
    labels = [str(level) for level in levels[not full :]]
    if all(isinstance(level, float) for level in levels):
        labels = [label.removesuffix(".0") for label in labels]
    names, owners, own = list(design.names), list(design.owners), slice(first, first + 1 + full)
    names[own] = [f"{text}[{'' if full else 'T.'}{label}]" for label in labels]
    owners[own] = [owners[first]] * len(labels)
    coded = Coded(name, first, len(levels), full)
    matrix = _put_codes(design.matrix, coded, factor)
    return Expansion(matrix, tuple(names), tuple(owners), coded)


def _put_codes(matrix: Floats, coded: Coded, factor: Column) -> Floats:
    matrix = np.delete(matrix, coded.position, axis=1) if coded.full else matrix
    matrix[:, coded.position] = factor.values
    return matrix


def learn(
    parsed: Any, columns: Columns, n_rows: int, rows: Flags | None, omit: bool, codes: bool = False
) -> FormulaSides:
    """Evaluate a formula for a fit, which may use `rows` only.

    With `codes`, a factor of many levels stays one column.
    """
    used = usage(parsed.lhs, parsed.rhs)
    for name in columns:
        if name in used.bare:
            require_factor(columns[name], name)
    texts = _plain_factors(parsed, columns) if codes else {}
    factors = {name: columns[name].as_factor().keep(None) for name in texts}
    given, widest = columns, widest_factor(factors, n_rows)
    if widest is not None:
        refuse(np.isinf(given[widest].values), f"column {widest!r}", "infinite", _NO_INFINITY)
        columns = columns | {widest: _stand_in(factors[widest])}
    sources = {name: Source.of(column) for name, column in columns.items()}
    sides, kept = _evaluate(parsed, used, sources, columns, n_rows, rows, omit)
    # A declared level that no usable row has must get no dummy.
    left = {
        k: Source.of(one.keep(kept)) for k, one in columns.items() if one.levels and k != widest
    }
    if any(one.kind == "categories" and one != sources[key] for key, one in left.items()):
        sides, kept = _evaluate(parsed, used, sources | left, columns, n_rows, kept, omit)
    y, y_name = _response(sides.lhs, sources)
    design, right = _without_intercept(sides.rhs), usage(parsed.rhs).read
    _refuse_infinite(y, "the formula's response", kept)
    _refuse_infinite(design.matrix, "the formula's design", kept)
    intercept = len(design.names) < sides.rhs.shape[1]
    if widest is not None:
        factor = factors[widest].keep(kept)
        # Once rows are omitted, the factor may no longer be wide enough to absorb.
        if widest_factor({widest: factor}, len(y)) is None:
            return learn(parsed, given, n_rows, rows, omit)
        design, left[widest] = _with_codes(design, widest, texts[widest], factor), Source.of(factor)
    sources = {name: one for name, one in (sources | left).items() if name in right}
    return FormulaSides(design, intercept, y, y_name, kept, sources, sides.rhs.model_spec)


def apply(
    spec: Any, sources: dict[Hashable, Source], columns: Columns, n_rows: int, omit: bool,
    coded: Coded | None = None,
) -> tuple[Floats, Flags | None]:  # fmt: skip
    """Return the design of those new rows that have one, and which they are."""
    used = usage(spec.formula)
    whole = ~np.any([np.isnan(column.values) for column in columns.values()], axis=0)
    for name, column in columns.items():
        sources[name].require_like(column, name)
        if name in used.bare and sources[name].levels:
            sources[name].recode(column.keep(whole), name)  # raises on a new level, and names it
    if coded is not None:
        factor, source = columns[coded.name], sources[coded.name]
        columns = columns | {coded.name: _stand_in(factor)}
        sources = sources | {coded.name: Source.of(columns[coded.name])}
    matrix, kept = _evaluate(spec, used, sources, columns, n_rows, None, omit, fitted=True)
    design = _without_intercept(matrix).matrix
    _refuse_infinite(design, "the formula's design", kept)
    if coded is not None:
        design = _put_codes(design, coded, source.recode(factor.keep(kept), coded.name))
    return design, kept


def _evaluate(
    spec: Any, used: Usage, sources: dict[Hashable, Source], columns: Columns, n_rows: int,
    rows: Flags | None, omit: bool, fitted: bool = False,
) -> tuple[Any, Flags | None]:  # fmt: skip
    """Return the matrices on those of `rows` where no term is missing, and which they are."""
    unwanted = np.zeros(n_rows, bool) if rows is None else ~rows
    gone, series = unwanted.copy(), {}
    for name, column in columns.items():
        refuse(np.isinf(column.values), f"column {name!r}", "infinite", _NO_INFINITY)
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
        places = column.among(source.levels).values
        # A level that the fit never saw must reach formulaic, and not pass for a missing value.
        if source.kind == "text" or (fitted and np.isnan(places[~missing]).any()):
            return pandas.Series(column.labels(), dtype=object)
        codes = np.nan_to_num(places, nan=-1).astype(int)
        return pandas.Categorical.from_codes(codes, source.levels, ordered=True)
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
