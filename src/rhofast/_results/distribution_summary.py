"""The text of `DistributionFit.summary`."""

from math import isnan
from textwrap import fill
from typing import TYPE_CHECKING

from rhofast._results.common import estimate_header, estimate_row, outlier_line
from rhofast._results.text import Text, aligned_table
from rhofast.families._catalogue import MIXTURE

if TYPE_CHECKING:
    from rhofast._results.distribution import DistributionFit


def _label(result: DistributionFit) -> str:
    return result.family + f" of {len(result.params) // 3}" * (result.family == MIXTURE)


def _comparison(result: DistributionFit) -> str:
    table = [["family", "upsilon", "parameters", "outliers", "distance", "fits"]]
    for one in (result, *result.alternatives):
        flagged = one._nodes.weights @ (one._shares < 0.5)
        figures = (
            f"{one.upsilon:.2f}",
            str(one._entry.size),
            f"{flagged:.7g}",
            f"{one.distance:.3f}",
        )
        table.append([_label(one), *figures, "yes" if one.fits else "no"])
    return aligned_table(table + [[name, "no fit", "", "", "", "no"] for name in result._failures])


def summarise(result: DistributionFit, level: float) -> Text:
    rounding = f", rounded to {result.resolution:.6g}" if result.resolution else ""
    table, limits = [estimate_header(level)], result.confidence_interval(level)
    for j, name in enumerate(result.names):
        if result.family == MIXTURE or isnan(result._entry.held[j]):
            table.append(estimate_row(name, result.params[j], result.standard_errors[j], limits[j]))
        else:
            table.append([name, f"{result.params[j]:.12g}", "fixed", "", ""])
    lines = [f"Fit of {_label(result)} to {result.n_samples:.12g} observations{rounding}", ""]
    lines += [aligned_table(table), ""]
    lines.append(outlier_line(result.outliers))
    if result.atoms:
        listed = ", ".join(f"{mass:.1%} at {value:.6g}" for value, mass in result.atoms.items())
        lines.append(f"Atoms:     {listed}; the family fits the rest")
    if result.distance is not None:
        lines.append(f"Distance:  {result.distance:.3g} (Kolmogorov's)")
    if result.alternatives or result._failures:
        lines += ["", _comparison(result)]
    if result.fits is False and not any(one.fits for one in result.alternatives):
        verdict = "No family fits" if result.alternatives else "The family does not fit"
        lines += ["", f"{verdict}: the distance is too large, or the outliers are many or a tail."]
        if result._sample.weights.max() > max(0.05 * result._sample.total, 4):
            lines.append("x is heaped on some values; a coarser resolution may suit it.")
    if result.limit:
        lines += ["", fill(result.limit, 88)]
    return Text("\n".join(lines))
