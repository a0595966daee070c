"""Compare `smooth` with total variation, non-local means and BM3D on scikit-image's pictures.

`smooth` is given only the noisy picture. The peers are given the noise's deviation, and total
variation and non-local means are also tuned with the truth.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import bm3d
import command
import numpy as np
from problems.signals import pictures
from scipy import optimize
from skimage import restoration
from timing import timed

import rhofast

PEERS = ("total variation", "non-local means", "BM3D")


def rmse(estimate: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.mean((estimate - truth) ** 2)))


def non_local_means(y: np.ndarray, h: float = 0.6, patch: int = 7) -> np.ndarray:
    return restoration.denoise_nl_means(y, patch, 7, h, sigma=1.0)


def block_matching(y: np.ndarray) -> np.ndarray:
    profile = bm3d.BM3DProfile()
    profile.num_threads = 1
    span = np.ptp(y)  # BM3D expects values from 0 to 1
    return span * bm3d.bm3d(y / span, 1 / span, profile)


def peer_errors(truth: np.ndarray, y: np.ndarray) -> list[float]:
    def tuned(method: Callable[[float], np.ndarray]) -> float:
        return optimize.minimize_scalar(
            lambda value: rmse(method(value), truth), bounds=(0.2, 2), options={"xatol": 0.1}
        ).fun

    return [
        tuned(lambda weight: restoration.denoise_tv_chambolle(y, weight)),
        min(tuned(partial(non_local_means, y, patch=patch)) for patch in (5, 7)),
        rmse(block_matching(y), truth),
    ]


def accuracy(part: str, cache: Path) -> None:
    cache.mkdir(exist_ok=True)
    print(f"{'RMSE, then ours over':26}" + "".join(f"{peer:>17}" for peer in PEERS))
    ratios = []
    for name, noise, truth, y in pictures(part):
        stored = cache / f"{name}-{noise}.txt"
        if not stored.exists():
            np.savetxt(stored, peer_errors(truth, y))
        error = rmse(rhofast.smooth(y).estimate, truth)
        ratios.append(error / np.loadtxt(stored))
        print(f"{name:12}{noise:4}{noise * error:10.2f}" + _row(ratios[-1]), flush=True)
    print(f"{'geometric mean':26}" + _row(np.exp(np.log(ratios).mean(axis=0))))


def _row(ratios: np.ndarray) -> str:
    return "".join(f"{ratio:17.3f}" for ratio in ratios)


def calibration(options) -> None:
    accuracy("calibration", options.cache)


def report(options) -> None:
    accuracy("report", options.cache)


def speed(options) -> None:
    truth, y = next(problem[2:] for problem in pictures("report") if problem[1] == 25)
    ours = timed(partial(rhofast.smooth, y), 5)[0]
    print(f"smooth at 256²: {1000 * ours:.0f} ms")
    default_means = partial(restoration.denoise_nl_means, h=0.6, sigma=1.0)
    for name, method in (("non-local means", default_means), ("BM3D", block_matching)):
        print(f"{name} takes {timed(partial(method, y), 2)[0] / ours:.1f} times as long")
    for side in (side for side in (512, 1024, 2048, 4096) if side <= options.largest):
        y = np.random.default_rng(0).normal(np.pad(truth, (0, side - 256), "symmetric"))
        seconds, _ = timed(partial(rhofast.smooth, y), 1)
        print(f"smooth at {side}²: {1e9 * seconds / y.size:.0f} ns a cell")


if __name__ == "__main__":
    command.run(
        __doc__,
        (report, calibration, speed),
        cache={"type": Path, "default": "peer_errors", "help": "the folder of peers' errors"},
        largest={"type": int, "default": 4096, "help": "the longest side that is timed"},
    )
