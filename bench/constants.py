"""Halve and double each tuning constant, and print what that does to answers, loss and time.

A constant is tried on the cases of `panels.py` that reach a line which reads it. "Not reached"
says nothing about it. "Inert" says that no answer moved: its rule is a candidate for deletion,
unless it guards against inputs that the panels lack. Times are rough, from one run of each case.
"""

import multiprocessing
import re
import signal
import time
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import command
import numpy as np
import variants
from panels import PANELS, Case

import rhofast

FACTORS = (0.5, 2.0)
MOVED = 1e-3  # of the largest value in an answer


class Outcome(NamedTuple):
    answer: np.ndarray | None  # None if the fit failed
    seconds: float


def _outcomes(
    cases: list[Case], constant: variants.Constant | None, factor: float
) -> list[Outcome]:
    package, found = variants.reimport(constant, factor), []
    for case in cases:
        start = time.process_time()
        try:
            answer = np.asarray(case.answer(package), float)
        except Exception:  # a constant out of its range may break anything
            answer = None
        found.append(Outcome(answer, time.process_time() - start))
    return found


def _in_child(job: Callable[[], Any], seconds: float) -> Any:
    """Return a job's result from a forked process, or None if it dies or runs out of CPU time.

    Zero seconds means no limit.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work() -> None:
        receiver.close()  # or the child would wait for ever if its parent were stopped
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        sender.send(job())

    child = context.Process(target=work)
    child.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return None
    finally:
        child.join()


def _compared(cases: list[Case], before: list[Outcome], after: list[Outcome]) -> tuple[int, str]:
    """Return how many answers moved or failed, and the cells of the table."""
    logs, failed = [], 0
    for case, (old, _), (new, _) in zip(cases, before, after, strict=True):
        if new is None:
            failed += 1
        elif not np.allclose(new, old, 0, MOVED * np.abs(old[np.isfinite(old)]).max(), True):
            logs.append(np.log((case.loss(new) + 1e-300) / (case.loss(old) + 1e-300)))
    loss = np.expm1(np.nansum(np.clip(logs, -2, 2)) / len(cases))
    seconds = sum(one.seconds for one in after) / (sum(one.seconds for one in before) + 1e-9) - 1
    moved = f"{len(logs)}, {failed} fail" if failed else len(logs)
    return len(logs) + failed, f"{moved} | {loss:+.2%} | {seconds:+.0%}"


def sweep(options: Any) -> None:
    rng = np.random.default_rng(options.seed)
    cases = [case for name in options.panels for case in PANELS[name](rng, options.every)]
    cases = [cases[k] for k in rng.permutation(len(cases))]
    reads = [variants.read_by(partial(case.answer, rhofast)) for case in cases]

    @cache
    def unvaried(places: tuple[int, ...]) -> list[Outcome]:
        """Run some cases as a variant is run, so that both times include the same warming up."""
        return _in_child(partial(_outcomes, [cases[k] for k in places], None, 1.0), 0)

    usual = unvaried(tuple(range(len(cases))))
    counts: Counter[str] = Counter()
    print("| constant | cases | halved: moved | loss | time | doubled: moved | loss | time | |")
    for constant in variants.constants():
        if not re.search(options.only, str(constant)):
            continue
        readers = [k for k, read in enumerate(reads) if constant[:2] in read]
        # Slow cases go last, or a few of them would use up the time.
        readers.sort(key=lambda k: usual[k].seconds > options.seconds / 10)
        spent = np.cumsum([usual[k].seconds for k in readers])
        readers = readers[: max(spent.searchsorted(options.seconds), 1)]
        chosen, before = [cases[k] for k in readers], unvaried(tuple(readers)) if readers else []
        limit = 2 + 5 * sum(one.seconds for one in before)
        verdict, cells = "inert" if chosen else "not reached", []
        for factor in FACTORS if chosen else ():
            after = _in_child(partial(_outcomes, chosen, constant, factor), limit)
            moved, text = _compared(chosen, before, after) if after else (1, "stalls or dies | |")
            verdict = "moves" if moved else verdict
            cells.append(text)
        counts[verdict] += 1
        print(f"| {constant} | {len(chosen)} | {' | '.join([*cells, verdict])} |", flush=True)
    print(", ".join(f"{verdict}: {count}" for verdict, count in counts.items()))


if __name__ == "__main__":
    command.run(
        __doc__,
        (sweep,),
        only={"default": "", "help": "a regular expression for the constants' dotted names"},
        panels={"nargs": "+", "choices": PANELS, "default": list(PANELS)},
        every={"type": int, "default": 12, "help": "take one real task in so many"},
        seconds={"type": float, "default": 2.0, "help": "of fits, for each value of a constant"},
    )
