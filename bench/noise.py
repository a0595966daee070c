"""`smooth` under real noise: its error beside a fit that takes the noise for white and Gaussian."""

import time

import command
import numpy as np
import pywt
from scipy import ndimage
from skimage import color, data

import rhofast


def truths(names):
    """Yield signals and images that run from 0 to 1."""
    i, j = np.ogrid[0:1:128j, 0:1:128j]
    made = {
        "ridge": np.sin(12 * (0.6 * i + 0.8 * j)),
        "additive": np.sin(9 * i) + 3 * np.abs(j - 0.4),
        "wave": np.sin(np.linspace(0, 12, 2048)),
    }
    for name in names:
        if name in made:
            truth = made[name]
        elif name.istitle():
            truth = pywt.data.demo_signal(name, 2048)
        else:
            truth = getattr(data, name)()
            truth = (color.rgb2gray(truth) if truth.ndim == 3 else truth)[40:296, 100:356] * 1.0
        yield name, (truth - truth.min()) / np.ptp(truth)


def correlated(rng, truth, width):
    noise = ndimage.gaussian_filter(rng.normal(size=truth.shape), width, mode="wrap")
    return truth + 0.1 * noise / noise.std()


LAWS = {
    "gaussian": lambda rng, f: rng.normal(f, 0.05),
    "counts 1": lambda rng, f: rng.poisson(f) / 1,
    "counts 5": lambda rng, f: rng.poisson(5 * f) / 5,
    "counts 50": lambda rng, f: rng.poisson(50 * f) / 50,
    "camera": lambda rng, f: rng.normal(rng.poisson(100 * f), 2) / 100,
    "speckle": lambda rng, f: (f + 0.1) * rng.gamma(10, 0.1, f.shape) - 0.1,
    "student 3": lambda rng, f: f + 0.05 * rng.standard_t(3, f.shape),
    "laplace": lambda rng, f: rng.laplace(f, 0.05),
    "skewed": lambda rng, f: f + rng.exponential(0.1, f.shape) - 0.1,
    "blurred 0.7": lambda rng, f: correlated(rng, f, 0.7),
    "blurred 1.5": lambda rng, f: correlated(rng, f, 1.5),
}


def rmse(estimate, truth):
    return np.sqrt(np.mean((estimate - truth) ** 2))


def laws(options):
    """Print the error over that with the true deviation given; with blur, over the default's."""
    for name, truth in truths(options.truths):
        for law, draw in LAWS.items():
            y = draw(np.random.default_rng(options.seed), truth)
            if law.startswith("blurred"):
                fit, plain = rhofast.smooth(y, noise="correlated"), rhofast.smooth(y)
            else:
                fit, plain = rhofast.smooth(y), rhofast.smooth(y, noise=rmse(y, truth))
            error = rmse(fit.estimate, truth)
            print(
                f"{name:10} {law:12} {fit.noise_model:13} error {error:.4f}",
                f"ratio {error / rmse(plain.estimate, truth):.2f}",
                f"bias {np.mean(fit.estimate - y):+.4f}",
            )


def spikes(options):
    """Print the error with 5% of the cells spoilt, over the error with none."""
    for name, truth in truths(options.truths):
        rng = np.random.default_rng(options.seed)
        for deviation in (0.04, 0.1):
            y, hit = rng.normal(truth, deviation), rng.random(truth.shape) < 0.05
            clean = rmse(rhofast.smooth(y).estimate, truth)
            kinds = {
                "none": y,
                "hot": y + hit * deviation * rng.uniform(6, 30, y.shape),
                "salt": np.where(hit, rng.integers(2, size=y.shape), y),
            }
            fits = {kind: rhofast.smooth(one, contamination="auto") for kind, one in kinds.items()}
            ratios = (f"{k} {rmse(fit.estimate, truth) / clean:.2f}" for k, fit in fits.items())
            print(f"{name:10} noise {deviation:<5}", *ratios)


def cost(options):
    """Print the seconds taken with the noise given, recognised, and with each option."""
    rng = np.random.default_rng(options.seed)
    for side in (256, 1024):
        y = rng.normal(ndimage.zoom(data.camera() / 255, side / 512), 0.1)
        for given in ({"noise": 0.1}, {}, {"contamination": "auto"}, {"noise": "correlated"}):
            start = time.process_time()
            rhofast.smooth(y, **given)
            print(f"{side:5} {given!s:28} {time.process_time() - start:.3f}")


if __name__ == "__main__":
    unseen = ["astronaut", "coffee", "cat", "Doppler", "Piece-Regular", "ridge", "additive"]
    command.run(__doc__, [laws, spikes, cost], truths={"nargs": "+", "default": unseen})
