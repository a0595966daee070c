"""The constants of the local fits, in units of the noise."""

from typing import NamedTuple


class ShrinkagePass(NamedTuple):
    """One sweep of sliding windows."""

    windows: tuple[tuple[int, int], ...]  # each side, a power of 2, and the stride it moves by
    level: float  # what a squared coefficient is compared with


_LINES = tuple((2**k, max(2**k // 8, 1)) for k in range(2, 9))
_SQUARES = ((4, 1), (8, 2), (16, 4))
_CUBES = ((4, 2), (8, 4), (16, 8))

# By the number of dimensions. The first pass keeps the coefficients whose square is over the
# level. The second keeps c² / (c² + level) of each, with c from the first.
FIRST_PASS = {
    1: ShrinkagePass(_LINES, 3.0**2),
    2: ShrinkagePass(((4, 2), (8, 2), (16, 4)), 2.7**2),
    3: ShrinkagePass(_CUBES, 2.7**2),
}
SECOND_PASS = {
    1: ShrinkagePass(_LINES, 1.0),
    2: ShrinkagePass(_SQUARES, 0.7),
    3: ShrinkagePass(_CUBES, 0.7),
}
# Windows reach past the edges, into a mirror image, by this share of their side.
OVERHANG = 0.25

# Missing cells are filled by this many rounds of the first pass, and then of the second.
FILLING_ROUNDS = (3, 2)
# Local fits spend about this many degrees of freedom a cell on pure noise, so they cannot beat a
# global fit that spends fewer and leaves no signal behind.
LEAST_FREEDOM = {1: 0.003, 2: 0.015, 3: 0.02}
# Degrees of freedom are measured by adding noise of this deviation, to at most so many cells.
PROBE_SIZE = {1: 0.1, 2: 0.05, 3: 0.05}
PROBE_CELLS = {1: 2**15, 2: 96**2, 3: 24**3}
