"""Time and memory, measured in the same way by every benchmark."""

import timeit
import tracemalloc

import numpy as np


def race(jobs, budget=1.5, turns=3):
    """Return each job's least time and its answer. They take turns, to meet the same load."""
    answers = {name: job() for name, job in jobs.items()}
    times = dict.fromkeys(jobs, np.inf)
    start = timeit.default_timer()
    for turn in range(100):
        for name, job in jobs.items():
            repeats = 3 if times[name] < 0.01 else 1
            times[name] = min(times[name], *timeit.repeat(job, number=1, repeat=repeats))
        if turn + 1 >= turns and timeit.default_timer() - start > budget:
            break
    return times, answers


def timed(job, repeats=2):
    """Return the least time of a job that is too slow to warm up, and its answer."""
    spent = []
    for _ in range(repeats):
        start = timeit.default_timer()
        answer = job()
        spent.append(timeit.default_timer() - start)
    return min(spent), answer


def peak_bytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
