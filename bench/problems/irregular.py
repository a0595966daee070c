"""Error laws with edges or poles, each as `regress` is given it and as it is drawn."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from rhofast.families import PowerExponential

Draw = Callable[[np.random.Generator, int], Any]


def spike(z: Any) -> Any:
    """Return the log of the density |z|^(-1/2) / 4 on [-1, 1]."""
    return np.where(np.abs(z) <= 1, -np.log(16 * np.abs(z)) / 2, -np.inf)


def draw_spike(rng: np.random.Generator, n: int) -> Any:
    return rng.choice([-1, 1], n) * rng.random(n) ** 2


def draw_p4(rng: np.random.Generator, n: int) -> Any:
    return rng.choice([-1, 1], n) * rng.gamma(4, size=n) ** 4


def of_scipy(law: Any) -> tuple[Any, Draw]:
    return law, lambda rng, n: law.rvs(n, random_state=rng)


LAWS: dict[str, tuple[Any, Draw]] = {
    "spike": (spike, draw_spike),
    "spike-auto": ("auto", draw_spike),
    "p4": (PowerExponential(4), draw_p4),
    "p4-given": (lambda z: -(np.abs(z) ** 0.25), draw_p4),
    "p4-auto": ("auto", draw_p4),
    "uniform": of_scipy(stats.uniform(-1, 2)),
    "exponential": of_scipy(stats.expon()),
    "gamma(1/2)": of_scipy(stats.gamma(0.5)),
    "gumbel": of_scipy(stats.gumbel_r()),
    "logistic": of_scipy(stats.logistic()),
}
