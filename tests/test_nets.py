import pickle
import tracemalloc

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal

import rhofast

PSI = pytest.mark.parametrize("psi", ["sqrt", "tanh"])


def hostile(rng, m, n):
    """Log densities with zeros, poles, far outliers and every size of gap."""
    values = rng.normal(size=(m, n)) * rng.choice([0.1, 3, 60, 400], n)
    values += rng.choice([0, -700, -5e15, 1e5], n)
    values[rng.random((m, n)) < 0.1] = -np.inf
    values[rng.random((m, n)) < 0.02] = np.inf
    values[:, rng.random(n) < 0.05] = -np.inf
    return values


def gaussian_net(rng, m, n, outliers=0):
    x = rng.normal(size=n)
    x[:outliers] = rng.choice([30, 1e8])
    scale = np.exp(rng.choice([0, 0.5]) * rng.normal(size=(m, 1)))
    return -0.5 * ((x - rng.uniform(-2, 2, (m, 1))) / scale) ** 2 - np.log(scale)


@PSI
@pytest.mark.parametrize("n", [*range(1, 35), 239, 241, 479, 480, 481, 977])
def test_every_length_matches_the_paper(n, psi):
    rng = np.random.default_rng(n)
    values, weights = hostile(rng, 5, n), rng.random(n) if n % 2 else None
    expected = reference.statistic(values, psi, weights=weights)
    assert_allclose(rhofast.pairwise(values, psi=psi, weights=weights), expected, 0, 1e-12 * n)
    best = expected.max(axis=1).min()
    assert abs(rhofast.select(values, psi=psi, weights=weights).upsilon - best) <= 1e-12 * n


@PSI
@pytest.mark.parametrize("position", range(16))
def test_each_term_is_right_in_each_lane(psi, position):
    rng = np.random.default_rng(position)
    values = np.zeros((40, 16))
    values[:, position] = rng.normal(size=40) * rng.choice([1, 10, 100], 40)
    expected = reference.statistic(values[:, [position]], psi)
    assert_allclose(rhofast.pairwise(values, psi=psi), expected, 0, 1e-12)


def test_two_far_candidates_still_get_a_full_vote():
    values = -0.5 * (1e8 - np.array([[0.0], [1.0], [1e8]])) ** 2
    assert_array_equal(rhofast.pairwise(values, psi="tanh")[0], [0, 1, 1])
    assert_array_equal(rhofast.pairwise([[-1.7e308], [1.7e308]], psi="tanh")[0], [0, 1])


def test_bands_and_workers_change_nothing(rng):
    values, affinity = gaussian_net(rng, 530, 500, 20), rng.random((530, 530))
    T = rhofast.pairwise(values, affinity=affinity)
    assert_array_equal(T, rhofast.pairwise(values, affinity=affinity, workers=3))
    assert_array_equal(T, -T.T)
    some = [0, 7, 511, 512, 529]
    expected = reference.statistic(values[some], affinity=affinity[np.ix_(some, some)])
    assert_allclose(T[np.ix_(some, some)], expected, 0, 1e-9)


@PSI
@pytest.mark.parametrize("seed", range(25))
def test_pruned_search_is_exact(seed, psi):
    rng = np.random.default_rng(seed)
    m, n = int(rng.integers(1, 150)), int(rng.choice([30, 1500]))
    values = hostile(rng, m, n) if seed % 5 == 0 else gaussian_net(rng, m, n, seed % 3 * n // 20)
    options = {"psi": psi, "weights": rng.integers(0, 4, n) if seed % 2 else None}
    if psi == "sqrt" and seed % 4 == 0:
        options["affinity"] = 5 * rng.random((m, m))
    penalty, slack = rng.choice([0, 3]) * rng.random(m), rng.choice([0, 2, 35.7])
    T = rhofast.pairwise(values, **options)
    upsilon = reference.upsilon(T, penalty)
    result = rhofast.select(values, penalty=penalty, slack=slack, workers=1 + seed % 2, **options)
    assert result.index == upsilon.argmin()
    assert result.upsilon == pytest.approx(upsilon.min(), abs=1e-8)
    assert result.challenger == (T[result.index] - penalty).argmax()
    assert_array_equal(result.near_minimizers, np.flatnonzero(upsilon <= upsilon.min() + slack))


def test_ties_go_to_the_lowest_index(rng):
    values = gaussian_net(rng, 20, 100, 5)
    best = rhofast.select(values).index
    result = rhofast.select(np.vstack([values] * 3))
    assert result.index == best
    assert_array_equal(result.near_minimizers, [best, best + 20, best + 40])
    assert pickle.loads(pickle.dumps(result)).index == best


def test_select_builds_no_matrix():
    values = gaussian_net(np.random.default_rng(0), 5000, 200, 10)
    tracemalloc.start()
    rhofast.select(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes


def test_inequalities_14_and_15(rng):
    laws = rng.dirichlet(np.full(6, 0.4), 30)
    for truth in laws[:10]:
        # With the true cell probabilities as weights, T is its own expectation.
        T = rhofast.pairwise(
            np.log(laws), weights=truth, affinity=rhofast.affinity(laws, n_samples=1)
        )
        h2 = np.array([reference.hellinger2(truth, law) for law in laws])
        more, less = 1 + 0.5**0.5, 1 - 0.5**0.5
        assert (more * h2[:, None] - less * h2 + 1e-12 >= T).all()
        assert (less * h2[:, None] - more * h2 - 1e-12 <= T).all()


def test_proposition_20_the_midrange(rng):
    x = rng.uniform(-0.5, 0.5, 60)
    centres = np.append(np.linspace(-0.3, 0.3, 301), (x.min() + x.max()) / 2)
    inside = np.abs(x - centres[:, None]) <= 0.5
    result = rhofast.select(np.where(inside, 0, -np.inf))
    assert result.upsilon == 0
    assert_array_equal(result.near_minimizers, np.flatnonzero(inside.all(axis=1)))
    assert result.near_minimizers[-1] == 301


def test_proposition_23_the_histogram(rng):
    widths, cells = rng.uniform(0.5, 2, 5), rng.choice(5, 80, p=[0.4, 0.3, 0.2, 0.1, 0])
    histogram = np.bincount(cells, minlength=5) / 80
    density = np.vstack([rng.dirichlet(50 * histogram + 0.5, 200), histogram]) / widths
    with np.errstate(divide="ignore"):
        values = np.log(density[:, cells])
    affinity = rhofast.affinity(density, n_samples=80, measure=widths)
    result = rhofast.select(values, affinity=affinity)
    assert (result.index, result.upsilon) == (200, 0)


def test_affinity_on_a_grid():
    grid, step = np.linspace(-30, 30, 1201, retstep=True)
    scales = np.array([[1.0], [3.0]])
    density = np.exp(-0.5 * (grid / scales) ** 2) / scales / np.sqrt(2 * np.pi)
    A = rhofast.affinity(density, n_samples=7, measure=np.full(1201, step))
    expected = [[np.sqrt(t * (t + u) / 2).sum() * step for u in density] for t in density]
    assert_allclose(A, 7 * np.array(expected), 1e-12)
    with pytest.raises(ValueError, match="total mass"):
        rhofast.affinity(density, n_samples=7)


def test_any_layout_and_no_mutation(rng):
    values = gaussian_net(rng, 6, 40).astype(np.float32).astype(float)
    values.flags.writeable = False
    expected = rhofast.pairwise(values)
    for same in (values.tolist(), np.asfortranarray(values), values.astype(">f4")):
        assert_array_equal(rhofast.pairwise(same), expected)


@pytest.mark.parametrize("function", [rhofast.pairwise, rhofast.select])
@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([[0, 1], [2, 3], [np.nan, 0]], {}, "log_density has 1 NaN value, at row 2"),
        ([[np.nan]], {}, "NaN"),
        ([0.0, 1.0], {}, "2-D"),
        (np.empty((0, 3)), {}, "at least one row"),
        ([[1j]], {}, "complex"),
        ([[0.0], [1.0, 2.0]], {}, "rectangular"),
        ([[0.0]], {"psi": "log"}, "psi is 'log'"),
        ([[0.0]], {"weights": [-1]}, "negative"),
        ([[0.0]], {"weights": [1, 1]}, "one for each observation"),
        ([[0.0]], {"affinity": np.eye(2)}, "affinity has shape"),
        ([[0.0]], {"affinity": [[1]], "psi": "tanh"}, "no part"),
        ([[0.0]], {"workers": 0}, "workers is 0"),
    ],
)
def test_bad_input(function, values, options, message):
    with pytest.raises(ValueError, match=message):
        function(values, **options)


def test_limits():
    with pytest.raises(MemoryError, match="select"):
        rhofast.pairwise(np.zeros((100_000, 1)))
    with pytest.raises(ValueError, match="slack"):
        rhofast.select([[0.0]], slack=-1)
    with pytest.raises(ValueError, match="penalty has 1 infinite"):
        rhofast.select([[0.0]], penalty=[np.inf])
