"""Time the cases of `rhofast bench`."""

import itertools
import timeit
from typing import Any

import numpy as np

from rhofast._cli.cases import CASES
from rhofast._text import aligned_table
from rhofast._threads import count_workers
from rhofast._validation import require_choice


def run(
    names: list[str], sizes: dict[str, list[int]], workers: int, repeat: int
) -> list[dict[str, Any]]:
    """Time each case at every combination of the sizes that it has."""
    workers = count_workers(workers)
    for name in names:
        require_choice(name, "a case", CASES)
    for option in sizes:
        if not any(option in CASES[name].sizes for name in names):
            raise ValueError(f"--{option} is not a size of {', '.join(names)}; leave it out.")
    results = []
    for name in names:
        build, defaults = CASES[name]
        for values in itertools.product(*(sizes.get(key, [one]) for key, one in defaults.items())):
            size = dict(zip(defaults, values, strict=True))
            call, answer = build(np.random.default_rng(0), workers, **size)
            first = call()
            seconds = min(timeit.repeat(call, number=1, repeat=repeat))
            results.append(
                {"case": name, **size, "workers": workers, "seconds": seconds}
                | {"answer": answer(first)}
            )
    return results


def as_table(results: list[dict[str, Any]]) -> str:
    rows = [["case", "size", "workers", "ms", "answer"]]
    for result in results:
        size = " ".join(f"{key}={result[key]}" for key in CASES[result["case"]].sizes)
        answer = ", ".join(
            f"{key} {value:.4g}" if isinstance(value, float) else f"{key} {value}"
            for key, value in result["answer"].items()
        )
        milliseconds = f"{result['seconds'] * 1e3:.3f}"
        rows.append([result["case"], size, str(result["workers"]), milliseconds, answer])
    return aligned_table(rows, left=(0, 1, 4))
