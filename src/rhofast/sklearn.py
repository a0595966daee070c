"""scikit-learn estimators. This module needs the `sklearn` extra."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from rhofast import MultiIndex, Regression
from rhofast._data import Encoder, Table, read_table
from rhofast._data.encoder import is_lone_column
from rhofast._data.frames import all_numeric, is_frame
from rhofast._data.read import read_response
from rhofast._data.validation import Flags, Floats, import_extra
from rhofast._estimators import multi_index
from rhofast._estimators.regress import fit_table
from rhofast._estimators.regression_arguments import read_options
from rhofast._estimators.smoother_arguments import read_norm, read_structures
from rhofast._smoothers.scattered.growth import NAMES
from rhofast.families import ErrorLaw

import_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, RegressorMixin  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["MultiIndexRegressor", "RhoRegressor"]


def _is_mixed(X: Any) -> bool:
    """Return whether a frame may hold labels or times, which scikit-learn would retype."""
    return is_frame(X) and not all_numeric(X)


class _Regressor(RegressorMixin, BaseEstimator):
    result_: Regression | MultiIndex

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _table(self, X: Any, y: Any, intercept: bool, least_rows: int) -> Table:
        if is_lone_column(y, "y"):
            y = read_response(y)[0]
        self._mixed = _is_mixed(X)
        if self._mixed:
            y = validate_data(self, y=y, y_numeric=True)
            validate_data(self, X, y, skip_check_array=True)
            return read_table(X, y, None, intercept, "raise")
        X, y = validate_data(
            self, X, y, accept_sparse="csr", y_numeric=True, ensure_min_samples=least_rows
        )
        table = read_table(X, y, None, intercept, "raise")
        if hasattr(self, "feature_names_in_"):
            return table._replace(encoder=Encoder.numeric(self.feature_names_in_))
        return table

    @property
    def outliers_(self) -> Flags:
        check_is_fitted(self)
        return self.result_.outliers

    def predict(self, X: Any) -> Floats:
        """Return the fitted value at each row."""
        check_is_fitted(self)
        as_it_is = _is_mixed(X) or (self._mixed and is_frame(X))
        X = validate_data(self, X, accept_sparse="csr", reset=False, skip_check_array=as_it_is)
        return self.result_.predict(X)


class RhoRegressor(_Regressor):
    """Robust linear regression with an unknown error law: `rhofast.regress` as an estimator.

    `fit` takes no `sample_weight`, because scikit-learn reads those as repeat counts, while the
    weights of `regress` are precisions.

    Parameters
    ----------
    target, errors, contamination, workers
        As in `rhofast.regress`.
    fit_intercept : bool
        Whether to add an intercept.

    Attributes
    ----------
    coef_ : ndarray, shape (n_features,)
        The slopes. That of a column which repeats earlier ones is 0. A factor in a frame has
        one for each of its dummies, in the order of `result_.names`.
    intercept_, scale_ : float
    outliers_ : ndarray of bool, shape (n_samples,)
    result_ : rhofast.Regression
        The whole result, with its inference.

    Examples
    --------
    >>> from rhofast.sklearn import RhoRegressor
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [1, 3, 5, 7, 9, 500]
    >>> RhoRegressor().fit(X, y).predict([[10]]).round(6).tolist()
    [21.0]
    """

    result_: Regression

    def __init__(
        self,
        *,
        target: Literal["auto", "median", "mean"] = "auto",
        errors: str | ErrorLaw | Sequence[str | ErrorLaw] = "auto",
        contamination: Literal["auto"] | None = "auto",
        fit_intercept: bool = True,
        workers: int = 1,
    ) -> None:
        self.target = target
        self.errors = errors
        self.contamination = contamination
        self.fit_intercept = fit_intercept
        self.workers = workers

    def fit(self, X: Any, y: Any) -> RhoRegressor:
        """Fit the model, and return it."""
        table = self._table(X, y, self.fit_intercept, 2)
        # One-hot columns beside an intercept are usual in a pipeline, so aliasing gets no warning.
        self.result_ = fit_table(
            table, read_options(self.errors, self.target, self.contamination, self.workers)
        )
        params = np.nan_to_num(self.result_.params)
        self.coef_ = params[int(self.fit_intercept) :]
        self.intercept_ = float(params[0]) if self.fit_intercept else 0.0
        return self

    @property
    def scale_(self) -> float:
        check_is_fitted(self)
        return self.result_.scale


class MultiIndexRegressor(_Regressor):
    """Robust additive multi-index regression: `rhofast.multi_index` as an estimator.

    Parameters
    ----------
    p, structure
        As in `rhofast.multi_index`.

    Attributes
    ----------
    structure_ : str
    directions_ : ndarray, shape (indices, n_features)
    outliers_ : ndarray of bool, shape (n_samples,)
    result_ : rhofast.MultiIndex
    """

    result_: MultiIndex

    def __init__(self, *, p: float = 2, structure: str | Sequence[str] = "auto") -> None:
        self.p = p
        self.structure = structure

    def fit(self, X: Any, y: Any) -> MultiIndexRegressor:
        """Fit the model, and return it."""
        table = self._table(X, y, True, multi_index.LEAST_ROWS)
        allowed = read_structures(self.structure, NAMES)
        self.result_ = multi_index.fit_table(table, read_norm(self.p), allowed)
        self.structure_, self.directions_ = self.result_.structure, self.result_.directions
        return self
