"""Filter other libraries' warnings, from any number of threads."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Literal

_lock = RLock()


def _renew_lock() -> None:
    global _lock
    _lock = RLock()


if hasattr(os, "register_at_fork"):  # a child must not wait for a thread that it does not have
    os.register_at_fork(after_in_child=_renew_lock)


@contextmanager
def filtered(
    action: Literal["ignore", "error"], category: type[Warning] = Warning, module: str = ""
) -> Iterator[None]:
    """Add a filter for a while.

    Filters belong to the process, and two threads that restore them out of order would leave one
    in place for good. So threads take turns; the work inside holds the GIL anyway.
    """
    with _lock, warnings.catch_warnings():
        warnings.filterwarnings(action, category=category, module=module)
        yield
