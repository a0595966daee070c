from collections.abc import Iterable, Sequence
from typing import Any, final

from rhofast._data.validation import Floats, Indices, Singles
from rhofast.families._laws import Kernel

POWER: int
STUDENT: int
LOG_GAMMA: int
LOG_LINEAR: int
LOGISTIC: int
MIXTURE: int
FAR_ROW: float
MOST_COMPONENTS: int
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
    def __new__(cls, widths: Sequence[int], sizes: Sequence[int], forms: Floats) -> Splines: ...
    def project(self, arrays: Floats, with_gram: bool) -> tuple[Floats, Floats]: ...
    def evaluate(self, coefficients: Floats, derived: int, out: Floats) -> None: ...

def spread_rows(count: int, n_rows: int) -> Indices: ...

@final
class Rows:
    data: Floats
    response: Floats
    streamed: bool
    n_rows: int
    n_params: int
    n_implicit: int
    workers: int
    outcomes: Floats | None
    def __new__(cls, n_stored: int, n_rows: int, n_implicit: int, streamed: bool = ...) -> Rows: ...
    def load(
        self, X: Floats, y: Floats, centred: bool, root_weights: Floats | None = ...
    ) -> Floats: ...
    def columns(self, span: slice | Indices) -> Floats: ...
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

def sort(x: Floats) -> Floats: ...
def merge_ties(x: Floats, weights: Floats | None, out: Floats) -> None: ...
def compress(x: Floats, weights: Floats, foci: Iterable[int], most: int) -> Floats: ...
def find_cliffs(
    x: Floats,
    weights: Floats,
    middle: int,
    side: int,
    level: float,
    resolution: float,
    surprise: float,
) -> list[int]: ...
def top_up(
    log_density: Floats,
    weights: Floats,
    bins: Floats,
    log_heights: Floats,
    count: float,
    costs: tuple[float, float, float, float],
) -> tuple[Floats | None, float, float]: ...
def best_partition(cuts: Floats, below: Floats, penalty: float) -> list[int]: ...

class Family:
    name: str
    limit: str
    limit_above: bool
    shapes: dict[Any, tuple[float, float]]
    starts: tuple[tuple[float, ...], ...]
    integers: tuple[str, ...]
    discrete: bool
    closed: bool
    reach: float
    def guesses(self, centre: float, held: Sequence[float]) -> Sequence[tuple[float, ...]]: ...
    def support(self, shapes: Sequence[float]) -> tuple[float, float] | None: ...
    def log_density(self, z: Floats, shapes: Sequence[float]) -> Floats: ...

class Foreign(Family): ...

class NormalMixture(Family):
    def __init__(self, count: int) -> None: ...
    @property
    def count(self) -> int: ...
    def improve(
        self,
        shape: Floats,
        z: Floats,
        weights: Floats,
        background: Floats,
        floor: float,
        tolerance: float,
    ) -> float: ...

class Surface:
    @property
    def size(self) -> int: ...
    def values(self, points: Floats) -> Floats: ...
    def scan(self, point: Floats, finest: float, tolerance: float) -> float: ...
    def climb(self, point: Floats, basis: Floats, tolerance: float, n_steps: int) -> float: ...

class Objective(Surface):
    background: Floats | None
    reference: Floats | None
    sampling: bool
    def __init__(
        self,
        family: Family,
        nodes: Any,
        caps: Floats,
        held: Sequence[float],
        ends: Sequence[tuple[float, float, float, bool]],
        stiffness: float,
    ) -> None: ...
    def parameters(self, point: Floats) -> tuple[float, ...]: ...
    def coordinates(
        self, parameters: Sequence[float], least: float = ..., most: float = ...
    ) -> list[float]: ...
    def log_density(self, parameters: Sequence[float]) -> Floats: ...

def waves(phases: Singles, out: Singles) -> None: ...
def binned_gains(indices: Floats, values: Floats, weights: Floats, n_bins: int) -> Floats: ...

@final
class Terms:
    def __new__(
        cls, widths: Sequence[int], sizes: Sequence[int], warps: Floats, indices: Floats
    ) -> Terms: ...
    def normal_equations(self, weights: Floats, y: Floats) -> tuple[Floats, Floats]: ...
    def project(self, table: Floats) -> Floats: ...
    def evaluate(self, coefficients: Floats, derived: int = ...) -> Floats: ...
    def expand(self, table: Floats) -> Floats: ...

def multiply_adds(n_rounds: int, factor: float) -> tuple[int, float]: ...
def read_all(values: Floats) -> float: ...
