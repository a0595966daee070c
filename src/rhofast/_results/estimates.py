"""What every parametric result offers: a table of its estimates, joint tests and derived values."""

from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import fdtrc

from rhofast._data.validation import TINY, Flags, Floats, real_array, require_finite, require_memory
from rhofast._engine.derived import extremes
from rhofast._engine.inference import Spread, lengths, t_quantile
from rhofast._results.common import Frozen, read_level
from rhofast._results.text import aligned_table

Quantity = Callable[[Floats], Floats]


class JointTest(NamedTuple):
    """Wald's test that some combinations of the parameters are all zero.

    Attributes
    ----------
    statistic : float
        Wald's chi-squared over the number of restrictions, which is an F statistic.
    p_value : float
    df : (int, float)
        The number of restrictions, and the degrees of freedom of their covariance.
    """

    statistic: float
    p_value: float
    df: tuple[int, float]


class Derived(NamedTuple):
    """A function of the parameters, with its confidence limits."""

    estimate: Any
    low: Any
    high: Any


class EstimateTable(dict[str, Any]):
    """Named columns of one length, which `pandas.DataFrame` and `polars.DataFrame` accept."""

    def _cells(self) -> list[list[str]]:
        rows = zip(*self.values(), strict=True)
        body = [[one if isinstance(one, str) else f"{one:.5g}" for one in row] for row in rows]
        return [list(self), *body]

    def __repr__(self) -> str:
        return aligned_table(self._cells())

    def _repr_html_(self) -> str:
        return html_table(self._cells())


def html_table(rows: Sequence[Sequence[str]]) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(one)}</{tag}>" for one in cells) + "</tr>"

    body = "".join(line(row, "td") for row in rows[1:])
    return f"<table><thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


def _spelling(term: str) -> frozenset[str]:
    """Return what is left of a term without its spaces, and the order of an interaction."""
    return frozenset(term.replace(" ", "").split(":"))


class _Named(np.ndarray):
    """Parameters that can be picked by name as well as by position."""

    names: tuple[str, ...] = ()

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self.names:
            raise KeyError(f"function asks for {key!r}; the parameters are {self.names}.")
        return np.asarray(self)[self.names.index(key) if isinstance(key, str) else key]


class Estimates(Frozen):
    """A subclass has `params`, `names` and the members that raise here."""

    params: Floats
    names: tuple[str, ...]

    @property
    def _spread(self) -> Spread:
        raise NotImplementedError

    @property
    def _standard_errors(self) -> Floats:
        return lengths(self._spread.root)

    @property
    def _freedoms(self) -> Floats:
        """The degrees of freedom of each standard error."""
        return self._spread.freedom

    def _root_of(self, used: Flags) -> Floats:
        """Return a root of the covariance of some parameters."""
        return self._spread.root[used]

    @property
    def _n_units(self) -> float:
        """The number of independent rows or groups behind the covariance."""
        return np.inf

    @property
    def _terms(self) -> Mapping[str, Sequence[int]]:
        """The parameters of each factor, or other term that has several."""
        return {}

    def confidence_interval(self, level: float = 0.95) -> Floats:
        raise NotImplementedError

    def summary(self, level: float = 0.95) -> str:
        raise NotImplementedError

    def table(self, level: float = 0.95) -> EstimateTable:
        """Return each parameter's name, estimate, standard error and limits, as columns."""
        low, high = self.confidence_interval(level).T
        return EstimateTable(
            term=list(self.names), estimate=self.params.copy(),
            std_error=self._standard_errors.copy(), low=low, high=high,
        )  # fmt: skip

    def _summary_table(self) -> EstimateTable:
        """Return the rows of the summary's first table."""
        return self.table()

    def _repr_html_(self) -> str:
        title, _, notes = self.summary().split("\n\n", 2)
        table = self._summary_table()._repr_html_()
        return f"<p><b>{escape(title)}</b></p>{table}<pre>{escape(notes)}</pre>"

    def _restrictions(self, terms: Any) -> Floats:
        size = len(self.params)
        listed = [terms] if isinstance(terms, str) else terms
        if not np.iterable(listed) or not len(listed := list(listed)):
            raise ValueError(f"terms is {terms!r}; pass a name, a list of names, or a matrix.")
        if not all(isinstance(one, str) for one in listed):
            matrix = np.atleast_2d(real_array(terms, "terms", (1, 2)))
            require_finite(matrix, "terms")
            if matrix.shape[1] != size:
                raise ValueError(
                    f"terms has {matrix.shape[1]} columns; pass one for each of {self.names}."
                )
            return matrix
        known = {name: [j] for j, name in enumerate(self.names)} | dict(self._terms)
        spellings = {_spelling(name): own for name, own in known.items()}
        known |= {
            one: spellings[key]
            for one in listed
            if one not in known and (key := _spelling(one)) in spellings
        }
        if unknown := [one for one in listed if one not in known]:
            raise ValueError(f"terms has {unknown[0]!r}, which is no term; pass any of {[*known]}.")
        chosen = sorted({j for one in listed for j in known[one]})
        # Levels that cannot be estimated are left out of the test of their factor.
        errors = self._standard_errors
        chosen = [j for j in chosen if not np.isnan(errors[j])] or chosen
        require_memory(64 * len(chosen) * size, f"a test of {len(chosen)} terms", "test fewer")
        return 1.0 * (np.array(chosen)[:, None] == np.arange(size))

    def _freedom(self, weights: Floats) -> float:
        """Return the degrees of freedom of combinations that lean on each parameter so much."""
        shares = np.nan_to_num(weights * self._standard_errors) ** 2
        return float((shares.sum() + TINY) / ((shares / self._freedoms).sum() + TINY))

    def test(self, terms: Any) -> JointTest:
        """Test that some coefficients, or combinations of them, are all zero.

        `terms` is a name, a factor, a list of those, or a matrix with a column for each parameter.
        """
        matrix = self._restrictions(terms)
        used = matrix.any(axis=0)
        if lost := [
            self.names[j] for j in np.flatnonzero(used & ~np.isfinite(self._standard_errors))
        ]:
            raise ValueError(f"terms has {lost[0]!r}, which is not estimable; leave it out.")
        if not used.any():
            raise ValueError("terms is all zeros; give some parameter a weight.")
        # Redundant restrictions are dropped, in units of the standard errors.
        errors = self._standard_errors[used]
        if not errors.any():  # an exact fit, or parameters that are held
            holds = not (matrix[:, used] @ self.params[used]).any()
            return JointTest(0.0 if holds else np.inf, float(holds), (len(matrix), np.inf))
        units = np.where(errors > 0, errors, errors.max())
        scaled = matrix[:, used] * units
        if (np.count_nonzero(scaled, axis=1) <= 1).all():  # each names one parameter
            basis = np.eye(len(units))
        else:
            _, sizes, basis = np.linalg.svd(scaled / (lengths(scaled)[:, None] + TINY), False)
            basis = basis[sizes > 1e-10 * sizes[0]]
        values, root = (
            basis @ (self.params[used] / units),
            basis @ (self._root_of(used).T / units).T,
        )
        count, leanings = len(basis), np.zeros(len(used))
        leanings[used] = lengths(basis.T) / units
        # Hotelling's T², with the degrees of freedom that match the noise of the whole covariance,
        # after Tipton and Pustejovsky (2015).
        freedom = (count + 1) / (2 / self._freedom(leanings) + (count - 1) / self._n_units)
        if count > 1 and freedom <= count - 1:
            raise ValueError(
                f"terms has {count} restrictions, too many for the rows or groups; test fewer."
            )
        whitened = np.linalg.lstsq(root, values, rcond=1e-12)[0]
        statistic, left = float(whitened @ whitened) / count, freedom - count + 1
        p_value = float(fdtrc(count, left, statistic * left / freedom))
        return JointTest(statistic, p_value, (count, float(left)))

    def _limits(self, quantity: Quantity, size: int, level: float) -> Floats:
        """Return the lower and the upper limits of each value of a function."""
        root, limits = np.nan_to_num(self._spread.root, posinf=np.inf), []
        if np.isinf(root).any():
            return np.outer([-np.inf, np.inf], np.ones(size))
        for k in range(size):
            limits.append(extremes(
                lambda params, k=k: float(quantity(params)[k]),  # type: ignore[misc]
                self.params, root, lambda slopes: float(t_quantile(self._freedom(slopes), level)),
            ))  # fmt: skip
        return np.array(limits).T

    def derived(self, function: Callable[[Floats], Any], level: float = 0.95) -> Derived:
        """Return the estimate and confidence limits of `function(params)`, a number or an array.

        `params` may be indexed by name.
        The limits follow the function's own curvature, so they need not be symmetric.
        """
        level = read_level(level)
        if not callable(function):
            raise TypeError("function must take the array of parameters, as in lambda b: b[1] / 2.")

        def values(params: Floats) -> Floats:
            named = params.copy().view(_Named)
            named.names = self.names
            return real_array(function(named), "the value of function", (0, 1))

        with np.errstate(all="ignore"):
            estimate = values(self.params)
            require_finite(estimate.ravel(), "function(params)", "use estimable parameters only")
            low, high = self._limits(lambda params: values(params).ravel(), estimate.size, level)
        low, high = np.fmin(low, estimate), np.fmax(high, estimate)
        if estimate.ndim:
            return Derived(estimate, low, high)
        return Derived(estimate.item(), low.item(), high.item())
