"""Every public docstring has the sections of its kind. `test_package.py` runs their examples."""

import inspect
import re

import pytest

import rhofast
import rhofast.sklearn
from rhofast.families import ErrorLaw

PUBLIC = {
    f"{module.__name__}.{name}": thing
    for module in (rhofast, rhofast.kernels, rhofast.families, rhofast.sklearn)
    for name in module.__all__
    if callable(thing := getattr(module, name))
}


def required_sections(thing):
    if inspect.isfunction(thing):
        return ["Parameters", "Returns", "References", "Examples"]
    if thing.__module__ == "rhofast.sklearn":
        return ["Parameters", "Attributes", "References", "Examples"]
    if issubclass(thing, ErrorLaw) and thing is not ErrorLaw:
        return ["Parameters", "Examples"]
    return []  # a result, which the caller does not build


@pytest.mark.parametrize("name", PUBLIC)
def test_sections_and_parameters(name):
    thing, required = PUBLIC[name], required_sections(PUBLIC[name])
    head, *parts = re.split(r"\n*^(\w+)\n-+\n", inspect.getdoc(thing), flags=re.M)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    assert head and [title for title in sections if title in required] == required
    if required:
        entries = re.findall(r"^\**(\S.*?)(?: : .*)?$", sections["Parameters"], re.M)
        described = [one for entry in entries for one in entry.split(", ")]
        assert sorted(described) == sorted(inspect.signature(thing).parameters)
        assert ">>>" in sections["Examples"]
