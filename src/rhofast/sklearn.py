"""scikit-learn estimators. This module needs the `sklearn` extra."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from rhofast import GeneralisedRegression, MultiIndex, Regression
from rhofast._data import Encoder, Table, read_table
from rhofast._data.encoder import is_lone_column
from rhofast._data.frames import all_numeric, is_frame
from rhofast._data.read import read_response
from rhofast._data.rows import require_aligned
from rhofast._data.validation import Flags, Floats, import_extra, require_choice
from rhofast._estimators import glm, multi_index
from rhofast._estimators.regress import fit_table
from rhofast._estimators.regression_arguments import read_contamination, read_options
from rhofast._estimators.smoother_arguments import read_norm, read_structures
from rhofast._smoothers.scattered.growth import NAMES
from rhofast._threads import count_workers
from rhofast.families import ErrorLaw

import_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["MultiIndexClassifier", "MultiIndexRegressor", "RhoClassifier", "RhoRegressor"]


def _is_mixed(X: Any) -> bool:
    """Return whether a frame may hold labels or times, which scikit-learn would retype."""
    return is_frame(X) and not all_numeric(X)


def _intercept_and_slopes(params: Floats, intercept: bool) -> tuple[float, Floats]:
    params = np.nan_to_num(params)
    return float(params[0]) if intercept else 0.0, params[int(intercept) :]


def _fit_glm(
    estimator: RhoRegressor | RhoClassifier, table: Table, family: str
) -> GeneralisedRegression:
    screened = read_contamination(estimator.contamination)
    link, workers = estimator.link, count_workers(estimator.workers)
    return glm.fit_table(table, family, link=link, screened=screened, workers=workers).result


def _fit_multi_index(
    estimator: MultiIndexRegressor | MultiIndexClassifier, table: Table, family: str | None
) -> MultiIndex:
    p, allowed = read_norm(estimator.p), read_structures(estimator.structure, NAMES)
    workers = count_workers(estimator.workers)
    return multi_index.fit_table(table, p, allowed, family=family, workers=workers)


class _Estimator(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.positive_only = getattr(self, "family", None) not in (None, "gaussian")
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

    def _new_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        as_it_is = _is_mixed(X) or (self._mixed and is_frame(X))
        return validate_data(self, X, accept_sparse="csr", reset=False, skip_check_array=as_it_is)


class _Regressor(RegressorMixin, _Estimator):
    result_: Regression | GeneralisedRegression | MultiIndex

    @property
    def outliers_(self) -> Flags:
        check_is_fitted(self)
        return self.result_.outliers

    def predict(self, X: Any) -> Floats:
        """Return the fitted value at each row."""
        X = self._new_rows(X)
        return self.result_.predict(X)


class RhoRegressor(_Regressor):
    """Robust linear regression with an unknown error law: `rhofast.regress` as an estimator.

    `fit` takes no `sample_weight`, because scikit-learn reads those as repeat counts, while the
    weights of `regress` are precisions.

    Parameters
    ----------
    family : "poisson", "binomial", "gamma" or "tweedie", optional
        If given, the model is that of `rhofast.glm`, and `predict` gives the mean.
    link : str, optional
        With a `family`, as in `rhofast.glm`.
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
    result_ : rhofast.Regression or rhofast.GeneralisedRegression
        The whole result, with its inference.

    References
    ----------
    Baraud, Birgé and Sart (2017), A new method for estimation and model selection: ρ-estimation.

    Examples
    --------
    >>> from rhofast.sklearn import RhoRegressor
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [1, 3, 5, 7, 9, 500]
    >>> RhoRegressor().fit(X, y).predict([[10]]).round(6).tolist()
    [21.0]
    """

    result_: Regression | GeneralisedRegression

    def __init__(
        self,
        *,
        family: Literal["poisson", "binomial", "gamma", "tweedie"] | None = None,
        link: str | None = None,
        target: Literal["auto", "median", "mean"] | float = "auto",
        errors: str | ErrorLaw | Sequence[str | ErrorLaw] = "auto",
        contamination: Literal["auto"] | None = "auto",
        fit_intercept: bool = True,
        workers: int = 1,
    ) -> None:
        self.family = family
        self.link = link
        self.target = target
        self.errors = errors
        self.contamination = contamination
        self.fit_intercept = fit_intercept
        self.workers = workers

    def fit(self, X: Any, y: Any) -> RhoRegressor:
        """Fit the model, and return it."""
        table = self._table(X, y, self.fit_intercept, 2)
        # One-hot columns beside an intercept are usual in a pipeline, so aliasing gets no warning.
        if self.family is None:
            if self.link is not None:
                raise ValueError("link goes with a family; pass one, or leave link out.")
            options = read_options(self.errors, self.target, self.contamination, self.workers)
            self.result_ = fit_table(table, options)
        elif self.errors != "auto" or self.target not in ("auto", "mean"):
            raise ValueError("family sets the law and fits the mean; leave out errors and target.")
        else:
            self.result_ = _fit_glm(self, table, self.family)
        self.intercept_, self.coef_ = _intercept_and_slopes(self.result_.params, self.fit_intercept)
        return self

    @property
    def scale_(self) -> float:
        check_is_fitted(self)
        return self.result_.scale


class _Classifier(ClassifierMixin, _Estimator):
    results_: tuple[GeneralisedRegression | MultiIndex, ...]

    def _tables(self, X: Any, y: Any, intercept: bool, least_rows: int) -> list[Table]:
        """Return a table for the second of two classes, or for each of more against the rest."""
        require_aligned(X=X, y=y)
        y = validate_data(self, y=y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        table, count = self._table(X, codes, intercept, least_rows), len(self.classes_)
        if count < 2:
            raise ValueError("y has only one class; pass rows of at least two.")
        fitted = range(count) if count > 2 else [1]
        return [table._replace(y=1.0 * (codes == code)) for code in fitted]

    @property
    def outliers_(self) -> Flags:
        check_is_fitted(self)
        return np.logical_or.reduce([one.outliers for one in self.results_])

    def predict_proba(self, X: Any) -> Floats:
        """Return the chance of each class at each row, in the order of `classes_`."""
        X = self._new_rows(X)
        chances = np.column_stack([one.predict(X) for one in self.results_])
        if len(self.results_) == 1:
            return np.hstack([1 - chances, chances])
        return chances / chances.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> Any:
        """Return the likeliest class at each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class RhoClassifier(_Classifier):
    """Logistic regression that gross errors in X cannot move: `rhofast.glm` as a classifier.

    There is no penalty. Classes that can be separated get finite coefficients and no warning. Of
    more than two classes, each is fitted against the rest, and the chances are scaled to sum to 1.

    Parameters
    ----------
    link : "logit", "probit" or "cloglog"
    contamination, workers
        As in `rhofast.glm`.
    fit_intercept : bool
        Whether to add an intercept.

    Attributes
    ----------
    classes_ : ndarray, shape (n_classes,)
    coef_ : ndarray, shape (n_models, n_features)
        Two classes have one model, of the second. More have one each.
    intercept_ : ndarray, shape (n_models,)
    outliers_ : ndarray of bool, shape (n_samples,)
        The rows that any model set aside.
    results_ : tuple of rhofast.GeneralisedRegression
        Each model's whole result, with its inference.

    References
    ----------
    McCullagh and Nelder (1989), Generalized Linear Models.

    Examples
    --------
    >>> from rhofast.sklearn import RhoClassifier
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["no", "no", "yes", "no", "yes", "yes"]
    >>> RhoClassifier().fit(X, y).predict([[0], [9]]).tolist()
    ['no', 'yes']
    """

    results_: tuple[GeneralisedRegression, ...]

    def __init__(
        self,
        *,
        link: Literal["logit", "probit", "cloglog"] = "logit",
        contamination: Literal["auto"] | None = "auto",
        fit_intercept: bool = True,
        workers: int = 1,
    ) -> None:
        self.link = link
        self.contamination = contamination
        self.fit_intercept = fit_intercept
        self.workers = workers

    def fit(self, X: Any, y: Any) -> RhoClassifier:
        """Fit the model, and return it."""
        require_choice(self.link, "link", ("logit", "probit", "cloglog"))
        self.results_ = tuple(
            _fit_glm(self, table, "binomial") for table in self._tables(X, y, self.fit_intercept, 2)
        )
        parts = [_intercept_and_slopes(one.params, self.fit_intercept) for one in self.results_]
        self.intercept_, self.coef_ = map(np.array, zip(*parts, strict=True))
        return self


class MultiIndexRegressor(_Regressor):
    """Robust additive multi-index regression: `rhofast.multi_index` as an estimator.

    Parameters
    ----------
    family, p, structure, workers
        As in `rhofast.multi_index`.

    Attributes
    ----------
    structure_ : str
    directions_ : ndarray, shape (indices, n_features)
    outliers_ : ndarray of bool, shape (n_samples,)
    result_ : rhofast.MultiIndex

    References
    ----------
    Goldenshluger and Lepski (2009), Structural adaptation via Lp-norm oracle inequalities.

    Examples
    --------
    >>> import numpy as np
    >>> from rhofast.sklearn import MultiIndexRegressor
    >>> X = np.linspace(-2, 2, 200)[:, None]
    >>> y = X[:, 0] ** 2 + np.random.default_rng(0).normal(0, 0.05, 200)
    >>> MultiIndexRegressor().fit(X, y).predict([[-1], [1.4]]).round(1).tolist()
    [1.0, 2.0]
    """

    result_: MultiIndex

    def __init__(
        self,
        *,
        family: Literal["gaussian", "poisson", "binomial", "gamma", "tweedie"] | None = None,
        p: float = 2,
        structure: str | Sequence[str] = "auto",
        workers: int = 1,
    ) -> None:
        self.family = family
        self.p = p
        self.structure = structure
        self.workers = workers

    def fit(self, X: Any, y: Any) -> MultiIndexRegressor:
        """Fit the model, and return it."""
        table = self._table(X, y, True, multi_index.LEAST_ROWS)
        self.result_ = _fit_multi_index(self, table, self.family)
        self.structure_, self.directions_ = self.result_.structure, self.result_.directions
        return self


class MultiIndexClassifier(_Classifier):
    """Additive multi-index logistic regression: `rhofast.multi_index` as a classifier.

    Of more than two classes, each is fitted against the rest, and the chances are scaled to sum
    to 1.

    Parameters
    ----------
    p, structure, workers
        As in `rhofast.multi_index`.

    Attributes
    ----------
    classes_ : ndarray, shape (n_classes,)
    outliers_ : ndarray of bool, shape (n_samples,)
        The rows that any model set aside.
    results_ : tuple of rhofast.MultiIndex
        Two classes have one model, of the second. More have one each.

    References
    ----------
    Goldenshluger and Lepski (2009), Structural adaptation via Lp-norm oracle inequalities.

    Examples
    --------
    >>> import numpy as np
    >>> from rhofast.sklearn import MultiIndexClassifier
    >>> X = np.linspace(-2, 2, 200)[:, None]
    >>> y = np.where(abs(X[:, 0]) < 1, "in", "out")
    >>> MultiIndexClassifier().fit(X, y).predict([[-1.8], [0], [1.8]]).tolist()
    ['out', 'in', 'out']
    """

    results_: tuple[MultiIndex, ...]

    def __init__(
        self, *, p: float = 2, structure: str | Sequence[str] = "auto", workers: int = 1
    ) -> None:
        self.p = p
        self.structure = structure
        self.workers = workers

    def fit(self, X: Any, y: Any) -> MultiIndexClassifier:
        """Fit the model, and return it."""
        tables = self._tables(X, y, True, multi_index.LEAST_ROWS)
        self.results_ = tuple(_fit_multi_index(self, table, "binomial") for table in tables)
        return self
