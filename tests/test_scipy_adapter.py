"""Each private member of SciPy that `families/_scipy.py` uses behaves as that module assumes."""

import ast
import pickle
from math import inf
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from rhofast.families import _scipy
from rhofast.families._mixture import MixtureDistribution

CASES = [
    (stats.norm, (), [-1.0, 0.5]),
    (stats.gamma, (2.5,), [0.1, 4.0]),
    (stats.truncnorm, (-1.0, 2.0), [-0.5, 1.5]),
    (stats.genpareto, (-0.5,), [0.2, 1.9]),
    (stats.binom, (9, 0.3), [0.0, 4.0]),
]


def test_this_file_covers_every_private_member():
    nodes = ast.walk(ast.parse(Path(_scipy.__file__).read_text("utf-8")))
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    used = {name for name in used if name[0] == "_" != name[1]} - {"_call", "_log_density"}
    assert used == {
        "_argcheck", "_cdf", "_get_support", "_interval", "_left", "_logpdf", "_logpmf", "_right",
        "_sf", "_shape_info", "_uncensored", "_updated_ctor_param",
    }  # fmt: skip


@pytest.mark.parametrize(("law", "shapes", "points"), CASES, ids=[one[0].name for one in CASES])
def test_private_methods_are_the_public_ones_in_standard_form(law, shapes, points):
    family, frozen, z = _scipy.adapt(law), law(*shapes), np.array(points)
    logs = frozen.logpmf(z) if family.discrete else frozen.logpdf(z)
    assert_allclose(family.log_density(z, shapes), logs)
    assert_allclose(family.tail(z, shapes, False), frozen.cdf(z))
    assert_allclose(family.tail(z, shapes, True), frozen.sf(z))
    assert family.support(shapes) == frozen.support()


def test_argcheck_refuses_invalid_shapes():
    assert _scipy.adapt(stats.gamma).support([-1.0]) is None
    assert _scipy.adapt(stats.truncnorm).support([2.0, 1.0]) is None


def test_shape_info_gives_ranges_and_whole_numbers():
    assert _scipy.adapt(stats.gamma).shapes == {"a": (0, inf)}
    binomial = _scipy.adapt(stats.binom)
    assert (binomial.shapes, binomial.integers) == ({"n": (-0.5, inf), "p": (0, 1)}, ("n",))


def test_a_subclass_without_shape_info_is_probed():
    class Power(stats.rv_continuous):
        def _pdf(self, x, c):
            return c * x ** (c - 1)

    assert _scipy.adapt(Power(a=0, b=1, name="power")).shapes == {"c": (0, inf)}


def test_censored_data_has_four_kinds_of_observation():
    data = stats.CensoredData(uncensored=[1], left=[2], right=[3], interval=[[4, 5]])
    assert_array_equal(_scipy.censored_intervals(data), [[1, -inf, 3, 4], [1, 2, inf, 5]])


def test_a_mixture_keeps_its_components_when_frozen_and_pickled():
    frozen = MixtureDistribution(np.array([[0.25, 0, 1], [0.75, 4, 2]]), name="mixture")()
    expected = 0.25 * stats.norm.cdf(1) + 0.75 * stats.norm.cdf(1, 4, 2)
    assert_allclose([frozen.cdf(1), pickle.loads(pickle.dumps(frozen)).cdf(1)], expected)
