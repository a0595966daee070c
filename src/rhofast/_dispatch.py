"""Import the fastest build of the compiled core that this processor can run."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from rhofast._cpu import instruction_sets

AVAILABLE = instruction_sets()
INSTRUCTION_SET = os.environ.get("RHOFAST_ISA") or AVAILABLE[-1]
if INSTRUCTION_SET not in AVAILABLE:
    raise ImportError(
        f"RHOFAST_ISA={INSTRUCTION_SET!r} cannot run here; "
        f"unset it or choose from {', '.join(AVAILABLE)}."
    )

if TYPE_CHECKING:
    from rhofast import _core as core
else:
    core = import_module(f"rhofast._core_{INSTRUCTION_SET}")

__all__ = ["AVAILABLE", "INSTRUCTION_SET", "core", "make"]


def make(name: str, *arguments: int) -> object:
    """Pickles name this, not a build, which the process that opens them may be unable to run."""
    return getattr(core, name)(*arguments)
