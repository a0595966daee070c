# cython: cdivision=True, wraparound=False
"""Find the gap that parts some very large sizes from the rest, in a histogram of their logs.

Sort the logs, largest first. Under any Pareto tail, k times the gap below the k-th is exponential,
with a scale that the next values estimate. So a wide gap is evidence of rows of another kind,
however heavy the tail. A histogram finds it in one pass, whatever the order of the rows.
"""

from libc.math cimport fabs, log, sqrt
from libc.stdint cimport int64_t, uint64_t

from rhofast._loops.table cimport BLOCK
from rhofast._loops.vector cimport from_bits, greater, lesser, to_bits

cdef enum:
    SHIFT = 47  # a double's bits above this number its bin: 32 bins to an octave
    FIRST = (1023 - 8) * 32  # sizes are typically 1, and the bins go from 2^-8 to 2^32
    N_BINS = 40 * 32
    ZEROS = N_BINS  # one more bin, for sizes that do not count

cdef struct Rule:
    double least  # the least gap in the logs
    double crowding  # added to that when many rows lie beyond the gap: half as much at a fifth
    double evidence  # the least gap, over that which the tail below makes likely
    double lightest  # the least scale that a tail is taken to have
    double stragglers  # how many rows may lie in the gap, for each row beyond it


cdef inline double stretch() noexcept nogil:
    """Sizes are multiplied by this, which keeps round numbers off the edges of the bins."""
    return 1.0137248316


cdef inline double lower_edge(Py_ssize_t slot) noexcept nogil:
    return from_bits(<uint64_t>(FIRST + slot) << SHIFT) / stretch()


cdef inline void tally(
    const double* values, Py_ssize_t count, double side, double floor, int64_t* counts
) noexcept nogil:
    """Count at most BLOCK sizes: of the values on one side of 0 or, for side 0, of all.

    Zeros count only on both sides, with a floor.
    """
    cdef int64_t[BLOCK] slots
    cdef double size, least = greater(floor * stretch(), 1.0 / 256)
    cdef double bar = -1.0 if floor > 0.0 and side == 0.0 else 0.0
    cdef Py_ssize_t i
    for i in range(count):
        size = stretch() * (fabs(values[i]) if side == 0.0 else side * values[i])
        slots[i] = <int64_t>(to_bits(lesser(greater(size, least), 4.29e9)) >> SHIFT) - FIRST
        slots[i] = slots[i] if size > bar else <int64_t>ZEROS
    for i in range(count):
        counts[slots[i]] += 1


cdef inline Py_ssize_t slot_of(
    const int64_t* counts, Py_ssize_t slot, int64_t* above, int64_t rank
) noexcept nogil:
    """Walk down to the bin of the size that has `rank` larger ones. `above` follows along."""
    while above[0] + counts[slot] <= rank:
        above[0] += counts[slot]
        slot -= 1
    return slot


cdef inline double tail_scale(
    const int64_t* counts, Py_ssize_t slot, int64_t above, int64_t rank, int64_t width
) noexcept nogil:
    """Return the mean log of the sizes from `rank` to `rank + width`, over the last of them."""
    cdef double total = 0.0, level = 0.0
    cdef int64_t taken, left = width + 1
    while left > 0:
        taken = min(left, above + counts[slot] - max(rank, above))
        if taken > 0:
            level = log(lower_edge(slot))
            total += taken * level
            left -= taken
        above += counts[slot]
        slot -= 1
    return total / (width + 1) - level


cdef inline bint any_counts(const int64_t* counts) noexcept nogil:
    cdef int64_t found = 0
    cdef Py_ssize_t i
    for i in range(8):
        found |= counts[i]
    return found != 0


cdef inline Py_ssize_t next_gap(
    const int64_t* counts, Py_ssize_t top, int64_t removed, Py_ssize_t n_rows, const Rule* rule
) noexcept nogil:
    """Return the bin just above a gap, among those under `top`, or 0 if there is none.

    At most half of the rows can be beyond it, and a tenth of the nonzero sizes must be left.
    A gap that has stragglers in it is cut at its longest empty stretch.
    """
    cdef int64_t n_sizes = n_rows - counts[ZEROS], beyond = removed, above = removed
    cdef int64_t fewer, rank, width
    cdef Py_ssize_t slot, below, result = 0, longest = 0, last, other
    cdef double gap, scale, crowd
    while top > 8 and not any_counts(counts + top - 8):  # most of the upper bins are empty
        top -= 8
    below = top - 1
    cdef double evidence = rule.evidence * (0.6 if removed else 1.0)  # less for a second gap
    for slot in range(top - 1, 0, -1):
        if not counts[slot]:
            continue
        beyond += counts[slot]
        if 2 * beyond > n_rows or 10 * beyond > 9 * n_sizes:
            break
        fewer = min(beyond - removed, n_sizes - beyond)
        rank = beyond + <int64_t>(rule.stragglers * fewer + 0.5)
        below = slot_of(counts, below, &above, rank)
        if (slot - below) * 0.031 < rule.least:  # no bin is wider than that
            continue
        gap = log(lower_edge(slot) / lower_edge(below))
        # The share beyond the gap, not counting one row, is taken of the geometric mean of the
        # numbers of rows and of nonzero sizes.
        crowd = (5.0 * (beyond - 1) / sqrt(<double>n_rows * n_sizes)) ** 3
        if gap < rule.least + rule.crowding * crowd / (1.0 + crowd):
            continue
        width = min(max(n_sizes // 10, 5), n_sizes - 1 - rank)
        scale = greater(tail_scale(counts, below, above, rank, width), rule.lightest)
        # Among few rows, the five next values reach into the bulk, where logs lie further apart.
        scale = rule.lightest + (scale - rule.lightest) * sqrt(lesser(n_rows / 50.0, 1.0))
        # Each straggler adds one more exponential spacing to the gap, and less to its upper
        # quantile.
        if gap * fewer < evidence * (1.0 + (rank - beyond) / 3.0) * scale:
            continue
        last = slot
        for other in range(slot - 1, below - 1, -1):
            if counts[other]:
                if last - other >= longest:
                    result, longest = last, last - other
                last = other
    return result
