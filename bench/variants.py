"""Find the package's named numbers, import it with one of them changed, and see who reads them.

A constant is changed in the source as its module loads. So copies made by `from x import NAME`,
default arguments, derived constants and caches all follow it.
"""

import ast
import importlib
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

_NAME = re.compile(r"_?[A-Z][A-Z_0-9]+")
_MOST_PARTS = 3  # a longer tuple is a grid, and is scaled as a whole


class Constant(NamedTuple):
    module: str
    name: str
    part: int | None = None  # the place in a short tuple

    def __str__(self) -> str:
        place = "" if self.part is None else f"[{self.part}]"
        return f"{self.module.removeprefix('rhofast.')}.{self.name}{place}"


def loaded() -> dict[str, ModuleType]:
    """Return the package's Python modules that have been imported."""
    return {
        name: module
        for name, module in sys.modules.items()
        if name.partition(".")[0] == "rhofast" and str(module.__file__).endswith(".py")
    }


@cache
def _source(path: str) -> str:
    return Path(path).read_text(encoding="utf-8")


def _assignments(tree: ast.Module) -> Iterator[tuple[str, Any]]:
    for node in tree.body:
        match node:
            case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
                if _NAME.fullmatch(name):
                    yield name, node


def _is_numeric(value: object) -> bool:
    if type(value) in (tuple, dict):
        parts = value.values() if isinstance(value, dict) else value
        return bool(value) and all(map(_is_numeric, parts))
    return isinstance(value, int | float) and not isinstance(value, bool)


def constants() -> list[Constant]:
    """List the named numbers of the loaded modules, those of the `tuning` modules first."""
    found = []
    for module_name, module in loaded().items():
        for name, _ in _assignments(ast.parse(_source(module.__file__))):
            if _is_numeric(value := getattr(module, name)):
                short = isinstance(value, tuple) and len(value) <= _MOST_PARTS
                parts = range(len(value)) if short else [None]
                found += [Constant(module_name, name, part) for part in parts]
    return sorted(found, key=lambda one: (not one.module.endswith(".tuning"), one.module))


def _scaled(value: Any, factor: float, part: int | None = None) -> Any:
    if isinstance(value, dict):
        return {key: _scaled(one, factor) for key, one in value.items()}
    if isinstance(value, tuple):
        return tuple(
            _scaled(one, factor) if part in (None, k) else one for k, one in enumerate(value)
        )
    return max(round(value * factor), min(value, 1)) if isinstance(value, int) else value * factor


def reimport(constant: Constant | None = None, factor: float = 1.0) -> ModuleType:
    """Return a new copy of the package. This patches the importer, so call it in a fork."""
    usual = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, module_name: str) -> CodeType | None:
        if constant is None or module_name != constant.module:
            return usual(loader, module_name)
        tree = ast.parse(_source(loader.path))
        dict(_assignments(tree))[constant.name].value = ast.parse(repr(value), mode="eval").body
        return compile(tree, loader.path, "exec")

    modules = loaded()
    if constant is not None:
        value = _scaled(getattr(modules[constant.module], constant.name), factor, constant.part)
    SourceFileLoader.get_code = get_code
    for name in modules:
        del sys.modules[name]
    for name in sorted(modules):
        importlib.import_module(name)
    return sys.modules["rhofast"]


@cache
def _mentions(module_name: str) -> dict[int, set[tuple[str, str]]]:
    """Map each line of a module to the constants that it reads, as (module, name).

    Line 0 has those that are read once, on import, and so may bear on any of its functions.
    """
    module = sys.modules[module_name]
    tree = ast.parse(_source(module.__file__))
    homes = {
        alias.asname or alias.name: (node.module, alias.name)
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    in_functions = {
        inner
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        for statement in node.body
        for inner in ast.walk(statement)
    }
    lines = defaultdict(set)
    for node in ast.walk(tree):
        match node:
            case ast.Name(name, ast.Load()) if _NAME.fullmatch(name):
                read = homes.get(name, (module_name, name))
            case ast.Attribute(ast.Name(owner), name) if _NAME.fullmatch(name):
                read = getattr(getattr(module, owner, None), "__name__", ""), name
            case _:
                continue
        lines[node.lineno if node in in_functions else 0].add(read)
    return lines


def read_by(job: Callable[[], object]) -> set[tuple[str, str]]:
    """Run a job with empty caches, and return the constants on the lines that it reached."""
    modules, monitoring, found = loaded(), sys.monitoring, set()
    names = {module.__file__: name for name, module in modules.items()}
    for module in modules.values():
        for value in vars(module).values():
            if isinstance(value, type(_source)) and value.__module__ == module.__name__:
                value.cache_clear()

    def on_line(code: CodeType, line: int) -> object:
        if code.co_filename in names:
            mentions = _mentions(names[code.co_filename])
            found.update(mentions[line], mentions[0])
        return monitoring.DISABLE

    tool = monitoring.COVERAGE_ID
    monitoring.use_tool_id(tool, "constants")
    monitoring.register_callback(tool, monitoring.events.LINE, on_line)
    monitoring.set_events(tool, monitoring.events.LINE)
    monitoring.restart_events()
    try:
        job()
    finally:
        monitoring.free_tool_id(tool)
    # A constant may be built from others in its module, even one that has no functions.
    homes = {module for module, _ in found} & modules.keys()
    return found.union(*(_mentions(module)[0] for module in homes))
