"""The source has no import cycle, no use of another module's private names, and no twin classes."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import rhofast

PACKAGE = Path(rhofast.__file__).parent
TREES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text("utf-8"))
    )
    for path in PACKAGE.rglob("*.py")
}
NAMED_TUPLE = {"_asdict", "_field_defaults", "_fields", "_make", "_replace"}  # all documented
COMPILED = {"_core", "_cpu"}  # modules with no Python source
SCIPY_ADAPTER = "rhofast.families._scipy"


def imported(tree):
    """Yield the package's modules that a module imports, even lazily or only for types."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in TREES)
        elif isinstance(node, ast.ImportFrom) and node.module in TREES:
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                if alias.name not in COMPILED:
                    yield whole if whole in TREES else node.module


def is_private(name):
    return isinstance(name, str) and bool(re.fullmatch(r"_[A-Za-z]\w*", name))


def is_own(node):
    """Return whether an expression is `self`, `cls` or `super()`."""
    name = node.func if isinstance(node, ast.Call) else node
    return isinstance(name, ast.Name) and name.id in ("self", "cls", "super")


def foreign_privates(tree):
    """Return the private names that a module takes from elsewhere, other than by inheritance."""
    defined, used = set(NAMED_TUPLE), set()
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name) | ast.AnnAssign(ast.Name(name)):
                defined.add(name)
            case ast.Attribute(value, name, ast.Store()) if is_own(value):
                defined.add(name)
            case ast.Attribute(value, name) if not is_own(value):
                used.add(name)
            case ast.Subscript(_, ast.Constant(name), ast.Load()):
                used.add(name)
            case ast.Call(ast.Name("getattr"), [_, ast.Constant(name), *_]):
                used.add(name)
            case ast.ImportFrom(module, aliases):
                used |= {one.name for one in aliases if f"{module}.{one.name}" not in TREES}
    return {name for name in used - defined if is_private(name)}


def test_no_import_cycle():
    graph = {name: set(imported(tree)) for name, tree in TREES.items()}
    assert "rhofast._results.distribution_plot" in graph["rhofast._results.distribution"]
    TopologicalSorter(graph).prepare()  # raises a CycleError that lists the modules


def test_no_module_uses_the_private_names_of_another():
    found = {name: foreign_privates(tree) - COMPILED for name, tree in TREES.items()}
    del found[SCIPY_ADAPTER]
    assert {name: names for name, names in found.items() if names} == {}


def test_the_check_of_private_names_sees_each_way_in():
    code = "from m import _a\nx._b, x['_c'], getattr(x, '_d'), self._e, x._f\ndef _f(): ..."
    assert foreign_privates(ast.parse(code)) == {"_a", "_b", "_c", "_d"}


def test_no_class_name_is_used_twice():
    nodes = (node for tree in TREES.values() for node in ast.walk(tree))
    names = [node.name for node in nodes if isinstance(node, ast.ClassDef)]
    for path in (Path(__file__).parents[1] / "src").rglob("*.pxi"):  # Cython's classes
        names += re.findall(r"^(?:cdef )?class (\w+)", path.read_text("utf-8"), re.M)
    assert [name for name, count in Counter(names).items() if count > 1] == []
