"""Time the cases of `rhofast bench`."""

import itertools
import json
import timeit
from pathlib import Path
from typing import Any

import numpy as np

from rhofast._cli.cases import CASES as CALLS
from rhofast._cli.loops import LOOPS, limits
from rhofast._data.validation import require_choice
from rhofast._results.text import aligned_table
from rhofast._threads import count_workers

CASES = CALLS | LOOPS


def run(
    names: list[str], sizes: dict[str, list[int]], workers: int, repeat: int
) -> list[dict[str, Any]]:
    """Time each case at every combination of the sizes that it has."""
    most = count_workers(workers)
    for name in names:
        require_choice(name, "a case", CASES)
    for option in sizes:
        if not any(option in CASES[name].sizes for name in names):
            raise ValueError(f"--{option} is not a size of {', '.join(names)}; leave it out.")
    results, peaks = [], limits() if any(CASES[name].work for name in names) else {}
    for name in names:
        build, defaults, work, threaded = CASES[name]
        workers = most if threaded else 1
        for values in itertools.product(*(sizes.get(key, [one]) for key, one in defaults.items())):
            size = dict(zip(defaults, values, strict=True))
            call, answer = build(np.random.default_rng(0), workers, **size)
            first = call()
            seconds = min(timeit.repeat(call, number=1, repeat=repeat))
            results.append(
                {"case": name, **size, "workers": workers, "seconds": seconds}
                | {"answer": answer(first)}
            )
            if work is not None:
                operations, n_bytes = work(**size)
                computing = operations / peaks["operations_per_second"] / workers
                results[-1]["of_limit"] = (
                    max(computing, n_bytes / peaks["bytes_per_second"]) / seconds
                )
    return results


def _key(result: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(result.get(name) for name in ("case", "n", "m", "p", "workers"))


def read_saved(path: str) -> dict[tuple[Any, ...], float]:
    """Return the times in the output of an earlier `--json` run."""
    try:
        return {
            _key(one): float(one["seconds"])
            for one in json.loads(Path(path).read_bytes())["results"]
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f"--compare cannot read {path} ({error}); pass a file from --json."
        ) from None


def compare(results: list[dict[str, Any]], saved: dict[tuple[Any, ...], float]) -> None:
    if not any(_key(result) in saved for result in results):
        raise ValueError("--compare has none of these cases; run the sizes and workers it saved.")
    for result in results:
        if _key(result) in saved:
            result["speed_up"] = saved[_key(result)] / result["seconds"]


def as_table(results: list[dict[str, Any]]) -> str:
    rows = [["case", "size", "workers", "ms", "of limit", "speed-up", "answer"]]
    for result in results:
        size = " ".join(f"{key}={result[key]}" for key in CASES[result["case"]].sizes)
        answer = ", ".join(
            f"{key} {value:.4g}" if isinstance(value, float) else f"{key} {value}"
            for key, value in result["answer"].items()
        )
        milliseconds = f"{result['seconds'] * 1e3:.3f}"
        share = f"{result['of_limit']:.0%}" if "of_limit" in result else ""
        gain = f"{result['speed_up']:.2f}x" if "speed_up" in result else ""
        rows.append(
            [result["case"], size, str(result["workers"]), milliseconds, share, gain, answer]
        )
    used = [j for j in range(len(rows[0])) if any(row[j] for row in rows[1:])]
    return aligned_table([[row[j] for j in used] for row in rows], left=(0, 1, len(used) - 1))
