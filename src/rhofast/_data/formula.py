"""The only module that knows formulaic."""

import ast
import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rhofast._data.columns import Column, Columns, Expansion
from rhofast._data.validation import import_extra
from rhofast._warnings import filtered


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


def variables(side: Any) -> set[Hashable]:
    """Return the names that one side refers to, which formulaic misses inside some transforms."""
    found = set(side.required_variables)
    for factor in (factor for term in side for factor in term.factors):
        if factor.eval_method.name == "PYTHON":
            found.update(re.findall("`([^`]*)`", factor.expr))
            nodes = list(ast.walk(ast.parse(re.sub("`[^`]*`", "_", factor.expr))))
            called = [node.func for node in nodes if isinstance(node, ast.Call)]
            found.update(n.id for n in nodes if isinstance(n, ast.Name) and n not in called)
    return found


def materialise(spec: Any, columns: Columns, n_rows: int) -> Any:
    pandas = import_extra("pandas", "formula")

    def series(column: Column) -> Any:
        if column.levels is not None:
            return pandas.Categorical.from_codes(column.values.astype(int), column.levels)
        return column.values.astype(bool) if column.boolean else column.values

    frame = pandas.DataFrame({name: series(one) for name, one in columns.items()}, range(n_rows))
    with _formulaic() as formulaic:
        return formulaic.model_matrix(spec, frame, context={}, na_action="ignore")


def without_intercept(matrix: Any) -> Expansion:
    names = [name for name in matrix.columns if name != "Intercept"]
    # Whole numbers were read as floats, which would show in the names of their levels.
    labels = tuple(name.replace(".0]", "]") for name in names)
    term = {name: str(one.term) for one in matrix.model_spec.structure for name in one.columns}
    return Expansion(np.asarray(matrix[names], float), labels, tuple(map(term.__getitem__, names)))
