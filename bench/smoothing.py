"""`select_kernel` and `smooth` beside their peers: time, risk, accuracy and rate."""

import itertools
import subprocess
import sys

import command
import numpy as np
import peers
from problems.surfaces import KINDS, NOISES, draw
from scipy import fft, ndimage
from timing import peak_bytes, timed

import rhofast
from rhofast import kernels


def error(estimate, truth, p=2):
    return np.linalg.norm((estimate - truth).ravel(), p) / truth.size ** (1 / p)


def all_pairs_time(y, family, p):
    """Time a sample of the pairs by scipy.fft with cached spectra, and scale it to all of them."""
    data, spectra = fft.rfft2(y), [fft.rfft2(kernel, y.shape) for kernel in family[:12]]
    residuals = [(spectrum - 1) * data for spectrum in spectra]

    def sample():
        for residual, spectrum in itertools.product(residuals, spectra):
            np.linalg.norm(fft.irfft2(residual * spectrum, y.shape).ravel(), p)

    return timed(sample, 3)[0] / len(spectra) ** 2 * len(family) ** 2


def kernel_speed(options):
    print("| cells | kernels | boundary | p | seconds | speed-up | GB | error over the noise |")
    for side, count in itertools.product((128, 512), (200, 1000)):
        y, truth, _ = draw(options.seed, (side, side), "single index", 0.5)
        grid = kernels.anisotropic(2, np.geomspace(3, side / 2.5, round(count**0.5)))
        bandwidths = np.geomspace(3, side / 8, 10)
        oblique = kernels.single_index(2, bandwidths, side / 4, directions=1800 / count)
        for (label, family), p in itertools.product(
            (("grid", grid), ("oblique", oblique)), (2, np.inf)
        ):
            baseline = all_pairs_time(y, family, p)
            for boundary in ("reflect", "periodic"):

                def job(y=y, family=family, p=p, boundary=boundary):
                    return rhofast.select_kernel(y, family, p=p, boundary=boundary)

                spent, result = timed(job, 1 if side > 128 else 3)
                memory = f"{peak_bytes(job) / 1e9:.2f}" if p == 2 else ""
                left = error(result.estimate, truth) / 0.5
                print(
                    f"| {side}² | {len(family)} {label} | {boundary} | {p} | {spent:.2f} "
                    f"| {baseline / spent:.0f}x | {memory} | {left:.2f} |",
                    flush=True,
                )


def kernel_risks(task):
    """Return the selector's risk over the best member's, each a mean over draws of the noise."""
    seed, kind, noise = task
    family = kernels.anisotropic(2, np.geomspace(3, 71, 7))
    family += kernels.isotropic(2, np.geomspace(5, 101, 10), order=3)
    _, truth, _ = draw(seed, (128, 128), kind, 0)
    rng, losses = np.random.default_rng(seed), []
    for _ in range(8):
        y = truth + noise * rng.normal(size=truth.shape)
        fits = [rhofast.select_kernel(y, [kernel], noise=noise).estimate for kernel in family]
        losses.append([])
        for p in (1, 2, np.inf):
            each = [error(fit, truth, p) for fit in fits]
            losses[-1].append([each[rhofast.select_kernel(y, family, p=p).index], *each])
    risks = np.mean(losses, axis=0)
    return risks[:, 0] / risks[:, 1:].min(axis=1)


def risk(options):
    cases = itertools.product(KINDS[:4], NOISES, range(2))
    tasks = [(options.seed + k, kind, noise) for k, (kind, noise, _) in enumerate(cases)]
    ratios = np.array(list(command.spread(kernel_risks, tasks)))
    for name, column in zip(("L1", "L2", "sup"), ratios.T, strict=True):
        print(f"{name}: risk over the best, mean {column.mean():.3f}, worst {column.max():.2f}")


def against_peers(task):
    seed, shape, kind, noise = task
    y, truth, directions = draw(seed, shape, kind, noise)
    fit = rhofast.smooth(y)
    own = error(fit.estimate, truth)
    gaussian = min(error(ndimage.gaussian_filter(y, h), truth) for h in np.geomspace(0.3, 12, 25))
    rival = angle = np.nan
    if len(shape) == 2 or directions is not None:
        fits, _ = peers.r_surface(y, 0 if directions is None else len(directions))
        rival = min(error(one, truth) for one in fits)
    if directions is not None:
        angle = np.degrees(
            np.arccos(np.abs(directions @ fit.directions.T).max(axis=1).clip(0, 1))
        ).max()
    found = fit.structure == kind or (kind == "unstructured" and "isotropic" in fit.structure)
    return gaussian / own, own / rival, angle, found


def accuracy(options):
    print("| shape | truth | Gaussian filter / ours | ours / R | degrees | structure found |")
    for shape, kinds, runs in (((128, 128), KINDS[:4], 12), ((40, 40, 40), KINDS, 8)):
        for kind in kinds:
            tasks = [(options.seed + k, shape, kind, NOISES[k % 4]) for k in range(runs)]
            gain, rival, angle, found = np.array(list(command.spread(against_peers, tasks))).T
            print(
                f"| {shape} | {kind} | {np.exp(np.log(gain).mean()):.1f} ({gain.min():.1f}) "
                f"| {np.exp(np.log(rival).mean()):.2f} ({rival.max():.2f}) "
                f"| {np.median(angle):.2f} ({angle.max():.2f}) | {found.sum():.0f} of {runs} |",
                flush=True,
            )


def first_call(y):
    """Time the first call in a new process."""
    code = (
        "import sys, time, numpy, rhofast, threadpoolctl; threadpoolctl.threadpool_limits(1);"
        f"y = numpy.frombuffer(sys.stdin.buffer.read()).reshape({y.shape});"
        "start = time.perf_counter(); rhofast.smooth(y); print(time.perf_counter() - start)"
    )
    return float(subprocess.check_output([sys.executable, "-c", code], input=y.tobytes()))


def smooth_speed(options):
    for kind, noise in itertools.product(KINDS[:4], (0.1, 1.0)):
        y, truth, _ = draw(options.seed, (128, 128), kind, noise)
        spent, (fits, theirs) = first_call(y), peers.r_surface(y, 0)
        own = error(rhofast.smooth(y).estimate, truth)
        print(
            f"128², {kind}, noise {noise}: {spent * 1e3:.0f} ms, {theirs / spent:.0f}x mgcv; "
            f"errors {own:.4f} and {error(fits[0], truth):.4f}"
        )
    for shape in ((128,) * 2, (512,) * 2, (2048,) * 2, (32,) * 3, (64,) * 3, (128,) * 3):
        cells = []
        for kind in ("single index", "projection pursuit", "unstructured", "mixed")[
            : len(shape) + 1
        ]:
            y = draw(options.seed, shape, kind, 0.3)[0]
            cells.append(f"{kind} {timed(lambda y=y: rhofast.smooth(y))[0]:.2f} s")
        print(
            shape,
            ", ".join(cells),
            f"; {peak_bytes(lambda y=y: rhofast.smooth(y)) / y.size:.0f} B a cell",
        )


def rate(options):
    """|u| has smoothness 3/2 in L2: the error goes as noise^0.75 in 1-D, noise^0.6 in 2-D."""
    i, j = np.ogrid[-0.5:0.5:256j, -0.5:0.5:256j]
    truth, noises = np.abs(0.6 * i + 0.8 * j), np.geomspace(0.5, 0.005, 5)
    rng = np.random.default_rng(options.seed)
    for structure in ("auto", "isotropic"):
        errors = [
            np.mean(
                [
                    error(rhofast.smooth(rng.normal(truth, s), structure=structure).estimate, truth)
                    for _ in range(6)
                ]
            )
            for s in noises
        ]
        print(f"{structure}: error goes as noise^{np.polyfit(*np.log([noises, errors]), 1)[0]:.2f}")


if __name__ == "__main__":
    command.run(__doc__, (kernel_speed, risk, accuracy, smooth_speed, rate))
