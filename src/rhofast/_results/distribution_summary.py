"""The text of `DistributionFit.summary`."""

from collections.abc import Sequence
from textwrap import fill
from typing import NamedTuple

from rhofast._data.validation import Flags, Floats
from rhofast._results.common import estimate_header, estimate_row, outlier_line
from rhofast._results.text import Text, aligned_table


class ParameterRow(NamedTuple):
    name: str
    estimate: float
    error: float | None  # None if the parameter is fixed
    limits: Floats


class FamilyRow(NamedTuple):
    """One of the families that competed."""

    label: str
    upsilon: float
    size: int
    n_flagged: float
    distance: float | None
    fits: bool | None


class FitReport(NamedTuple):
    """What the summary says. The fields that `DistributionFit` has too mean the same."""

    label: str
    n_samples: float
    resolution: float
    parameters: Sequence[ParameterRow]
    outliers: Flags
    atoms: dict[float, float]
    distance: float | None
    fits: bool | None
    limit: str | None
    families: Sequence[FamilyRow]  # best first, or none if only one was tried
    failures: Sequence[str]  # the families that could not be fitted
    heaped: bool  # whether some value is repeated very often


def _comparison(report: FitReport) -> str:
    table = [["family", "upsilon", "parameters", "outliers", "distance", "fits"]]
    for one in report.families:
        figures = f"{one.upsilon:.2f}", str(one.size), f"{one.n_flagged:.7g}", f"{one.distance:.3f}"
        table.append([one.label, *figures, "yes" if one.fits else "no"])
    return aligned_table(table + [[name, "no fit", "", "", "", "no"] for name in report.failures])


def summarise(report: FitReport, level: float) -> Text:
    rounding = f", rounded to {report.resolution:.6g}" if report.resolution else ""
    table = [estimate_header(level)]
    for name, estimate, error, limits in report.parameters:
        if error is None:
            table.append([name, f"{estimate:.12g}", "fixed", "", ""])
        else:
            table.append(estimate_row(name, estimate, error, limits))
    lines = [f"Fit of {report.label} to {report.n_samples:.12g} observations{rounding}", ""]
    lines += [aligned_table(table), "", outlier_line(report.outliers)]
    if report.atoms:
        listed = ", ".join(f"{mass:.1%} at {value:.6g}" for value, mass in report.atoms.items())
        lines.append(f"Atoms:     {listed}; the family fits the rest")
    if report.distance is not None:
        lines.append(f"Distance:  {report.distance:.3g} (Kolmogorov's)")
    if report.families:
        lines += ["", _comparison(report)]
    if report.fits is False and not any(one.fits for one in report.families):
        verdict = "No family fits" if len(report.families) > 1 else "The family does not fit"
        lines += ["", f"{verdict}: the distance is too large, or the outliers are many or a tail."]
        if report.heaped:
            lines.append("x is heaped on some values; a coarser resolution may suit it.")
    if report.limit:
        lines += ["", fill(report.limit, 88)]
    return Text("\n".join(lines))
