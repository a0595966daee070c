"""Find the family that a name, a SciPy distribution or a function stands for."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from inspect import isclass, signature
from math import inf
from typing import Any

import numpy as np

from rhofast._data.validation import Floats, real_array
from rhofast._dispatch import core
from rhofast.families import _scipy

MIXTURE = "normal_mixture"
COMPILED: dict[str, core.DensityFamily] = {
    kind.name: kind()
    for kind in vars(core).values()
    if isclass(kind) and issubclass(kind, core.DensityFamily) and kind.name not in ("", MIXTURE)
}


class UserFamily(core.Foreign):
    """A caller's log density. With `rows`, a point is the number of a row of observations."""

    def __init__(
        self, function: Callable[..., Any], bounds: Any, rows: Floats | None = None
    ) -> None:
        if not isinstance(bounds, Mapping) or not 0 < len(bounds) <= 30:
            raise ValueError(
                f"bounds is {bounds!r}; with a log density, pass a dict of 1 to 30 parameters, "
                "such as {'loc': (-inf, inf), 'scale': (0, inf)}."
            )
        self.function, self.rows, self.starts = function, rows, ()
        self.name = getattr(function, "__name__", "log density")
        order, self.by_name = _match(function, list(bounds))
        self.shapes = {name: _range(name, bounds[name]) for name in order}

    def __reduce__(self) -> tuple[Any, ...]:
        return UserFamily, (self.function, self.shapes, self.rows)

    def support(self, shapes: Sequence[float]) -> tuple[float, float]:
        return -inf, inf

    def log_density(self, z: Floats, shapes: Sequence[float]) -> Floats:
        x = z if self.rows is None else self.rows[z.astype(np.intp)]
        if self.by_name:
            values = np.asarray(
                self.function(x, **dict(zip(self.shapes, shapes, strict=True))), float
            )
        else:
            values = np.asarray(self.function(x, *shapes), float)
        if values.shape != z.shape:
            raise ValueError(
                f"family returned shape {values.shape} for {len(z)} observations; it must return "
                "one log density for each."
            )
        return values


def _match(function: Callable[..., Any], given: list[str]) -> tuple[list[str], bool]:
    """Return the names of `bounds` in the function's order, and whether to pass them by name."""
    owner = getattr(function, "__self__", None)
    if _scipy.is_generator(owner):  # its methods take *args and **kwds
        names = [*_scipy.shape_names(owner), "loc", "scale"]
    else:
        try:
            parameters = list(signature(function).parameters.values())[1:]
        except ValueError:  # a compiled function need not have one
            return given, False
        names = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        kinds = {p.kind.name for p in parameters}
        if "VAR_KEYWORD" in kinds and "VAR_POSITIONAL" not in kinds and set(names) <= set(given):
            return list(dict.fromkeys([*names, *given])), True
    if set(given) <= set(names):
        order = [name for name in names if name in given]
        return order, order != names[: len(order)] or (
            not _scipy.is_generator(owner) and "KEYWORD_ONLY" in kinds
        )
    if any(name in names and names.index(name) != j for j, name in enumerate(given)):
        raise ValueError(
            f"bounds has {', '.join(given)}, but the parameters of family are "
            f"{', '.join(names)}; use those names."
        )
    return given, False


def _range(name: str, pair: Any) -> tuple[float, float]:
    ends = real_array(pair, f"bounds[{name!r}]", (1,))
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise ValueError(f"bounds[{name!r}] is {pair!r}; pass (low, high) with low < high.")
    return float(ends[0]), float(ends[1])


_SYNONYMS = {"gaussian": "norm", "student": "t"}  # the names of the laws of `regress`


def find_family(family: Any) -> core.DensityFamily:
    """Return the family for a name or a SciPy distribution."""
    if isinstance(family, str):
        if family == MIXTURE:
            return core.NormalMixture(1)
        family = _SYNONYMS.get(family, family)
        return COMPILED.get(family) or find_family(_scipy.generator(family))
    if not _scipy.is_generator(family):
        raise TypeError(
            f"family is {reprlib.repr(family)}; pass a name, a distribution such as "
            "scipy.stats.gamma (not a frozen one), a list of those, or a log density with bounds."
        )
    if _scipy.is_stock(family):
        if family.name == "poisson_binom":
            raise ValueError("family poisson_binom has a vector for a shape; pass another family.")
        if family.name in COMPILED:
            return COMPILED[family.name]
    return _scipy.adapt(family)


def scipy_twin(family: core.DensityFamily) -> _scipy.ScipyFamily:
    """Return the family's SciPy form, which has its distribution function."""
    if isinstance(family, _scipy.ScipyFamily):
        return family
    return _scipy.adapt(_scipy.generator(family.name))
