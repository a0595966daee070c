"""The adapter to `scipy.stats`, which is slow to import and has private parts."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from difflib import get_close_matches
from functools import lru_cache
from math import inf
from typing import Any

import numpy as np

from rhofast._data.validation import Floats
from rhofast._dispatch import core
from rhofast._warnings import filtered


def generator(name: str) -> Any:
    """Return the distribution that `scipy.stats` has under a name."""
    from scipy import stats

    found = getattr(stats, name, None)
    if not is_generator(found):
        known = [key for key, value in vars(stats).items() if is_generator(value)]
        close = get_close_matches(name.lower(), [*known, "normal_mixture"], 3, 0.5)
        hint = f", such as {' or '.join(map(repr, close))}" if close else ""
        raise ValueError(f"family is {name!r}; pass the name of a scipy.stats family{hint}.")
    return found


def is_generator(value: object) -> bool:
    stats = sys.modules.get("scipy.stats")
    return stats is not None and isinstance(value, (stats.rv_continuous, stats.rv_discrete))


def is_stock(value: Any) -> bool:
    """Return whether a distribution is SciPy's own, not a user's of the same name."""
    return type(value) is type(getattr(sys.modules["scipy.stats"], str(value.name), None))


def censored_intervals(x: Any) -> tuple[Floats, Floats] | None:
    """Return the ends of each observation of a `CensoredData`, or None for anything else."""
    stats = sys.modules.get("scipy.stats")
    if stats is None or not isinstance(x, stats.CensoredData):
        return None
    low = [x._uncensored, np.full(len(x._left), -inf), x._right, x._interval[:, 0]]
    high = [x._uncensored, x._left, np.full(len(x._right), inf), x._interval[:, 1]]
    return np.concatenate(low), np.concatenate(high)


def _ranges(law: Any) -> tuple[dict[str, tuple[float, float]], tuple[str, ...]]:
    """Return each shape's range, and the shapes that are whole numbers."""
    if law.shapes and hasattr(law, "_shape_info"):
        infos = law._shape_info()
        whole = tuple(one.name for one in infos if one.integrality)
        ranges = {one.name: getattr(one, "endpoints", one.domain) for one in infos}
        return {
            name: (float(low) - 0.5 * (name in whole), float(high))
            for name, (low, high) in ranges.items()
        }, whole
    names = [name.strip() for name in (law.shapes or "").split(",") if name]
    signed = [
        bool(np.all(law._argcheck(*np.where(np.arange(len(names)) == j, -0.5, 0.5))))
        for j in range(len(names))
    ]
    return {name: (-inf if one else 0, inf) for name, one in zip(names, signed, strict=True)}, ()


class ScipyFamily(core.Foreign):
    """Any SciPy distribution, through the methods that its subclasses override."""

    reach = 5.0  # past which many of their special functions overflow

    def __init__(self, law: Any) -> None:
        self.law, self.name, self.starts = law, str(law.name), ()
        self.discrete = hasattr(law, "pmf")
        self.shapes, self.integers = _ranges(law)
        self._log_density = law._logpmf if self.discrete else law._logpdf

    def __reduce__(self) -> tuple[Any, ...]:
        return adapt, (self.law,)

    def support(self, shapes: Sequence[float]) -> tuple[float, float] | None:
        arrays = [np.array([value], float) for value in shapes]
        if not np.all(self.law._argcheck(*arrays)):
            return None
        lower, upper = (np.asarray(end, float).item() for end in self.law._get_support(*arrays))
        return (lower, upper) if lower <= upper else None

    def log_density(self, z: Floats, shapes: Sequence[float]) -> Floats:
        return self._call(self._log_density, z, shapes, -inf)

    def tail(self, z: Floats, shapes: Sequence[float], upper: bool) -> Floats:
        """Return the probability under, or over, each of some points inside the support."""
        function = self.law._sf if upper else self.law._cdf
        return self._call(function, z, shapes, np.nan) if len(z) else z

    @staticmethod
    def _call(function: Any, z: Floats, shapes: Sequence[float], failure: float) -> Floats:
        try:
            values = function(z, *(np.full(len(z), value, float) for value in shapes))
        except ArithmeticError, ValueError:  # special functions give up on extreme shapes
            values = failure
        values = np.asarray(values, float)
        return values if values.shape == z.shape else np.full(len(z), values)


def hushed(family: core.Family) -> AbstractContextManager[object]:
    """Silence the warnings that SciPy's densities give at the extreme shapes of a search."""
    if isinstance(family, ScipyFamily):
        return filtered("ignore", module=r"(scipy|numpy|rhofast)\b")
    return nullcontext()


@lru_cache(maxsize=256)
def adapt(law: Any) -> ScipyFamily:
    return ScipyFamily(law)
