"""Test signals and pictures, and the kinds of noise that are added to them."""

from collections.abc import Iterator

import numpy as np
import pywt
from scipy import ndimage
from skimage import color, data

CALIBRATION = (
    "Blocks",
    "Bumps",
    "HeaviSine",
    "Doppler",
    "Piece-Polynomial",
    "MishMash",
    "spectrum",
)
REPORTED = ("Ramp", "Piece-Regular", "LinChirp", "QuadChirp", "TwoChirp", "Riemann", "steps", "ecg")


def signal(name, n, rng):
    """Return a signal of unit deviation. Those in capitals are Donoho and Johnstone's."""
    t = np.linspace(0, 1, n)
    if name == "spectrum":
        centres, widths, heights = rng.random((3, 9, 1))
        lines = (0.2 + heights) / (1 + ((t - centres) / (0.001 + 0.01 * widths)) ** 2)
        values = lines.sum(axis=0) + 0.4 * np.exp(-2 * t)
    elif name == "steps":
        values = (rng.normal(size=n) * (rng.random(n) < 12 / n)).cumsum() + np.sin(7 * t)
    elif name == "ecg":
        values = np.interp(t, np.linspace(0, 1, 1024), pywt.data.ecg())
    else:
        values = pywt.data.demo_signal(name, n)
    return (values - values.mean()) / values.std()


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


NOISE_LAWS = {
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

PICTURES = {
    "calibration": ("camera", "coins", "brick", "chelsea"),
    "report": ("astronaut", "coffee", "moon", "text", "gravel", "rocket"),
}
PICTURE_NOISES = (10, 25, 50)  # in grey levels out of 255


def pictures(part: str) -> Iterator[tuple[str, int, np.ndarray, np.ndarray]]:
    """Yield the middle 256 x 256 cells of each picture, clean and noisy, in units of the noise."""
    for name in PICTURES[part]:
        picture = getattr(data, name)()
        picture = 255 * color.rgb2gray(picture) if picture.ndim == 3 else picture
        top, left = np.maximum(np.array(picture.shape) - 256, 0) // 2
        for noise in PICTURE_NOISES:
            truth = picture[top : top + 256, left : left + 256] / noise
            yield name, noise, truth, np.random.default_rng([noise, *name.encode()]).normal(truth)
