"""Checks that the tests of several estimators share."""

import pickle

import numpy as np
from matplotlib import pyplot


def check_result(result, X):
    copy = pickle.loads(pickle.dumps(result))
    np.testing.assert_array_equal(copy.predict(X), result.predict(X))
    low, high = copy.mean_interval(X).T
    assert (low < copy.predict(X)).all() and (copy.predict(X) < high).all()
    assert copy.prediction_interval(X).shape == (len(X), 2) and "std error" in copy.summary()
    pyplot.close(copy.plot())
