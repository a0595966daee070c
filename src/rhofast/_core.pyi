from collections.abc import Sequence
from typing import final

from rhofast._validation import Floats, Indices, Singles
from rhofast.families._laws import Kernel

POWER: int
STUDENT: int
LOG_GAMMA: int
MIXTURE: int
PLAIN: int
DUEL: int

def pair_sums(
    log_density: Floats,
    weights: Floats | None,
    tanh: bool,
    first: int,
    start: int,
    stop: int,
    out: Floats,
) -> None: ...
def duel_sums(
    log_density: Floats,
    weights: Floats | None,
    tanh: bool,
    own: Indices,
    rivals: Indices,
    floors: Floats,
    out: Floats,
) -> None: ...
def affinity_row(roots: Floats, j: int, out: Floats) -> None: ...
def spectral_sums(
    stored: Singles, rows: Indices, offset: float, weights: Singles, square: bool, out: Floats
) -> None: ...
def spectral_product(stored: Singles, base: Singles, out: Singles) -> None: ...
def norm(values: Singles, mask: Singles, n_kept: float, p: float) -> float: ...
def projection_sums(values: Floats, forms: Floats, out: Floats) -> None: ...

@final
class Splines:
    def __init__(self, widths: Sequence[int], sizes: Sequence[int], forms: Floats) -> None: ...
    def project(self, arrays: Floats, with_gram: bool) -> tuple[Floats, Floats]: ...
    def evaluate(self, coefficients: Floats, derived: int, out: Floats) -> None: ...

@final
class Rows:
    data: Floats
    n_rows: int
    n_params: int
    n_implicit: int
    workers: int
    def __init__(self, n_stored: int, n_rows: int, n_implicit: int) -> None: ...
    def load(self, X: Floats, y: Floats, centred: bool, units: Floats) -> None: ...
    def sample(self, count: int) -> Rows: ...
    def gram(self, tolerance: float) -> tuple[Floats, Floats]: ...
    def remoteness(self) -> Floats: ...
    def elemental_fits(self, pool: Indices, seed: int, fits: Floats) -> None: ...
    def refine(
        self,
        fits: Floats,
        trust: Floats,
        floor: float,
        absolute: bool,
        n_steps: int,
        tolerance: float,
    ) -> None: ...
    def bisquare_steps(
        self, coefficients: Floats, reach: float, n_steps: int, sample: Rows
    ) -> None: ...
    def residuals(
        self, coefficients: Floats, precision: float, start: int, out: Floats
    ) -> None: ...
    def explained(self, values: Floats) -> float: ...
    def count_below(self, edges: tuple[float, ...]) -> list[int]: ...
    def set_window(
        self, inner: float, middle: float, outer: float, core: float, tails: Sequence[float]
    ) -> None: ...
    def terms(self, law: Kernel, link: int, theta: Floats, start: int, out: Floats) -> None: ...
    def shape_moments(
        self, law: Kernel, theta: Floats
    ) -> tuple[float, float, float, float, float]: ...
    def climb(
        self,
        law: Kernel,
        link: int,
        theta: Floats,
        limits: tuple[float, float, float, float],
        tolerance: float,
        bar: float = ...,
        reference: Floats | None = ...,
        information: Floats | None = ...,
    ) -> tuple[float, float]: ...
