"""`density` against KDEpy's ISJ, SciPy's gaussian_kde and the best fixed bandwidth."""

import command
import numpy as np
from KDEpy import FFTKDE
from problems.densities import MIXTURES, OTHERS, laws
from scipy import ndimage, stats
from timing import race

import rhofast


def hellinger(heights, truth):
    """Take both densities at evenly spaced quantiles of the truth."""
    return np.sqrt(max(1 - np.sqrt(heights / truth).mean(), 0))


def fixed(x, points, truth):
    """Return the distance of the best of 25 bandwidths, chosen with the truth."""
    spread = stats.iqr(x)
    step = spread / 400
    edges = np.arange(
        max(x.min(), -60 * spread) - 3 * spread, min(x.max(), 60 * spread) + 3 * spread, step
    )
    spectrum = np.fft.rfft(np.histogram(x, edges)[0] / len(x) / step)
    curves = (
        np.fft.irfft(ndimage.fourier_gaussian(spectrum, width, len(edges) - 1), len(edges) - 1)
        for width in np.geomspace(2, 400, 25)
    )
    middles = edges[1:] - step / 2
    return min(hellinger(np.interp(points, middles, one.clip(0), 0, 0), truth) for one in curves)


def accuracy(options):
    rng, ratios = np.random.default_rng(options.seed), {}
    print(f"{'law':16} Hellinger  over ISJ  over best fixed")
    for name, draw, pdf, ppf in laws():
        points = ppf((np.arange(8000) + 0.5) / 8000)
        truth, rows = pdf(points), []
        for _ in range(options.repeats):
            x = draw(1000, rng) if name in MIXTURES else draw(size=1000, random_state=rng)
            isj = np.interp(points, *FFTKDE(bw="ISJ").fit(x).evaluate(2**14), 0, 0)
            ours = rhofast.density(x).pdf(points)
            rows.append([hellinger(ours, truth), hellinger(isj, truth), fixed(x, points, truth)])
        ours, *peers = np.mean(rows, axis=0)
        ratios[name] = ours / np.array(peers)
        print(f"{name:16} {ours:9.4f} {ratios[name][0]:9.2f} {ratios[name][1]:9.2f}")
    for title, names in (("mixtures", MIXTURES), ("others", OTHERS)):
        print(title, stats.gmean([ratios[name] for name in names]).round(2))


def plane(options):
    rng, normal = np.random.default_rng(options.seed), stats.multivariate_normal
    round_, thin = normal([0, 0]), normal([0, 0], [[1, 0.95], [0.95, 1]])
    across, tight = normal([0, 0], [[1, -0.95], [-0.95, 1]]), normal([3, 3], 0.05)
    heavy = stats.multivariate_t([0, 0], [[1, 0.7], [0.7, 1]], df=2)
    cases = {
        "round": [round_], "correlated": [thin], "cross": [thin, across],
        "two scales": [round_, tight], "t(2)": [heavy], "lognormal": [thin],
    }  # fmt: skip
    for name, parts in cases.items():
        rows = []
        for _ in range(options.repeats):
            x, points = (
                np.vstack([part.rvs(n // len(parts), random_state=rng) for part in parts])
                for n in (1000, 10_000)
            )
            truth = np.mean([part.pdf(points) for part in parts], axis=0)
            if name == "lognormal":
                x, points, truth = np.exp(x), np.exp(points), truth / np.exp(points.sum(axis=1))
            fits = rhofast.density(x).pdf(points), stats.gaussian_kde(x.T)(points.T)
            rows.append([hellinger(heights, truth) for heights in fits])
        ours, theirs = np.mean(rows, axis=0)
        print(f"{name:12} {ours:.4f}, {ours / theirs:.2f} of gaussian_kde's")


def speed(options):
    rng, points = np.random.default_rng(options.seed), np.linspace(-4, 4, 1000)
    for n in 10 ** np.arange(3, 8):
        x = rng.normal(size=n)
        calls = {
            "density": lambda x=x: rhofast.density(x).pdf(points),
            "ISJ": lambda x=x: FFTKDE(bw="ISJ").fit(x).evaluate(1000),
        } | ({"gaussian_kde": lambda x=x: stats.gaussian_kde(x)(points)} if n <= 10**4 else {})
        times, _ = race(calls, 0, options.repeats)
        print(n, *(f"{name} {1000 * seconds:.2f} ms" for name, seconds in times.items()), sep="  ")


if __name__ == "__main__":
    command.run(__doc__, (accuracy, plane, speed), repeats={"type": int, "default": 10})
