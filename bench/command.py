"""The command line that the benchmarks share."""

import argparse
import warnings

from threadpoolctl import threadpool_limits


def run(description, jobs, **options):
    """Run the jobs that the command names, on one thread. Each takes the parsed options.

    A keyword adds an option, with the arguments of `add_argument`.
    """
    named = {job.__name__.replace("_", "-"): job for job in jobs}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("jobs", nargs="+", choices=named)
    parser.add_argument("--seed", type=int, default=1_000_000, help="calibration uses those from 0")
    for name, arguments in options.items():
        parser.add_argument(f"--{name}", **arguments)
    parsed = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for job in parsed.jobs:
            named[job](parsed)
