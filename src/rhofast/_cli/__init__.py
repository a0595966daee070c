"""The `rhofast` command."""

import argparse
import json
import platform
from collections.abc import Sequence
from importlib.metadata import version

from rhofast._cli.bench import CASES, as_table, compare, read_saved, run
from rhofast._dispatch import AVAILABLE, INSTRUCTION_SET
from rhofast._threads import count_workers


def describe() -> dict[str, str]:
    return {
        "version": version("rhofast"),
        "instruction_set": INSTRUCTION_SET,
        "available_sets": ", ".join(AVAILABLE),
        "cores": str(count_workers(-1)),
        "python": platform.python_version(),
        "numpy": version("numpy"),
        "scipy": version("scipy"),
    }


def count(text: str) -> int:
    value = float(text)  # so that 1e6 is a size
    if not value.is_integer() or value < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a positive whole number")
    return int(value)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rhofast", description="Inspect and time rhofast.")
    parser.add_argument("--version", action="version", version=version("rhofast"))
    commands = parser.add_subparsers(dest="command", required=True)
    info = commands.add_parser("info", help="show the version and the instruction set in use")
    bench = commands.add_parser("bench", help="time simulated problems, with their answers")
    bench.add_argument("cases", nargs="*", metavar="case", help=f"any of {', '.join(CASES)}")
    bench.add_argument(
        "--n", type=count, nargs="+", help="observations, or cells of a square array"
    )
    bench.add_argument("--m", type=count, nargs="+", help="candidates, or kernels")
    bench.add_argument("--p", type=count, nargs="+", help="columns")
    bench.add_argument("--workers", type=int, default=1, help="threads, or -1 for every core")
    bench.add_argument("--repeat", type=count, default=5, help="timed calls; the least is shown")
    bench.add_argument("--compare", metavar="FILE", help="show speed-ups over a saved --json run")
    for command in (info, bench):
        command.add_argument("--json", action="store_true", help="print JSON instead of a table")
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    machine = describe()
    if options.command == "info":
        lines = [f"{key.replace('_', ' ') + ':':17}{value}" for key, value in machine.items()]
        print(json.dumps(machine, indent=2) if options.json else "\n".join(lines))
        return
    sizes = {name: getattr(options, name) for name in "nmp" if getattr(options, name)}
    try:
        saved = read_saved(options.compare) if options.compare else {}
        results = run(options.cases or list(CASES), sizes, options.workers, options.repeat)
        if options.compare:
            compare(results, saved)
    except (ValueError, MemoryError) as error:
        parser.exit(2, f"rhofast bench: {error}\n")
    if options.json:
        print(json.dumps({**machine, "results": results}, indent=2))
    else:
        print(f"rhofast {machine['version']}, {INSTRUCTION_SET}\n{as_table(results)}")
