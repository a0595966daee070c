"""Properties that every estimator shares: units, layouts, threads, forks, limits and Ctrl-C."""

import multiprocessing
import os
import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

import rhofast

FAMILY = rhofast.kernels.isotropic(2, [1, 3, 5, 9])


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c


def curve(X, y):
    x = (X[:, 0] - X[:, 0].min()) / np.ptp(X[:, 0])
    return rhofast.curve_fit(decay, x, y, [-np.std(y), 1, np.median(y)]).predict(x)


def amounts(X, y):
    """A gamma response has no offset, so one is taken off and put back."""
    floor = 2 * y.min() - np.median(y)
    return floor + rhofast.glm(X, y - floor, family="gamma").predict(X)


# Each maps a table to values in the units of y.
ESTIMATORS = {
    "regress": lambda X, y: rhofast.regress(X, y).predict(X),
    "glm": amounts,
    "curve_fit": curve,
    "select_model": lambda X, y: y - rhofast.select_model([X[:, :1], X], y).residuals,
    "select_features": lambda X, y: rhofast.select_features(X, y).predict(X),
    "multi_index": lambda X, y: rhofast.multi_index(X, y).estimate,
    "fit": lambda X, y: rhofast.fit("logistic", y).distribution.ppf([0.2, 0.7]),
    "histogram": lambda X, y: rhofast.histogram(y)[1],
    "smooth": lambda X, y: rhofast.smooth(y.reshape(20, 20)).estimate,
    "select_kernel": lambda X, y: rhofast.select_kernel(y.reshape(20, 20), FAMILY).estimate,
}
every = pytest.mark.parametrize("name", ESTIMATORS)


REFUSALS = {  # that an awkward table may rightly get
    "glm": "a gamma response must be positive",
    "curve_fit": "pass a p0 nearer the data",
    "fit": "no density can fit",
}


def table(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.linspace(0, 4, 400), rng.normal(size=(400, 2))])
    y = 5 - 4 * np.exp(-X[:, 0]) + rng.normal(0, 0.3, 400)
    y[::40] += 9
    return X, y


def all_results(seed):
    X, y = table(seed)
    results = [estimator(X, y).tobytes() for estimator in ESTIMATORS.values()]
    net = -((y - np.linspace(0, 6, 30)[:, None]) ** 2)
    return [*results, rhofast.pairwise(net, workers=2).tobytes(), rhofast.select(net).upsilon]


@every
@pytest.mark.parametrize(("seed", "unit", "offset"), [(0, 1e-120, 0), (1, 1e120, 7), (2, 3, -1e5)])
def test_results_follow_units_and_offsets(name, seed, unit, offset):
    X, y = table(seed)
    moved = ESTIMATORS[name]((X + offset) / unit, (y + offset) * unit)
    np.testing.assert_allclose(moved / unit - offset, ESTIMATORS[name](X, y), atol=0.01)


@every
def test_layout_changes_nothing_and_input_is_left_alone(name):
    X, y = table(3)
    strided, backward = np.asfortranarray(X.repeat(2, 0))[::2], y[::-1].copy()[::-1]
    strided.flags.writeable = backward.flags.writeable = False
    np.testing.assert_allclose(ESTIMATORS[name](strided, backward), ESTIMATORS[name](X, y), 1e-6)
    np.testing.assert_array_equal(np.column_stack([X, y]), np.column_stack(table(3)))


@pytest.mark.parametrize(
    "name", [name for name in ESTIMATORS if "smooth" not in name and "kernel" not in name]
)
def test_the_order_of_the_rows_changes_little(name, rng):
    X, y = table(4)
    order = rng.permutation(len(y))
    shuffled, expected = ESTIMATORS[name](X[order], y[order]), ESTIMATORS[name](X, y)
    expected = expected if name in ("fit", "histogram") else expected[order]
    np.testing.assert_allclose(shuffled, expected, atol=0.1 if name == "multi_index" else 0.01)


@pytest.mark.parametrize("name", ["smooth", "select_kernel"])
def test_an_array_may_be_transposed_and_flipped(name):
    X, y = table(4)
    turned = ESTIMATORS[name](X, y.reshape(20, 20).T[::-1].ravel())
    np.testing.assert_allclose(turned[::-1].T, ESTIMATORS[name](X, y), atol=0.01)


def test_regressions_follow_the_columns_and_any_added_plane(rng):
    X, y = table(rng.integers(99))
    plane = rng.normal(0, 9, 4)
    moved = rhofast.regress(X[:, ::-1], y + plane[0] + X @ plane[1:])
    result = rhofast.regress(X, y)
    gaps = moved.params[[0, 3, 2, 1]] - plane - result.params
    assert (np.abs(gaps) < 0.1 * result.standard_errors).all()


@pytest.mark.parametrize("family", ["poisson", "binomial", "gamma"])
def test_a_glm_follows_the_units_of_columns_and_an_offset(family, rng):
    X = rng.lognormal(size=(400, 2))
    y = rng.poisson(2 * X[:, 0] ** 0.3)
    y = {"poisson": y, "binomial": y > 2, "gamma": y + rng.random(400)}[family]
    result = rhofast.glm(X, y, family=family)
    moved = rhofast.glm((X + 50) * [1e9, -1e-9], y, family=family, offset=np.full(400, 3.0))
    np.testing.assert_allclose(moved.residuals, result.residuals, atol=1e-3)


def test_a_curve_follows_the_units_of_x(rng):
    x = np.linspace(0, 4, 200)
    y = rng.normal(decay(x, 5, 1.3, 1), 0.1)
    result, moved = (rhofast.curve_fit(decay, x * unit, y, [1, 1 / unit, 0]) for unit in (1, 1e9))
    np.testing.assert_allclose(moved.params * [1, 1e9, 1], result.params, 1e-4)


def test_nets_ignore_the_dominating_measure_and_follow_the_candidates(rng):
    net, order = rng.normal(0, 3, (30, 200)), rng.permutation(30)
    moved = (net + rng.normal(0, 300, 200))[order]
    for psi in ("sqrt", "tanh"):
        expected = rhofast.pairwise(net, psi=psi)[np.ix_(order, order)]
        np.testing.assert_allclose(rhofast.pairwise(moved, psi=psi), expected, atol=1e-9)
        assert order[rhofast.select(moved, psi=psi).index] == rhofast.select(net, psi=psi).index
    masses = rng.dirichlet(np.ones(40), 30)
    expected = rhofast.affinity(masses, n_samples=9)[np.ix_(order, order)]
    np.testing.assert_allclose(rhofast.affinity(masses[order, ::-1], n_samples=9), expected, 1e-9)


@every
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(12))
def test_awkward_tables_give_finite_results_or_a_refusal(name, seed):
    rng = np.random.default_rng(seed)
    kinds = [
        lambda: rng.standard_cauchy(400), lambda: rng.integers(0, 3, 400) * 1.0,
        lambda: rng.lognormal(0, 4, 400), lambda: rng.normal(size=400) * (rng.random(400) < 0.1),
        lambda: np.where(rng.random(400) < 0.05, 1e100, rng.normal(size=400)),
        lambda: np.arange(400.0),
    ]  # fmt: skip
    *columns, y = (kinds[k]() for k in rng.integers(len(kinds), size=4))
    X = np.column_stack(columns)
    try:
        result = ESTIMATORS[name](X, y)
    except (ValueError, RuntimeError) as error:
        assert name in REFUSALS and re.search(REFUSALS[name], str(error))
        return
    assert np.isfinite(result).all()
    if name in ("regress", "select_features"):
        assert np.isfinite(getattr(rhofast, name)(X, y).prediction_interval(X[:5])).all()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # that forking with threads is risky
def test_threads_forks_and_joblib_give_the_same_bits():
    seeds = [0, 1, 0, 1]
    expected = list(map(all_results, seeds[:2])) * 2
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(all_results, seeds)) == expected
    assert joblib.Parallel(2, "threading")(map(joblib.delayed(all_results), seeds)) == expected
    assert joblib.Parallel(2)(map(joblib.delayed(all_results), seeds)) == expected
    if sys.platform == "linux":  # elsewhere the system's own libraries may not survive a fork
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map_async(all_results, seeds).get(120) == expected


def test_threads_leave_the_filters_of_warnings_as_they_were():
    X, y = table(0)
    jobs = [
        lambda: rhofast.fit("rayleigh", y),
        lambda: rhofast.regress("y ~ x", {"x": X[:, 0], "y": y}),
    ]
    jobs[0](), jobs[1]()  # imports add filters of their own
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda job: job(), jobs * 8))
    assert warnings.filters == before


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)


@pytest.mark.skipif(
    sys.platform != "linux" or "asan" in os.environ.get("LD_PRELOAD", ""),
    reason="needs a cap on the address space",
)
def test_oversized_requests_are_refused_under_a_memory_cap():
    outcome = run("""
import os, resource
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy as np, rhofast
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
def zeros(*shape):
    return np.broadcast_to(0.0, shape)
for call in (
    lambda: rhofast.pairwise(zeros(30_000, 2)),
    lambda: rhofast.regress(zeros(9009, 9000), zeros(9009)),
    lambda: rhofast.smooth(zeros(6000, 6000)),
    lambda: rhofast.multi_index(zeros(2_000_000, 30), zeros(2_000_000)),
    lambda: rhofast.kernels.multi_index(4, [3, 5, 9, 15], 41),
):
    try:
        call()
    except MemoryError as error:
        print("over the limit" in str(error))
""")
    assert outcome.stdout.split() == ["True"] * 5, outcome.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    "call",
    [
        "pairwise(wide, workers=2)",
        "regress(wide[:, :2000], wide[:, -1])",
        "fit('kappa4', wide[:500].ravel(), resolution=1e-2).summary()",
        "smooth(wide[:2000].reshape(200, 200, 200))",
        "multi_index(wide.reshape(-1, 20), np.sin(wide.ravel()[::20] * wide.ravel()[1::20]))",
    ],
    ids=lambda call: call.partition("(")[0],
)
def test_ctrl_c_is_heard_while_a_long_call_is_at_work(call):
    """A call that was deaf to signals would handle them all at once, when it returned."""
    outcome = run(f"""
import signal, numpy as np, rhofast
wide, heard = np.random.default_rng(0).normal(size=(4000, 4000)), []
def hear(*_):
    heard.append(True)
    if len(heard) == 8:
        raise KeyboardInterrupt
signal.signal(signal.SIGALRM, hear)
signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
try:
    rhofast.{call}
except KeyboardInterrupt:
    print("stopped")
signal.setitimer(signal.ITIMER_REAL, 0)
""")
    assert outcome.stdout.split() == ["stopped"], outcome.stderr
