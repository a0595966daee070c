"""The checks that every regression shares."""

import sys
import warnings
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from rhofast._data import Table
from rhofast._data.validation import TINY, require_between, require_choice, require_memory
from rhofast._engine.estimate import Options
from rhofast._results.parametric import ParametricResult
from rhofast._threads import count_workers
from rhofast.families._given import GivenLaw
from rhofast.families._laws import NAMED, ErrorLaw

_MOST_NAMES = 20  # in a message


def read_contamination(contamination: Any) -> bool:
    """Return whether the screen is on."""
    require_choice(contamination, "contamination", ("auto", None))
    return contamination is not None


def read_target(target: Any) -> Any:
    if isinstance(target, Real) and 0 < float(target) < 1:
        return float(target)
    if not isinstance(target, str) or target not in ("auto", "median", "mean"):
        raise ValueError(
            f"target is {target!r}; pass 'auto', 'median', 'mean' or a quantile between 0 and 1."
        )
    return target


def read_options(
    errors: Any,
    target: Any = "auto",
    contamination: Any = "auto",
    workers: int = 1,
    scale: Any = None,
) -> Options:
    target = read_target(target)
    word = errors if isinstance(errors, str) else None
    laws = None if word in ("auto", "skewed") else _read_laws(errors)
    if scale is not None and laws is None:
        raise ValueError(
            f"scale is given, but errors is {word!r} and each law measures scale its own way; "
            "name the law too, as in errors='gaussian'."
        )
    if contamination is None and any(isinstance(law, GivenLaw) for law in laws or ()):
        raise ValueError(
            "contamination is None, which needs a built-in law in errors; leave it at 'auto'."
        )
    lopsided = [law for law in laws or () if isinstance(law, GivenLaw) and not law.symmetric]
    if lopsided and target in ("mean", "median"):
        raise ValueError(
            f"target is {target!r}, but errors has {lopsided[0]}, which is not symmetric about 0 "
            f"and is fitted where it stands; leave target out, and shift the law to a {target} of "
            "0 if the fit is to estimate that."
        )
    return Options(
        None if target == "auto" else target, laws,
        word == "skewed", read_contamination(contamination), count_workers(workers),
        scale=None if scale is None else require_between(scale, "scale", TINY, 1e300, "a size"),
    )  # fmt: skip


def _read_distribution(law: Any) -> GivenLaw:
    """Read a SciPy distribution, whether classic, frozen or of the newer kind."""
    family = getattr(law, "dist", law)
    name = getattr(family, "name", None) or str(law)
    if family is law and getattr(law, "shapes", None):
        raise ValueError(
            f"errors is {name} without its shape; freeze it, as in {name}({law.shapes})."
        )
    quantiles = law.ppf if hasattr(law, "ppf") else law.icdf
    landmarks = quantiles(np.linspace(0, 1, 9)[:, None])
    if landmarks.shape != (9, 1) or np.isnan(landmarks).any():
        raise ValueError(f"errors is {name} with invalid parameters; give each one valid number.")
    return GivenLaw(law.logpdf, name, landmarks[:, 0])


def _read_law(law: Any) -> ErrorLaw | None:
    if isinstance(law, str):
        return NAMED.get(law.lower())
    if isinstance(law, ErrorLaw):
        return law
    if isinstance(law, type) or (hasattr(law, "pmf") and not hasattr(law, "logpdf")):
        return None
    if hasattr(law, "logpdf") and (hasattr(law, "ppf") or hasattr(law, "icdf")):
        return _read_distribution(law)
    return GivenLaw(law, getattr(law, "__name__", "given")) if callable(law) else None


def _read_laws(errors: Any) -> tuple[ErrorLaw, ...]:
    listed = errors if isinstance(errors, (list, tuple)) and errors else [errors]
    laws = [_read_law(law) for law in listed]
    if not all(isinstance(law, ErrorLaw) for law in laws):
        raise ValueError(
            f"errors is {errors!r}; pass 'auto', 'skewed', or one or a list of "
            f"{', '.join(map(repr, NAMED))}, the laws in rhofast.families, continuous SciPy "
            "distributions and functions that return a log density."
        )
    return tuple(law for law in dict.fromkeys(laws) if law is not None)


def require_size(table: Table) -> None:
    n_rows, size = len(table.y), table.n_params
    if not size:
        raise ValueError("X has no columns and there is no intercept; there is nothing to fit.")
    if n_rows <= size:
        usable = "" if table.kept is None else " usable"
        raise ValueError(
            f"X has too few rows: {n_rows}{usable} for {size} coefficients and a scale; "
            f"pass at least {size + 1} rows, or fewer columns."
        )
    width = table.X.shape[1] + table.intercept
    require_memory(64 * width**2, f"X with {width} coefficients", "use fewer columns")


def reporter(progress: Any) -> Callable[[str], object]:
    """Turn the `progress` argument into a function that takes a line."""
    if callable(progress):
        return progress
    if not isinstance(progress, (bool, np.bool_)):
        raise TypeError(f"progress is {progress!r}; pass True, False or a function of a string.")
    return lambda line: progress and print(line, file=sys.stderr, flush=True)


def first_few(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {rest} more" * (rest > 0)


def warn_if_aliased(result: ParametricResult, stacklevel: int = 3) -> None:
    if result.not_estimable:
        warnings.warn(
            f"not estimable: {first_few(result.not_estimable)}. Each is zero or a combination of "
            "earlier columns, so its coefficient is NaN; drop it from X.",
            stacklevel=stacklevel,
        )
