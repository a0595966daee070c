"""What a selection takes or leaves whole: a numeric column, a factor, or a term of a formula."""

from collections.abc import Callable, Iterable

import numpy as np

Subset = tuple[int, ...]
"""Columns of the design, rising."""


def joined(*subsets: Subset) -> Subset:
    return tuple(sorted(set().union(*subsets)))


class TermColumns:
    """`blocks` are the terms of several columns, and a subset has at `most` so many columns.

    `price` is the log-likelihood that some numbers of terms and of columns cost.
    """

    def __init__(
        self, width: int, blocks: Iterable[Subset], price: Callable[[int, int], float], most: int
    ) -> None:
        self.blocks, self.price, self.most = list(blocks), price, most
        self._block_of = {j: block for block in self.blocks for j in block}
        self.in_block = np.zeros(width, bool)
        self.in_block[list(self._block_of)] = True

    def split(self, subset: Iterable[int]) -> list[Subset]:
        """Return the terms that own some columns."""
        return list(dict.fromkeys(self._block_of.get(j, (j,)) for j in subset))

    def cost(self, subset: Subset) -> float:
        return self.price(len(self.split(subset) if self.blocks else subset), len(subset))
