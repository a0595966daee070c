import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy import ndimage, signal

from rhofast import kernels, select_kernel
from rhofast._smoothers.arrays.convolution import Spectra
from rhofast._smoothers.arrays.torus import make_torus
from rhofast._smoothers.rule import Rule

BOUNDARIES = pytest.mark.parametrize("boundary", ["reflect", "periodic", "valid"])
NORMS = pytest.mark.parametrize("p", [1, 1.5, 2, 4, np.inf])


def waves(shape):
    return np.sin(
        sum((k + 2) * x for k, x in enumerate(np.ogrid[tuple(slice(0, 2, n * 1j) for n in shape)]))
    )


def family(kind, rng):
    if kind == "even":
        return kernels.anisotropic(2, [1, 4, 9]) + kernels.isotropic(2, [7], order=3)
    if kind == "oblique":
        return kernels.single_index(2, [2, 4], 8, directions=45)
    drawn = [rng.random(2 * rng.integers(0, 4, 2) + 1) - 0.1 for _ in range(9)]
    return [kernel / kernel.sum() for kernel in drawn]


def norm(values, p):
    return np.linalg.norm(values.ravel(), p) / values.size ** (1 / p)


@BOUNDARIES
@NORMS
@pytest.mark.parametrize("kind", ["even", "oblique", "lopsided"])
def test_the_pruned_search_equals_brute_force(kind, p, boundary):
    rng = np.random.default_rng(len(kind))
    members, y = family(kind, rng), waves((37, 42)) + 0.3 * rng.normal(size=(37, 42))
    options = {"p": p, "boundary": boundary, "noise": 0.3}
    expected = reference.paper_criterion(y, members, p, boundary, 0.3, 1.1)
    result = select_kernel(y, members, rule="paper", kappa=1.1, **options)
    assert result.criterion == pytest.approx(expected.min(), rel=1e-4)
    assert result.index == expected.argmin()

    distances, deviations, _ = reference.pair_tables(y, members, p, boundary)
    spectra, rule = Spectra(make_torus(y.shape, members, boundary), members, 1), Rule(p)
    if (kind, boundary) == ("even", "reflect"):
        # The default counts the noise that reflection doubles. Cosines are the eigenvectors here.
        cosines = [np.cos(np.pi * np.outer(range(n), np.arange(-4, 5)) / n) for n in y.shape]
        wide = (np.pad(one, [(4 - n // 2,) * 2 for n in one.shape]) for one in members)
        gains = np.array([(cosines[0] @ one @ cosines[1].T).ravel() for one in wide])
        deviations = np.sqrt((gains - 1) ** 2 @ gains.T**2 / y.size)
    bias = (distances - 0.3 * rule.threshold(deviations, spectra.freedom)).max(axis=1)
    expected = np.maximum(bias, 0) + 0.3 * rule.penalty(spectra.deviation, spectra.freedom)
    result = select_kernel(y, members, workers=2, **options)
    assert result.criterion == pytest.approx(expected.min(), rel=1e-4)
    assert result.index == expected.argmin()


@BOUNDARIES
@pytest.mark.parametrize("shape", [(17,), (64,), (14, 15), (9, 10, 11), (9, 9, 10, 9)], ids=str)
@pytest.mark.parametrize("even", [False, True])
def test_the_estimate_is_the_convolution(shape, boundary, even):
    rng = np.random.default_rng(0)
    y, kernel = rng.normal(size=shape), rng.random((5,) + (3,) * (len(shape) - 1))
    kernel = kernels.isotropic(len(shape), [5])[0] if even else kernel / kernel.sum()
    if boundary == "valid":
        expected = signal.convolve(y, kernel, "valid")
    else:
        expected = ndimage.convolve(y, kernel, mode={"periodic": "wrap"}.get(boundary, boundary))
    assert_allclose(select_kernel(y, [kernel], boundary=boundary).estimate, expected, atol=1e-12)


@NORMS
def test_lemma_1_and_the_noise_free_bound(rng, p):
    members = family("lopsided", rng) + family("even", rng)
    truth = ndimage.gaussian_filter(rng.normal(size=(30, 30)), 1.5, mode="wrap")
    members = [kernel for kernel in members if kernel.size > 1]
    largest = max(np.abs(kernel).sum() for kernel in members)
    biases = [norm(ndimage.convolve(truth, kernel, mode="wrap") - truth, p) for kernel in members]
    distances, _, _ = reference.pair_tables(truth, members, p, "periodic")
    assert (distances.max(axis=1) <= largest * np.array(biases) + 1e-12).all()
    for options in ({}, {"rule": "paper", "kappa": 1}):
        result = select_kernel(truth, members, p=p, noise=0, boundary="periodic", **options)
        assert norm(result.estimate - truth, p) <= (2 * largest + 1) * min(biases)


@pytest.mark.parametrize("p", [2, np.inf])
def test_theorem_1_and_its_kappa(p):
    members, rng = kernels.isotropic(1, [2, 5, 12, 30, 70]), np.random.default_rng(0)
    truth, options = np.sin(np.arange(300) * 6 * np.pi / 300), {"p": p, "boundary": "periodic"}
    kappa = select_kernel(truth, members, rule="paper", noise=1, **options).kappa
    sigmas = np.array([np.linalg.norm(kernel) for kernel in members])
    losses, failures = [], 0
    for _ in range(100):
        noise = rng.normal(size=300)
        result = select_kernel(
            truth + 0.3 * noise, members, rule="paper", kappa=kappa, noise=0.3, **options
        )
        losses.append(norm(result.estimate - truth, p))
        distances, deviations, _ = reference.pair_tables(noise, members, p, "periodic")
        failures += (distances / np.maximum(deviations, 300**-0.5)).max() >= kappa
        singles = [norm(ndimage.convolve(noise, kernel, mode="wrap"), p) for kernel in members]
        failures += (singles / sigmas).max() >= kappa
    biases = [norm(ndimage.convolve(truth, kernel, mode="wrap") - truth, p) for kernel in members]
    assert np.mean(losses) <= 5 * min(biases + kappa * 0.3 * sigmas)
    assert failures <= 10  # δ is 0.1


@pytest.mark.parametrize("p", [2, np.inf])
def test_noise_exceeds_kappa_with_a_chance_under_delta(p, rng):
    members = kernels.isotropic(1, [2, 5, 12])
    options = {"p": p, "boundary": "periodic", "noise": 1, "rule": "paper", "delta": 0.1}
    kappa = select_kernel(np.zeros(64), members, **options).kappa
    sigmas, failures = np.array([np.linalg.norm(kernel) for kernel in members]), 0
    for noise in rng.normal(size=(500, 64)):
        distances, deviations, _ = reference.pair_tables(noise, members, p, "periodic")
        singles = [norm(ndimage.convolve(noise, kernel, mode="wrap"), p) for kernel in members]
        failures += (distances / np.maximum(deviations, 1 / 8)).max() >= kappa
        failures += (singles / sigmas).max() >= kappa
    assert failures <= 50


@pytest.mark.parametrize("order", [1, 2, 3, 5, 7])
def test_assumption_g(order):
    g = kernels.profile(24.5, order)
    x = (np.arange(len(g)) - len(g) // 2) / 24.5
    assert_allclose([g @ x**k for k in range(order + 1)], np.eye(order + 1)[0], atol=1e-12)


@pytest.mark.parametrize("order", [1, 3])
def test_lemmas_3_and_4(order):
    width, g = 40, kernels.profile(1001, order)
    mass, energy = np.abs(g).sum(), np.sqrt(1001 * g @ g)
    members = kernels.multi_index(2, [8, 16], width, directions=45, order=order)
    assert len(members) == 6 * (2 + 4)
    for kernel, (partition, E, bandwidths) in zip(members, members.parameters, strict=True):
        h, blocks = np.array(bandwidths) / width, len(partition)
        assert kernel.sum() == pytest.approx(1)
        assert np.abs(kernel).sum() <= 1.05 * (2 * blocks - 1) * mass**2
        roots = sum(np.prod(h[list(block)]) ** -0.5 for block in partition) + blocks - 1
        bound = abs(np.linalg.det(E)) ** 0.5 * energy**2 * roots
        assert width * np.linalg.norm(kernel) <= 1.05 * bound
        # Each term is a wave with derivatives up to 9, so β = 2 and L = 9 / 2.
        x = np.indices((130, 130)) / width
        truth = sum(np.sin(3 * np.tensordot(E[block[0]], x, 1)) for block in partition)
        inner = tuple(slice(n // 2, 130 - n // 2) for n in kernel.shape)
        bias = np.abs(signal.fftconvolve(truth, kernel, "valid") - truth[inner]).max()
        assert bias <= 4.5 * sum(mass ** len(b) * (h[list(b)] ** 2).sum() for b in partition) / 12


def test_finds_the_direction_of_a_ridge(rng):
    i, j = np.ogrid[:150, :150]
    y = np.sin((np.cos(0.7) * i + np.sin(0.7) * j) / 3) + 0.5 * rng.normal(size=(150, 150))
    members = kernels.single_index(2, [3, 6, 12], 30) + kernels.isotropic(2, [3, 6, 12])
    result = select_kernel(y, members, boundary="valid")
    assert_allclose(members.parameters[result.index].directions[0], [0.766, 0.643], atol=1e-3)
    assert result.noise == pytest.approx(0.5, rel=0.05)


@pytest.mark.parametrize("rule", ["calibrated", "paper"])
def test_units_change_nothing(rng, rule):
    y, members = waves((500,)) + 0.3 * rng.normal(size=500), kernels.isotropic(1, [3, 9, 30, 90])
    result, moved = (select_kernel(v, members, rule=rule) for v in (y, 1e-200 * (y + 1e6)))
    assert moved.index == result.index
    assert moved.criterion * 1e200 == pytest.approx(result.criterion, rel=1e-4)


@pytest.mark.parametrize(("ndim", "step"), [(2, 10), (3, 15), (4, 30)])
def test_direction_nets_cover_the_sphere_once(ndim, step):
    net, probes = (
        kernels.direction_net(ndim, step),
        np.random.default_rng(0).normal(size=(500, ndim)),
    )
    probes /= np.linalg.norm(probes, axis=1, keepdims=True)
    assert np.abs(probes @ net.T).max(axis=1).min() > np.cos(np.radians(step))
    assert np.abs(np.triu(net @ net.T, 1)).max() < np.cos(np.radians(step / 3))


@pytest.mark.parametrize(
    ("y", "members", "options", "message"),
    [
        (np.ones(9), [[1, 1, 1]], {}, r"kernels\[0\] sums to 3"),
        (np.ones(9), [[1], [0.5, 0.5]], {}, r"kernels\[1\].*odd"),
        (np.ones(9), [np.ones(11) / 11], {}, "does not fit"),
        (np.ones(9), [[[1]]], {}, "1-D"),
        (np.ones(9), [], {}, "empty"),
        (np.ones(9), [np.ones(7) / 7], {"boundary": "valid"}, "leaves no cell"),
        (np.ones(9), [[1]], {"p": 0.5}, "p is 0.5"),
        (np.ones(9), [[1]], {"noise": -1}, "noise is -1"),
        (np.ones(9), [[1]], {"kappa": 2}, "rule is"),
        ([1, 2, np.inf, 4], [[1]], {}, "infinite"),
        ([1, 2, np.nan, 4], [[1]], {}, "smooth"),
        (np.ones((2,) * 5), [[1]], {}, "y has shape"),
    ],
)
def test_bad_input(y, members, options, message):
    with pytest.raises(ValueError, match=message):
        select_kernel(y, members, **options)


def test_families_too_large_for_memory():
    with pytest.raises(MemoryError, match="fewer kernels"):
        select_kernel(np.zeros((1000, 1000)), [np.ones((1, 1))] * 2000)
    with pytest.raises(MemoryError, match="narrower"):
        kernels.isotropic(4, [500])
    with pytest.raises(MemoryError, match="fewer directions"):
        kernels.multi_index(3, [3], 9, directions=2)
