"""Random test functions on the unit square and cube, each with unit standard deviation."""

import numpy as np


def link(rng):
    """Return a random function of one variable, meant for about [-0.7, 0.7]."""
    rate, phase, centre = rng.uniform(6, 20), rng.uniform(0, 6.3), rng.uniform(-0.2, 0.2)
    return [
        lambda u: np.sin(rate * u + phase),
        lambda u: np.exp(-((0.6 * rate * (u - centre)) ** 2)),
        lambda u: np.tanh(rate * (u - centre)),
        lambda u: np.abs(u - centre),
        lambda u: np.sin(0.7 * rate * (u + 0.8) ** 2),
    ][rng.integers(5)]


def frame(rng, ndim):
    """Return unit rows that are well apart."""
    while True:
        rows = rng.normal(size=(ndim, ndim))
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        if abs(np.linalg.det(rows)) > 0.6:
            return rows


def lumps(rng, u):
    """Return a smooth function of all of u (variables first), with no structure."""
    kind = rng.integers(3)
    if kind == 0:
        total = 0
        for _ in range(6):
            centre = rng.uniform(-0.4, 0.4, (len(u),) + (1,) * (u.ndim - 1))
            total += rng.normal() * np.exp(-((u - centre) ** 2).sum(0) / rng.uniform(0.1, 0.3) ** 2)
        return total
    if kind == 1:
        return np.cos(
            rng.uniform(6, 16) * np.sqrt(0.02 + ((u - rng.uniform(-0.2, 0.2)) ** 2).sum(0))
        )
    return np.sin(rng.uniform(3, 7) * u[0] + 9 * u[0] * u[-1] + 1) * np.cos(
        rng.uniform(3, 8) * u[1]
    )


def surface(rng, shape, kind):
    """Return the function on the grid, and its true directions (None if it has none)."""
    x = np.array(np.meshgrid(*(np.linspace(-0.5, 0.5, n) for n in shape), indexing="ij"))
    rows = np.eye(len(shape)) if kind in ("additive", "unstructured") else frame(rng, len(shape))
    u = np.tensordot(rows, x, 1)
    count = {"single index": 1, "additive": len(shape), "projection pursuit": 2}.get(kind, 0)
    parts = [link(rng)(index) for index in u[:count]]
    if kind == "unstructured":
        parts = [lumps(rng, u)]
    elif not count:
        parts = [lumps(rng, u[:2]), link(rng)(u[2])][: 1 + (kind == "mixed")]
    values = sum(part / part.std() for part in parts)
    return values / values.std(), rows[:count] if count else None


KINDS = ("single index", "additive", "projection pursuit", "unstructured", "multi-index", "mixed")
NOISES = (0.03, 0.1, 0.3, 1.0)


def draw(seed, shape, kind, noise):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    truth, directions = surface(rng, shape, kind)
    return truth + noise * rng.normal(size=shape), truth, directions
