"""Nonlinear curves, with and without a start."""

import numpy as np
from scipy import special


def gaussian(x, a, centre, width):
    return a * np.exp(-0.5 * ((x - centre) / width) ** 2)


# Each has its function, whether x may have an offset, and its parameters. They are drawn by `u`
# (uniform) for an x that runs from `o` over a range `r`, and a y of size `h`.
SHAPES = {
    "decay": (
        lambda x, a, k, c: a * np.exp(-k * x) + c, False,
        lambda u, o, r, h: (h, u(2, 12) / r, h * u(-2, 5))),
    "decay from a time": (
        lambda x, a, life, c: a * np.exp(-(x - x.min()) / life) + c, True,
        lambda u, o, r, h: (-h, r / u(2, 12), h * u(-2, 5))),
    "two decays": (
        lambda x, a, j, b, k: a * np.exp(-j * x) + b * np.exp(-k * x), False,
        lambda u, o, r, h: (h, u(15, 40) / r, h * u(0.5, 1), u(1, 3) / r)),
    "sigmoid": (
        lambda x, a, mid, k, c: a * special.expit(k * (x - mid)) + c, True,
        lambda u, o, r, h: (h, o + r * u(0.25, 0.75), u(8, 50) / r, h * u(-2, 5))),
    "Gompertz": (
        lambda x, a, b, k: a * np.exp(-b * np.exp(-k * x)), False,
        lambda u, o, r, h: (h, u(3, 30), u(5, 12) / r)),
    "peak on a line": (
        lambda x, a, m, s, c, d: gaussian(x, a, m, s) + c + d * x, True,
        lambda u, o, r, h: (h, o + r * u(0.15, 0.85), r * u(0.01, 0.1), h * u(0, 3), h / r / 3)),
    "Lorentzian dip": (
        lambda x, a, m, s, c: c - a / (1 + ((x - m) / s) ** 2), True,
        lambda u, o, r, h: (h, o + r * u(0.15, 0.85), r * u(0.01, 0.1), h * u(1, 9))),
    "two peaks": (
        lambda x, a, m, s, b, n, t, c: gaussian(x, a, m, s) + gaussian(x, b, n, t) + c, True,
        lambda u, o, r, h: (h, o + r * u(0.15, 0.4), r * u(0.02, 0.07), h * u(0.4, 1),
                            o + r * u(0.55, 0.85), r * u(0.02, 0.07), h * u(0, 2))),
    "sinusoid": (
        lambda x, a, w, phase, c: a * np.sin(w * x + phase) + c, True,
        lambda u, o, r, h: (h, u(8, 200) / r, u(-3, 3), h * u(-2, 5))),
    "damped wave": (
        lambda x, a, life, hz, phase: a * np.exp(-x / life) * np.cos(2 * np.pi * hz * x + phase),
        False, lambda u, o, r, h: (h, r * u(0.2, 1), u(2, 25) / r, u(-3, 3))),
    "power law": (
        lambda x, a, b, c: a * x**b + c, False,
        lambda u, o, r, h: (h / r ** (b := u(0.3, 3)), b, h * u(0, 2))),
    "saturation": (
        lambda x, v, k: v * x / (k + x), False, lambda u, o, r, h: (h, r * u(0.02, 0.4))),
    "dose-response": (
        lambda x, low, top, ed50, n: low + (top - low) / (1 + (x / ed50) ** n), False,
        lambda u, o, r, h: (h * u(0, 0.3), 1.3 * h, r * u(0.03, 0.4), u(1, 4))),
}  # fmt: skip


def problem(rng, name, n_rows=500, share=0.1):
    """Return f, x, a spoilt y, the true parameters, the noise and the rows that are sound."""
    f, shifted, draw = SHAPES[name]
    extent, height = 10 ** rng.uniform(-6, 6, 2)
    offset = shifted * extent * rng.choice([0, 3, 100, 10_000])
    steps = np.linspace(0.002, 1, n_rows) if rng.random() < 0.5 else rng.uniform(0.002, 1, n_rows)
    x, truth = offset + extent * steps, np.array(draw(rng.uniform, offset, extent, height))
    noise, bad = height * rng.uniform(0.005, 0.06), rng.random(n_rows) < share
    y = rng.normal(f(x, *truth), noise)
    signs = rng.choice([1, rng.choice([-1, 1])], bad.sum())
    y[bad] += signs * height * rng.uniform(0.5, 5, bad.sum())
    return f, x, y, truth, noise, ~bad


CURVES = {
    "decay": (lambda x, a, b, c: a * np.exp(-b * x) + c, [5, 1.3, 1], [1, 1, 0], 0.2),
    "peak": (lambda x, a, b, c: a * np.exp(-(((x - b) / c) ** 2)), [4, 2, 0.7], [3, 1.7, 1], 0.1),
    "sigmoid": (lambda x, a, b, c: a / (1 + np.exp(b * (c - x))), [100, 3, 2], [80, 1, 1], 3),
    "wave": (lambda x, a, b, c: a * np.sin(b * x) * np.exp(-c * x), [2, 5, 0.3], [1, 4.7, 0], 0.1),
}  # fmt: skip
