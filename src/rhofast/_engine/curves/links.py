"""Monotone or unimodal links Ψ, for the mean Ψ(intercept + X b)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rhofast._data.validation import ANY_SHAPE, HUGE, TINY, Floats, real_array
from rhofast._engine.curves.descent import Curve, least_size

_GRID = np.sinh(np.linspace(-7, 7, 561))


def _logistic(eta: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(eta / 2)


def _softplus(eta: Floats) -> Floats:
    return np.logaddexp(eta, 0)


NAMED: dict[str, Callable[[Floats], Floats] | None] = {
    "identity": None, "exp": np.exp, "logistic": _logistic, "tanh": np.tanh,
    "softplus": _softplus, "sinh": np.sinh,
}  # fmt: skip


class IndexLink(NamedTuple):
    """`function` is None for the identity."""

    name: str
    function: Callable[[Floats], Floats] | None
    turn: int = 0  # 1 if it has a peak, -1 if it has a trough

    def __call__(self, eta: Floats) -> Floats:
        if self.function is None:
            return eta
        with np.errstate(all="ignore"):
            values = real_array(self.function(eta), f"the value of link {self.name}", ANY_SHAPE)
        if values.shape != eta.shape:
            raise ValueError(f"link {self.name} must return an array of its argument's shape.")
        return values

    def slope(self, eta: Floats) -> Floats:
        step = 1e-6 * (1 + np.abs(eta))
        return np.nan_to_num((self(eta + step) - self(eta - step)) / (2 * step)).clip(-HUGE, HUGE)

    def start(self, level: float) -> float:
        """Return an η whose mean is near a level, where the link is not flat."""
        usable = np.isfinite(self(_GRID)) & (
            np.abs(self.slope(_GRID)) > 1e-3 * min(abs(level), 1) + 1e-30
        )
        if not usable.any():
            raise ValueError(
                f"link {self.name} is flat or NaN everywhere; pass a monotone or unimodal one."
            )
        return float(_GRID[usable][np.abs(self(_GRID[usable]) - level).argmin()])

    def peak(self) -> tuple[float, float]:
        """Return the mode of a unimodal link, and the distance to where it is steepest. If it
        steepens for ever, that is 1."""
        values, slopes = self.turn * self(_GRID), np.abs(self.slope(_GRID))
        mode = _GRID[np.nanargmax(values)]
        steep = slopes >= (1 - 1e-6) * slopes.max()
        width = 1.0 if steep[0] or steep[-1] else np.abs(_GRID[steep] - mode).max()
        return float(mode), max(float(width), float(np.diff(_GRID).min()))

    def curve(self, X: Floats, y: Floats, weights: Floats | None) -> Curve:
        """Return the model of an intercept and some columns."""
        design = np.column_stack([np.ones(len(X)), X])
        free = np.full(design.shape[1], np.inf)
        return Curve(
            lambda params: self(design @ params),
            lambda params, _: design * self.slope(design @ params)[:, None],
            np.ascontiguousarray(y), weights, -free, free, least_size=least_size(y, weights),
        )  # fmt: skip


def _turn_of(link: IndexLink) -> int:
    values = link(_GRID)
    values = values[np.isfinite(values)]
    steps = np.diff(values / 2) / (np.abs(values[1:]) + TINY)
    signs = np.sign(steps[np.abs(steps) > 1e-9])
    n_turns = np.count_nonzero(np.diff(signs))
    if n_turns > 1:
        raise ValueError(
            f"link {link.name} is not monotone or unimodal; pass one that turns at most once."
        )
    return int(signs[0]) if n_turns else 0


def read_links(links: Any) -> list[IndexLink]:
    links = links.tolist() if isinstance(links, np.ndarray) else links
    listed = links if isinstance(links, (list, tuple)) and links else [links or "identity"]
    result = []
    for one in listed:
        if isinstance(one, str) and one in NAMED:
            result.append(IndexLink(one, NAMED[one]))
        elif callable(one):
            link = IndexLink(getattr(one, "__name__", "link"), one)
            result.append(link._replace(turn=_turn_of(link)))
        else:
            raise ValueError(
                f"links has {one!r}; pass monotone or unimodal functions, or any of {list(NAMED)}."
            )
    return result
