"""The command line that the benchmarks share."""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from threadpoolctl import threadpool_limits


def _quiet_and_single_threaded() -> None:
    warnings.simplefilter("ignore")
    threadpool_limits(1)


def spread(
    job: Callable[[Any], Any], tasks: Iterable[Any], workers: int | None = None
) -> Iterator[Any]:
    """Yield the job's result on each task, in order, from processes that each use one thread."""
    with ProcessPoolExecutor(workers, initializer=_quiet_and_single_threaded) as pool:
        yield from pool.map(job, tasks)


def run(description: str, jobs: Sequence[Callable[[Any], None]], **options: dict[str, Any]) -> None:
    """Run the jobs that the command names, or all, on one thread. Each takes the parsed options.

    A keyword adds an option, with the arguments of `add_argument`.
    """
    named = {job.__name__.replace("_", "-"): job for job in jobs}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("jobs", nargs="*", choices=named, help="by default, all")
    parser.add_argument("--seed", type=int, default=1_000_000, help="calibration uses those from 0")
    for name, arguments in options.items():
        parser.add_argument(f"--{name.replace('_', '-')}", **arguments)
    parsed = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)  # so that a long job shows its rows in a pipe
    _quiet_and_single_threaded()
    for job in parsed.jobs or named:
        named[job](parsed)
