"""The papers' formulas, slow and plain. "R (n)" is an equation of Baraud, Birgé and Sart."""

import math

import numpy as np
from scipy import integrate, signal, stats


def psi_term(own, rival, psi="sqrt"):
    """One observation's term from two log densities: R (18), or its tanh variant."""
    if own == rival:
        return 0.0
    gap = float(rival) - float(own)
    if psi == "tanh":
        return math.tanh(gap / 4)
    if gap > 600:
        return 1 / math.sqrt(2)
    u = math.exp(gap / 2)
    return (u - 1) / math.sqrt(1 + u * u) / math.sqrt(2)


def statistic(log_density, psi="sqrt", affinity=None, weights=None):
    """R (17), summed over the observations."""
    m, n = np.shape(log_density)
    weights = np.ones(n) if weights is None else weights
    T = np.zeros((m, m))
    for j in range(m):
        for k in range(m):
            terms = zip(weights, log_density[j], log_density[k], strict=True)
            T[j, k] = math.fsum(w * psi_term(a, b, psi) for w, a, b in terms)
            if affinity is not None:
                T[j, k] += (affinity[k, j] - affinity[j, k]) / 2
    return T


def upsilon(T, penalty):
    """R (76)."""
    return np.array([max(row - penalty) + own for row, own in zip(T, penalty, strict=True)])


def hellinger2(p, q):
    return 1 - np.sum(np.sqrt(p * q))


def loss(kind, shape, smoothing, z):
    """Minus the log density of an error law, up to a constant."""
    if kind == "power":
        return (z * z + smoothing**2) ** (shape / 2)
    if kind == "student":
        return -stats.t.logpdf(z, shape)
    return np.sign(shape) * z + np.exp(-shape * z) / abs(shape)


def mixture_log_density(law, Z, r, theta, width):
    """Log of (1 - a) τ q(τ r - x·γ) + a g(r), less that of g, which is Cauchy's of some width."""
    *gamma, tau, a = theta
    with np.errstate(over="ignore"):
        mass = sum(
            integrate.quad(lambda z: np.exp(-loss(*law, z)), *ends)[0]
            for ends in ((-np.inf, -1), (-1, 1), (1, np.inf))
        )
        own = tau * np.exp(-loss(*law, tau * r - Z @ gamma)) / mass
    return np.log((1 - a) * own / stats.cauchy.pdf(r, scale=width) + a)


def detached_count(sizes, least, crowding, evidence, lightest, stragglers):
    """The screen's rule on exactly sorted sizes: how many lie beyond the first gap that counts."""
    logs, n = np.sort(np.log(sizes))[::-1], len(sizes)
    found = []
    for k in range(1, n // 2 + 1):
        j, crowd = k + int(stragglers * k + 0.5), (5 * (k - 1) / n) ** 3
        tail = logs[j : j + max(n // 10, 5) + 1]
        gap, scale = logs[k - 1] - logs[j], max(tail.mean() - tail[-1], lightest)
        if (
            gap > least + crowding * crowd / (1 + crowd)
            and gap * k > evidence * (1 + (j - k) / 3) * scale
        ):
            found += [(logs[i - 1] - logs[i], i) for i in range(k, j + 1)]
    return max(found)[1] if found else 0


def convolve_twice(y, first, second, boundary):
    """F̂_{θ,ν} of Goldenshluger and Lepski's (10): the kernels' convolution, applied to y."""
    kernel = signal.convolve(first, second, method="direct")
    mode = {"reflect": "symmetric", "periodic": "wrap", "valid": "constant"}[boundary]
    return signal.convolve(np.pad(y, [(n // 2,) * 2 for n in kernel.shape], mode), kernel, "valid")


def pair_tables(y, kernels, p, boundary):
    """Return ‖F̂_{θ,ν} - F̂_ν‖_p as a mean over the target, and ‖K_{θ,ν} - K_ν‖_2."""
    reach = 2 * (np.max([kernel.shape for kernel in kernels], axis=0) // 2) * (boundary == "valid")
    target = tuple(slice(r, n - r) for r, n in zip(reach, y.shape, strict=True))
    distances, deviations = np.zeros((2, len(kernels), len(kernels)))
    for j, own in enumerate(kernels):
        less_one = own.copy()
        less_one[tuple(n // 2 for n in own.shape)] -= 1
        for k, rival in enumerate(kernels):
            gap = convolve_twice(y, less_one, rival, boundary)[target].ravel()
            distances[j, k] = np.linalg.norm(gap, p) / len(gap) ** (1 / p)
            deviations[j, k] = np.linalg.norm(signal.convolve(less_one, rival).ravel())
    return distances, deviations, len(gap)


def paper_criterion(y, kernels, p, boundary, noise, kappa):
    """Equations (20) and (21), on a domain of unit volume."""
    distances, deviations, count = pair_tables(y, kernels, p, boundary)
    epsilon, sigmas = noise / np.sqrt(count), np.sqrt(count) * deviations
    largest = max(np.abs(kernel).sum() for kernel in kernels)
    bias = (distances - epsilon * kappa * np.maximum(sigmas, 1)).max(axis=1) / largest
    return bias + [kappa * noise * np.linalg.norm(kernel.ravel()) for kernel in kernels]
