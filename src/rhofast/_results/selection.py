"""What the results of both selections add to a regression."""

from collections.abc import Sequence

from rhofast._engine.selection.comparison import Ranked
from rhofast._results.text import aligned_table

_LISTED = 10


def ranking_lines(ranking: Sequence[Ranked]) -> list[str]:
    table = [["model", "coefficients", "errors", "penalty", "upsilon"]]
    for one in ranking[:_LISTED]:
        table.append(
            [one.label, str(one.size), str(one.errors), f"{one.penalty:.2f}", f"{one.upsilon:.2f}"]
        )
    rest = [f"and {len(ranking) - _LISTED} more"] * (len(ranking) > _LISTED)
    return ["", aligned_table(table, (0, 2)), *rest, "", "The intervals ignore the selection."]
