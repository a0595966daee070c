"""Compare `smooth` with total variation, non-local means and BM3D on scikit-image's pictures.

`smooth` is given only the noisy picture. The peers are given the noise's deviation, and total
variation and non-local means are also tuned with the truth.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import bm3d
import numpy as np
from scipy import optimize
from skimage import color, data, restoration

import rhofast

PICTURES = {
    "calibration": ("camera", "coins", "brick", "chelsea"),
    "report": ("astronaut", "coffee", "moon", "text", "gravel", "rocket"),
}
NOISES = (10, 25, 50)  # in grey levels out of 255
PEERS = ("total variation", "non-local means", "BM3D")


def problems(part: str) -> Iterator[tuple[str, int, np.ndarray, np.ndarray]]:
    """Yield the middle 256 x 256 cells of each picture, clean and noisy, in units of the noise."""
    for name in PICTURES[part]:
        picture = getattr(data, name)()
        picture = 255 * color.rgb2gray(picture) if picture.ndim == 3 else picture
        top, left = np.maximum(np.array(picture.shape) - 256, 0) // 2
        for noise in NOISES:
            truth = picture[top : top + 256, left : left + 256] / noise
            yield name, noise, truth, np.random.default_rng([noise, *name.encode()]).normal(truth)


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
    for name, noise, truth, y in problems(part):
        stored = cache / f"{name}-{noise}.txt"
        if not stored.exists():
            np.savetxt(stored, peer_errors(truth, y))
        error = rmse(rhofast.smooth(y).estimate, truth)
        ratios.append(error / np.loadtxt(stored))
        print(f"{name:12}{noise:4}{noise * error:10.2f}" + _row(ratios[-1]), flush=True)
    print(f"{'geometric mean':26}" + _row(np.exp(np.log(ratios).mean(axis=0))))


def _row(ratios: np.ndarray) -> str:
    return "".join(f"{ratio:17.3f}" for ratio in ratios)


def _seconds(method: Callable[[np.ndarray], object], y: np.ndarray, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        method(y)
        times.append(time.process_time() - start)
    return min(times)


def speed(largest: int) -> None:
    truth, y = next(problem[2:] for problem in problems("report") if problem[1] == 25)
    ours = _seconds(rhofast.smooth, y, 5)
    print(f"smooth at 256²: {1000 * ours:.0f} ms")
    default_means = partial(restoration.denoise_nl_means, h=0.6, sigma=1.0)
    for name, method in (("non-local means", default_means), ("BM3D", block_matching)):
        print(f"{name} takes {_seconds(method, y, 2) / ours:.1f} times as long")
    for side in (side for side in (512, 1024, 2048, 4096) if side <= largest):
        y = np.random.default_rng(0).normal(np.pad(truth, (0, side - 256), "symmetric"))
        print(f"smooth at {side}²: {1e9 * _seconds(rhofast.smooth, y, 1) / y.size:.0f} ns a cell")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=[*PICTURES, "speed"])
    parser.add_argument("--cache", type=Path, default=Path("peer_errors"), help="of peers' errors")
    parser.add_argument("--largest", type=int, default=4096, help="side that is timed")
    options = parser.parse_args()
    if options.job == "speed":
        speed(options.largest)
    else:
        accuracy(options.job, options.cache)
