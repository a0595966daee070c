"""The text of `Regression.summary`."""

from typing import TYPE_CHECKING

from rhofast._results.common import estimate_header, estimate_row, outlier_line
from rhofast._results.text import Text, aligned_table

if TYPE_CHECKING:
    from rhofast._results.regression import Regression


def summarise(result: "Regression", level: float) -> Text:
    fit = result._fit
    omitted = len(result.outliers) - result.n_samples
    lines = [
        f"{result._title()} on {result.n_samples} rows"
        + (f" ({omitted} omitted)" if omitted else ""),
        "",
    ]
    table = [[*estimate_header(level), "p"]]
    limits = result.confidence_interval(level)
    for j, name in enumerate(result.names):
        if name in result.not_estimable:
            table.append([name, "not estimable", "", "", "", ""])
            continue
        error, p_value = result.standard_errors[j], result.p_values[j]
        shown = "" if not error else "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
        table.append([*estimate_row(name, result.params[j], error, limits[j]), shown])
    lines += [aligned_table(table), ""]
    if fit.exact:
        lines.append("Errors:    none; the fit is exact on every row that is not flagged")
    else:
        lines.append(f"Errors:    {result.errors}, scale {result.scale:.4g}")
        if fit.search.coarse:
            lines.append("           y lies on a few levels, so the fit follows its mean")
        if fit.variance is not None:
            columns = result.names[len(result.names) - len(fit.variance.centres) :]
            causes = dict.fromkeys(columns[j % len(columns)] for j in fit.variance.chosen)
            lines.append(f"           at a typical row; it varies with {', '.join(causes)}")
        count = len(result.net)
        lines.append(f"Upsilon:   {result.upsilon:.3g} over {count} candidate{'s' * (count > 1)}")
        lines.append(f"Intervals: {result._uncertainty.method}")
    lines.append(outlier_line(result.outliers))
    return Text("\n".join(lines + result._notes()))
