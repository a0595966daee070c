"""The simulated problems of `rhofast bench`. Each has a known truth to hold the answer against."""

from collections.abc import Callable
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np

import rhofast
from rhofast._data.validation import Floats, require_memory

Job = tuple[Callable[[], Any], Callable[[Any], dict[str, Any]]]
"""The call to time, and a function from its result to the answer to show."""


class Case(NamedTuple):
    build: Callable[..., Job]
    sizes: dict[str, int]  # the defaults
    work: Callable[..., tuple[float, float]] | None = None  # a loop's operations and bytes, roughly
    threaded: bool = False  # whether it uses more than one worker


def check_size(n_values: int) -> None:
    require_memory(8 * n_values, "the simulated input", "choose smaller sizes")


def _net(rng: np.random.Generator, m: int, n: int, outliers: float) -> tuple[Floats, Floats]:
    """Return the centres and log densities of unit Gaussians, on a sample centred at 0."""
    check_size(m * n)
    x, centres = rng.normal(size=n), np.linspace(-2, 2, m)
    x[: int(outliers * n)] = 1e8
    return centres, -0.5 * (x - centres[:, None]) ** 2


def _pairwise(rng: np.random.Generator, workers: int, m: int, n: int) -> Job:
    centres, net = _net(rng, m, n, 0)
    return (
        lambda: rhofast.pairwise(net, workers=workers),
        lambda statistic: {"error": abs(float(centres[statistic.max(axis=1).argmin()]))},
    )


def _select(rng: np.random.Generator, workers: int, m: int, n: int, outliers: float = 0) -> Job:
    centres, net = _net(rng, m, n, outliers)
    return (
        lambda: rhofast.select(net, workers=workers),
        lambda result: {"error": abs(float(centres[result.index])), "upsilon": result.upsilon},
    )


def _regress(rng: np.random.Generator, workers: int, n: int, p: int, uniform: bool = False) -> Job:
    check_size(n * p)
    X, truth = rng.normal(size=(n, p)), rng.normal(size=p + 1)
    y = truth[0] + X @ truth[1:] + (rng.uniform(-1, 1, n) if uniform else rng.normal(size=n))
    y[: n // 10] += 50
    return (
        lambda: rhofast.regress(X, y, workers=workers),
        lambda fit: _rms_error(truth)(fit) | {"planted": n // 10, "law": str(fit.errors)},
    )


def _fit(rng: np.random.Generator, workers: int, n: int) -> Job:
    check_size(n)
    x = rng.gamma(2.5, size=n)
    x[: n // 20] += 200
    return (
        lambda: rhofast.fit("gamma", x),
        lambda fit: {"error": abs(float(fit.params[0]) - 2.5), "flagged": int(fit.outliers.sum())},
    )


def _histogram(rng: np.random.Generator, workers: int, n: int) -> Job:
    check_size(n)
    x = rng.exponential(size=n)

    def answer(result: tuple[Floats, Floats]) -> dict[str, Any]:
        density, edges = result
        affinity = np.sqrt(density) @ (-2 * np.diff(np.exp(-edges / 2)))
        return {"error": float(1 - affinity) ** 0.5, "bins": len(density)}

    return lambda: rhofast.histogram(x), answer


def _density(rng: np.random.Generator, workers: int, n: int) -> Job:
    check_size(n)
    x, levels = rng.exponential(size=n), (np.arange(1000) + 0.5) / 1000
    points = -np.log(levels)  # where the true density is `levels`
    return (
        lambda: rhofast.density(x).pdf(points),
        lambda heights: {"error": abs(1 - float(np.sqrt(heights / levels).mean())) ** 0.5},
    )


def _rms_error(truth: Floats) -> Callable[[Any], dict[str, Any]]:
    return lambda fit: {
        "error": float(np.sqrt(np.mean((fit.params - truth) ** 2))),
        "flagged": int(fit.outliers.sum()),
    }


def _glm(rng: np.random.Generator, workers: int, n: int, p: int) -> Job:
    check_size(n * p)
    X, truth = rng.normal(size=(n, p)), np.append(1, rng.normal(0, 0.5 / p**0.5, p))
    y = rng.poisson(np.exp(truth[0] + X @ truth[1:]))
    y[: n // 20] = 500
    return lambda: rhofast.glm(X, y, family="poisson", workers=workers), _rms_error(truth)


def _curve_fit(rng: np.random.Generator, workers: int, n: int) -> Job:
    check_size(n)
    x, truth = rng.uniform(0, 4, n), np.array([5, 1.3])
    y = rng.normal(truth[0] * np.exp(-truth[1] * x), 0.2)
    y[: n // 10] += 9
    return lambda: rhofast.curve_fit(lambda x, a, b: a * np.exp(-b * x), x, y), _rms_error(truth)


def _select_model(rng: np.random.Generator, workers: int, n: int) -> Job:
    check_size(30 * n)
    x = rng.uniform(-2, 2, n)
    y, designs = rng.normal(x - x**3), [np.vander(x, degree + 1) for degree in range(7)]
    y[: n // 12] += 50
    return (
        lambda: rhofast.select_model(designs, y, workers=workers),
        lambda fit: {"error": abs(fit.index - 3), "degree": fit.index},
    )


def _select_features(rng: np.random.Generator, workers: int, n: int, p: int) -> Job:
    check_size(n * p)
    X, support = rng.normal(size=(n, p)), set(range(min(p, 5)))
    y = rng.normal(1.5 * X[:, :5].sum(axis=1))
    y[: n // 10] += 50
    return (
        lambda: rhofast.select_features(X, y),
        lambda fit: {
            "error": len(support ^ set(fit.selected.tolist())),
            "selected": len(fit.selected),
        },
    )


def _ridge(rng: np.random.Generator, n: int) -> tuple[Floats, Floats]:
    """Return a square array of about n cells, without and with noise."""
    check_size(2 * n)
    x = np.linspace(0, 12, max(round(n**0.5), 2))
    truth = np.sin(0.6 * x[:, None] + 0.8 * x)
    return truth, rng.normal(truth, 0.5)


def _select_kernel(rng: np.random.Generator, workers: int, m: int, n: int, p: float) -> Job:
    truth, y = _ridge(rng, n)
    bandwidths = np.geomspace(1, max(len(y) / 2, 1), ceil(m**0.5))
    family = rhofast.kernels.anisotropic(2, bandwidths)[:m]
    return (
        lambda: rhofast.select_kernel(y, family, p=p, workers=workers),
        lambda result: {"error": float(np.std(result.estimate - truth)), "index": result.index},
    )


def _smooth(rng: np.random.Generator, workers: int, n: int) -> Job:
    truth, y = _ridge(rng, n)
    return (
        lambda: rhofast.smooth(y),
        lambda fit: {"error": float(np.std(fit.estimate - truth)), "structure": fit.structure},
    )


def _smooth_local(rng: np.random.Generator, workers: int, n: int) -> Job:
    truth, y = _ridge(rng, n)
    i, j = np.indices(truth.shape) / len(truth)
    shapes = 4.0 * (np.hypot(i - 0.4, j - 0.4) < 0.25) - 3.0 * ((i > 0.6) & (j > 0.5))
    truth, y = truth + shapes, y + shapes
    return (
        lambda: rhofast.smooth(y),
        lambda fit: {"error": float(np.std(fit.estimate - truth)), "structure": fit.structure},
    )


def _multi_index(rng: np.random.Generator, workers: int, n: int, p: int) -> Job:
    check_size(n * p)
    X = rng.normal(size=(n, p))
    truth = X.mean(axis=1) ** 2 * p + np.sin(2 * X[:, 0])
    y = rng.normal(truth, 0.3)
    y[: n // 20] += 50
    return (
        lambda: rhofast.multi_index(X, y),
        lambda fit: {"error": float(np.std(fit.estimate - truth)), "structure": fit.structure},
    )


CASES = {
    "pairwise": Case(
        _pairwise, {"m": 500, "n": 2000}, lambda m, n: (7 * m * m * n, 8 * m * n), True
    ),
    "select": Case(_select, {"m": 2000, "n": 2000}, lambda m, n: (0, 8 * m * n), True),
    "select-outliers": Case(partial(_select, outliers=0.05), {"m": 2000, "n": 2000}, threaded=True),
    "regress": Case(_regress, {"n": 10_000, "p": 5}, threaded=True),
    "regress-uniform": Case(partial(_regress, uniform=True), {"n": 10_000, "p": 5}, threaded=True),
    "fit": Case(_fit, {"n": 10_000}),
    "histogram": Case(_histogram, {"n": 10_000}),
    "density": Case(_density, {"n": 10_000}),
    "glm": Case(_glm, {"n": 10_000, "p": 5}, threaded=True),
    "curve_fit": Case(_curve_fit, {"n": 10_000}),
    "select_model": Case(_select_model, {"n": 1000}, threaded=True),
    "select_features": Case(_select_features, {"n": 200, "p": 1000}),
    "select_kernel": Case(partial(_select_kernel, p=2), {"m": 196, "n": 16_384}, threaded=True),
    "select_kernel-sup": Case(
        partial(_select_kernel, p=np.inf), {"m": 196, "n": 16_384}, threaded=True
    ),
    "smooth": Case(_smooth, {"n": 16_384}),
    "smooth-local": Case(_smooth_local, {"n": 65_536}),
    "multi_index": Case(_multi_index, {"n": 2500, "p": 7}),
}
