"""Properties that every estimator shares: units, layouts, threads, forks, limits and Ctrl-C."""

import multiprocessing
import os
import subprocess
import sys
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
    try:
        result = ESTIMATORS[name](np.column_stack(columns), y)
    except (ValueError, RuntimeError) as error:
        assert "; " in str(error) and not isinstance(error, np.linalg.LinAlgError)
    else:
        assert np.isfinite(result).all()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # that forking with threads is risky
def test_threads_forks_and_joblib_give_the_same_bits():
    seeds = [0, 1, 0, 1]
    expected = list(map(all_results, seeds[:2])) * 2
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(all_results, seeds)) == expected
    assert joblib.Parallel(2, "threading")(map(joblib.delayed(all_results), seeds)) == expected
    X, y = table(0)
    parts = joblib.Parallel(2)(joblib.delayed(rhofast.regress)(X, y) for _ in seeds)
    assert {one.predict(X).tobytes() for one in parts} == {expected[0][0]}
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map_async(all_results, seeds).get(120) == expected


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
def test_ctrl_c_stops_a_long_call():
    outcome = run("""
import os, signal, threading, numpy as np, rhofast
signal.signal(signal.SIGINT, signal.default_int_handler)
net = np.random.default_rng(0).normal(size=(4000, 4000))
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
rhofast.pairwise(net, workers=2)
print("finished")
""")
    assert "KeyboardInterrupt" in outcome.stderr and not outcome.stdout
