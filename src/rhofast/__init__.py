"""Fast estimation that needs no tuning."""

from rhofast import families
from rhofast._dispatch import INSTRUCTION_SET as instruction_set
from rhofast._nets import Selection, affinity, pairwise, select
from rhofast._regression.regress import regress
from rhofast._regression.result import Regression

__all__ = [
    "Regression",
    "Selection",
    "affinity",
    "families",
    "instruction_set",
    "pairwise",
    "regress",
    "select",
]


def __getattr__(name: str) -> str:
    if name != "__version__":
        raise AttributeError(f"module 'rhofast' has no attribute {name!r}")
    from importlib.metadata import version  # slow to import

    return version("rhofast")
