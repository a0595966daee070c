"""The text of `Regression.summary`."""

from typing import TYPE_CHECKING

import numpy as np

from rhofast._text import Text, aligned_table

if TYPE_CHECKING:
    from rhofast._regression.result import Regression

_LISTED_ROWS = 12


def summarise(result: "Regression", level: float) -> Text:
    fit = result._fit
    omitted = len(result.outliers) - result.n_samples
    lines = [
        f"Robust regression of {result._response_name} on {result.n_samples} rows"
        + (f" ({omitted} omitted)" if omitted else ""),
        "",
    ]
    header = ["", "estimate", "std error", f"{50 - 50 * level:g}%", f"{50 + 50 * level:g}%", "p"]
    table = [header]
    limits = result.confidence_interval(level)
    for j, name in enumerate(result.names):
        if fit.design.aliased[j]:
            table.append([name, "not estimable", "", "", "", ""])
            continue
        estimate, error, p_value = result.params[j], result.standard_errors[j], result.p_values[j]
        # Enough digits for the limits to differ from the estimate.
        digits = (
            int(np.clip(3 + np.log10(max(abs(estimate), error) / error), 4, 15)) if error else 6
        )
        table.append(
            [name, f"{estimate:.{digits}g}", f"{error:.3g}"]
            + [f"{limit:.{digits}g}" for limit in limits[j]]
            + ["" if not error else "<0.001" if p_value < 0.001 else f"{p_value:.3f}"]
        )
    lines += [aligned_table(table), ""]
    if fit.outcome is None:
        lines.append("Errors:    none; the fit is exact on every row that is not flagged")
    else:
        lines.append(f"Errors:    {result.errors}, scale {result.scale:.4g}")
        if fit.search.coarse:
            lines.append("           y lies on a few levels, so the fit follows its mean")
        if fit.variance is not None:
            columns = result._encoder.names
            causes = dict.fromkeys(columns[j % len(columns)] for j in fit.variance.chosen)
            lines.append(f"           at a typical row; it varies with {', '.join(causes)}")
        count = len(result.net)
        lines.append(f"Upsilon:   {result.upsilon:.3g} over {count} candidate{'s' * (count > 1)}")
        lines.append(f"Intervals: {result._uncertainty.method}")
    flagged = np.flatnonzero(result.outliers)
    listed = ", ".join(map(str, flagged[:_LISTED_ROWS])) + ", ..." * (len(flagged) > _LISTED_ROWS)
    where = f", at rows {listed} (counting from 0)" if len(flagged) else ""
    lines.append(f"Outliers:  {len(flagged) or 'none'}{where}")
    return Text("\n".join(lines))
