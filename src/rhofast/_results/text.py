"""Plain-text output, for summaries and the command line."""

from collections.abc import Sequence


class Text(str):
    """A string that shows as itself at the prompt, without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)


def aligned_table(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """Lay out cells in columns, flush right except for the columns in `left`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(widths[j]) if j in left else cell.rjust(widths[j])
            for j, cell in enumerate(row)
        ).rstrip()
        for row in rows
    )
