"""Print the API reference from the docstrings: `python scripts/reference.py > docs/api.md`."""

import inspect
import re
from annotationlib import Format, get_annotations

import rhofast
import rhofast.sklearn


def call(name, thing):
    """Return a signature without its types."""
    parameters = inspect.signature(thing).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def one_line(text):
    return " ".join(text.split())


def section(title, body):
    """Turn one of numpydoc's sections into Markdown."""
    if title == "Examples":
        return f"```pycon\n{body}\n```"
    if title == "References":
        return "\n".join(f"- {one_line(source)}" for source in body.split("\n\n"))
    return "\n".join(
        f"- `{name}`" + f" ({kind})" * bool(kind) + f": {one_line(about)}" * bool(about)
        for name, kind, about in re.findall(r"^(\S.*?)(?: : (.*))?$((?:\n +.*)*)", body, re.M)
    )


def markdown(text):
    head, *parts = re.split(r"\n*^(\w+)\n-+\n", text, flags=re.M)
    titled = zip(parts[::2], parts[1::2], strict=True)
    return "\n\n".join([head, *(f"{title}:\n\n{section(title, body)}" for title, body in titled)])


def members(cls):
    """Yield a line for each documented method and property, with those of its private bases."""
    bases = [one for one in cls.__mro__ if one.__module__.startswith("rhofast")]
    inherited = {key for one in bases[1:] if one in PUBLIC for key in dir(one)} - set(vars(cls))
    fields = {key for one in bases for key in get_annotations(one, format=Format.STRING)}
    for key in dict.fromkeys(key for one in bases for key in vars(one)):
        if key.startswith(("_", "set_")) or key in inherited | fields:
            continue
        member = inspect.getattr_static(cls, key)
        about = None if isinstance(member, classmethod | str) else member.__doc__
        if about and not about.startswith("Internal:"):
            label = call(key, member) if inspect.isfunction(member) else key
            yield f"- `{label}`: {one_line(about)}"


def describe(prefix, thing):
    name = thing.__name__
    print(f"\n## {prefix}{name}\n")
    if (inspect.isfunction(thing) or prefix) and not inspect.isabstract(thing):
        print(f"`{call(name, thing)}`\n")
    print(markdown(inspect.getdoc(thing)))
    if inspect.isclass(thing) and (lines := list(members(thing))):
        print("\nMembers:\n\n" + "\n".join(lines))


PUBLIC = {}  # each public function and class, with the prefix of its name
for module in (rhofast, rhofast.kernels, rhofast.families, rhofast.sklearn):
    things = filter(callable, (getattr(module, name) for name in module.__all__))
    prefix = f"{module.__name__}.".removeprefix("rhofast.")
    PUBLIC |= dict.fromkeys(sorted(things, key=inspect.isclass), prefix)

print("# Reference\n\nMade from the docstrings by `scripts/reference.py`.")
for thing, prefix in PUBLIC.items():
    describe(prefix, thing)
