"""The adapter to `scipy.stats`, which is slow to import.

No other module uses SciPy's private members. `tests/test_scipy_adapter.py` checks each one.
"""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from difflib import get_close_matches
from functools import lru_cache
from math import inf, tau
from typing import Any

import numpy as np

from rhofast._data.validation import SEED, Floats
from rhofast._dispatch import core
from rhofast._warnings import filtered

_PROBES = (1e-9, 0.03, 0.2, 0.5, 0.8, 1.0, 1.5, 3.0, 7.0, 30.0, 300.0, 1e9)  # sizes of a shape
_CIRCULAR = {
    "vonmises": ((0.3,), (2.0,), (10.0,), (100.0,)),
    "wrapcauchy": ((0.2,), (0.6,), (0.9,)),
}


def generator(name: str) -> Any:
    """Return the distribution that `scipy.stats` has under a name."""
    from scipy import stats

    found = getattr(stats, name, None)
    if not is_generator(found):
        known = [key for key, value in vars(stats).items() if is_generator(value)]
        close = get_close_matches(name.lower(), [*known, "normal_mixture"], 3, 0.5)
        hint = f", such as {' or '.join(map(repr, close))}" if close else ""
        raise ValueError(
            f"family is {name!r}; pass the name of a univariate scipy.stats family{hint}."
        )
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


class KeepsArguments:
    """Lets a subclass of `rv_continuous` with arguments of its own be frozen.

    Freezing builds a new instance, from the arguments that a private method lists.
    """

    own_arguments: dict[str, Any]

    def _updated_ctor_param(self) -> dict[str, Any]:
        return {**super()._updated_ctor_param(), **self.own_arguments}  # type: ignore[misc]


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
    return dict(zip(shape_names(law), _probed_ranges(law), strict=True)), ()


def shape_names(law: Any) -> list[str]:
    return [name.strip() for name in (law.shapes or "").split(",") if name]


def _probed_ranges(law: Any) -> list[tuple[float, float]]:
    """Find each shape's range from `_argcheck`, which judges all the shapes together."""
    size = len(shape_names(law))
    if not size:
        return []

    def allows(shapes: Floats) -> bool:
        return bool(np.all(law._argcheck(*shapes[:, None])))

    values = np.sort([0, *_PROBES, *(-one for one in _PROBES)])
    drawn = np.random.default_rng(SEED).choice(values, (min(100 * size**3, 6000), size))
    trials = np.unique(np.vstack([drawn, np.outer(values, np.ones(size))]), axis=0)
    valid = np.array([one for one in trials if allows(one)])
    if not len(valid):
        return [(-inf, inf)] * size

    def end(j: int, sign: int) -> float:
        point = valid[(sign * valid[:, j]).argmax()].copy()
        inside, outside = point[j], sign * 2 * _PROBES[-1]
        for _ in range(80):
            point[j] = (inside + outside) / 2
            inside, outside = (point[j], outside) if allows(point) else (inside, point[j])
        # A limit as far out as the last probes comes from another shape, as in a < b.
        if abs(inside) > _PROBES[-1] / 10:
            return sign * inf
        return 0.0 if abs(inside) < 10 * _PROBES[0] else float(f"{inside:.12g}")

    return [(end(j, -1), end(j, 1)) for j in range(size)]


class ScipyFamily(core.Foreign):
    """Any SciPy distribution, through the methods that its subclasses override."""

    reach = 5.0  # how far the search takes a shape; SciPy's special functions overflow further out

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


class CircularFamily(ScipyFamily):
    """A law of angles. Its density repeats, and its distribution function gains 1 a turn."""

    reach = 20.0  # a concentration is an inverse variance, and may well be vast

    def __init__(self, law: Any) -> None:
        super().__init__(law)
        self.starts = _CIRCULAR[self.name]
        self.first = 0.0 if self.name == "wrapcauchy" else -tau / 2  # where SciPy's turn begins

    def support(self, shapes: Sequence[float]) -> tuple[float, float] | None:
        return super().support(shapes) and (-inf, inf)

    def tail(self, z: Floats, shapes: Sequence[float], upper: bool) -> Floats:
        turns, within = np.divmod(z - self.first, tau)
        below = turns + super().tail(within + self.first, shapes, False)
        return 1 - below if upper else below


def hushed(family: core.DensityFamily) -> AbstractContextManager[object]:
    """Silence the warnings that SciPy's densities give at the extreme shapes of a search."""
    if isinstance(family, ScipyFamily):
        return filtered("ignore", module=r"(scipy|numpy|rhofast)\b")
    return nullcontext()


@lru_cache(maxsize=256)
def adapt(law: Any) -> ScipyFamily:
    return CircularFamily(law) if law.name in _CIRCULAR and is_stock(law) else ScipyFamily(law)
