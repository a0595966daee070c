"""Print the API reference from the docstrings: `python scripts/reference.py > docs/api.md`."""

import inspect
import re

import rhofast
import rhofast.sklearn


def call(name, thing):
    """Return a signature without its types."""
    parameters = inspect.signature(thing).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def markdown(text):
    """Turn numpydoc's sections into lists, and drop its examples."""
    head, *parts = re.split(r"\n*^(\w+)\n-+\n", text, flags=re.M)
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        if title != "Examples":
            items = re.findall(r"^(\S.*?)(?: : (.*))?$((?:\n +.*)*)", body, re.M)
            head += f"\n\n{title}:\n"
            for name, kind, about in items:
                head += f"\n- `{name}`" + f" ({kind})" * bool(kind)
                head += f": {' '.join(about.split())}" * bool(about)
    return head


def describe(prefix, thing):
    name = thing.__name__
    print(f"\n## {prefix}{name}\n")
    if inspect.isfunction(thing) or prefix:
        print(f"`{call(name, thing)}`\n" * (not inspect.isabstract(thing)))
    print(markdown(inspect.getdoc(thing)))
    members = [
        f"- `{call(key, member) if inspect.isfunction(member) else key}`: "
        + " ".join(inspect.getdoc(member).split())
        for key, member in (list(vars(thing).items()) if inspect.isclass(thing) else ())
        if not key.startswith(("_", "set_")) and key not in getattr(thing, "__annotations__", ())
        if not isinstance(member, classmethod) and member.__doc__ and not isinstance(member, str)
    ]
    if members:
        print("\nMembers:\n\n" + "\n".join(members))


print("# Reference\n\nMade from the docstrings by `scripts/reference.py`.")
for module, prefix in (
    (rhofast, ""),
    *((getattr(rhofast, key), f"{key}.") for key in ("kernels", "families", "sklearn")),
):
    things = [getattr(module, name) for name in module.__all__]
    for thing in sorted(filter(callable, things), key=inspect.isclass):
        describe(prefix, thing)
