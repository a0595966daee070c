"""Run fixed blocks of work on threads, and hand back their results in a fixed order."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any
lazy from concurrent.futures import Future, ThreadPoolExecutor

from numpy.typing import NDArray

_LONG_SORT = 2**17  # values, which take about a millisecond


def count_workers(workers: int) -> int:
    """Check the `workers` argument, and turn -1 into the number of usable cores."""
    if not isinstance(workers, (int, Integral)) or (workers < 1 and workers != -1):
        raise ValueError(f"workers is {workers!r}; pass a positive integer, or -1 for every core.")
    if workers > 0:
        return int(workers)
    return os.process_cpu_count() or 1


def spans(length: int, step: int) -> list[slice]:
    """Cut range(length) into consecutive slices of at most `step` items."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def ordered_map[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], workers: int
) -> Iterator[Result]:
    """Yield function(task) for each task, in order, with few results in memory at a time."""
    if workers == 1 or len(tasks) < 2:
        yield from map(function, tasks)
        return
    # The caller is one of the workers. If it only waited, new threads would often share one core
    # for a short pass. A pool that outlived the call would hang in a forked child.
    with ThreadPoolExecutor(min(workers, len(tasks)) - 1) as pool:
        queued: deque[tuple[Task, Future[Result]]] = deque()
        for task in tasks:
            queued.append((task, pool.submit(function, task)))
            if len(queued) > 2 * workers:
                yield _pop_result(function, queued)
        while queued:
            yield _pop_result(function, queued)


def _pop_result[Task, Result](
    function: Callable[[Task], Result], queued: deque[tuple[Task, Future[Result]]]
) -> Result:
    """Remove the first task and return its result. Until that is ready, run unstarted tasks."""
    for place in range(len(queued)):
        if queued[0][1].done():
            break
        task, future = queued[place]
        if future.cancel():
            own: Future[Result] = Future()
            queued[place] = task, own
            try:
                own.set_result(function(task))
            except Exception as error:  # raised in its turn, as with one worker
                own.set_exception(error)
    return queued.popleft()[1].result()


@contextmanager
def in_background[Result](
    function: Callable[[], Result], workers: int
) -> Iterator[Callable[[], Result]]:
    """Start a function on a second thread, and give a call that waits for its result.

    With one worker the function runs only once its result is asked for.
    """
    if workers == 1:
        yield cache(function)
        return
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(function).result


def sort_on_threads(values: NDArray[Any], workers: int) -> None:
    """Sort a vector in place. A long one is split at its median, and the halves sorted at once."""
    if workers == 1 or len(values) < _LONG_SORT:
        values.sort()
        return
    middle = len(values) // 2
    values.partition(middle)
    halves = values[:middle], values[middle:]
    list(ordered_map(lambda half: sort_on_threads(half, workers // 2), halves, 2))
