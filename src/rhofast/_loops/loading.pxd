# cython: cdivision=True, wraparound=False
"""Fill a table from the caller's arrays, in units that outliers cannot set."""

from libc.math cimport fabs, isnan, sin
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from rhofast._loops.sorting cimport ordered, unordered
from rhofast._loops.table cimport BLOCK, Source, Table, block_size
from rhofast._loops.vector cimport clip, dot, greater, lesser

cdef enum:
    PROBES = 101  # rows behind a column's centre and spread, which need only be rough


cdef inline Py_ssize_t spread_row(
    Py_ssize_t i, Py_ssize_t count, Py_ssize_t n_rows
) noexcept nogil:
    """Return the i-th of `count` increasing rows, one from each of as many equal stretches.

    Golden-ratio offsets within the stretches keep a periodic table from aliasing.
    """
    cdef Py_ssize_t low = i * n_rows // count, high = (i + 1) * n_rows // count
    cdef double turn = (i + 1) * 0.6180339887498949
    return low + <Py_ssize_t>((turn - <Py_ssize_t>turn) * (high - low))


cdef inline double low_median(const double* values, Py_ssize_t count) noexcept nogil:
    """Return the lower median of a few values. Counting ranks has no branch to mispredict."""
    cdef double low = -1.7976931348623157e308, high = 1.7976931348623157e308, value
    cdef Py_ssize_t i, j, below, equal, middle = (count - 1) // 2
    for i in range(count):
        value = values[i]
        if (value < low) | (value > high):
            continue
        below = equal = 0
        for j in range(count):
            below += values[j] < value
            equal += values[j] == value
        if below > middle:
            high = value
        elif below + equal <= middle:
            low = value
        else:
            return value
    return 0.0


cdef inline bint measure(
    double* probes, Py_ssize_t count, double low, double high, bint centred, double* centre,
    double* spread,
) noexcept nogil:
    """Find a column's median (or take 0) and the typical distance from it, from a few values.

    Return whether the column is sparse: mostly at its centre, as a dummy is. Its spread is then
    that of the other values or, if the probes have none, its whole range.
    """
    cdef Py_ssize_t i, n_others = 0
    centre[0] = low_median(probes, count) if centred else 0.0
    for i in range(count):
        probes[i] = lesser(fabs(probes[i] - centre[0]), 1e308)
    spread[0] = low_median(probes, count)
    cdef bint sparse = spread[0] == 0.0
    if sparse:
        for i in range(count):
            probes[n_others] = probes[i]
            n_others += probes[i] > 0.0
        spread[0] = low_median(probes, n_others) if n_others else (
            lesser(greater(high - centre[0], centre[0] - low), 1e308) or fabs(centre[0]) or 1.0
        )
    spread[0] = greater(spread[0], 1e-305)
    return sparse


cdef inline void read_column(
    const Source* source, Py_ssize_t j, Py_ssize_t start, Py_ssize_t count, double* out
) noexcept nogil:
    """Copy some rows of column j of the caller's X."""
    cdef Py_ssize_t i, step = source.row_step
    cdef const char* values = source.values + start * step + j * source.column_step
    if source.single:
        for i in range(count):
            out[i] = (<const float*>(values + i * step))[0]
    elif step == 8:
        memcpy(out, values, 8 * count)
    else:
        for i in range(count):
            out[i] = (<const double*>(values + i * step))[0]


cdef inline void widen_range(
    const double* values, Py_ssize_t count, double* low, double* high
) noexcept nogil:
    cdef int64_t least = ordered(low[0]), most = ordered(high[0])  # integers vectorise here
    cdef Py_ssize_t i
    for i in range(count):
        least, most = min(least, ordered(values[i])), max(most, ordered(values[i]))
    low[0], high[0] = unordered(least), unordered(most)


cdef inline void add_to_keys(
    const double* values, Py_ssize_t count, Py_ssize_t j, Py_ssize_t n_columns, double low,
    double high, double mean, double* keys,
) noexcept nogil:
    """Add a column's place in its range to keys that stay under 1, whatever its units.

    Places count from the end that is nearer the mean, so a change of sign does not alter them.
    The factors have no rational relation, so only equal rows get equal keys.
    """
    cdef double factor = (0.6 + 0.39 * sin(1.0 + j)) / n_columns
    cdef double inverse = 1.0 / greater(0.5 * high - 0.5 * low, 1e-305)
    cdef double end = high if (0.5 * mean - 0.5 * low) * inverse > 0.500001 else low
    cdef Py_ssize_t i
    for i in range(count):
        keys[i] += factor * (fabs(0.5 * values[i] - 0.5 * end) * inverse)


cdef inline void standardise(
    const Source* source, Py_ssize_t j, Py_ssize_t start, Py_ssize_t count, double* values
) noexcept nogil:
    """Put some rows of column j of X, or of y after the last, in working units."""
    # The bounds keep every product that a pass forms finite.
    cdef double bound = 1e50 if j < source.width else 1e100
    cdef double centre = source.centres[j], inverse = 1.0 / source.spreads[j]
    cdef Py_ssize_t i
    for i in range(count):
        values[i] = clip((values[i] - centre) * inverse, bound)
    for i in range(count if source.root_weights else 0):
        values[i] *= source.root_weights[start + i]


cdef inline void load_block(
    const Source* source, Py_ssize_t start, Py_ssize_t count, double* out, Py_ssize_t stride
) noexcept nogil:
    """Write some rows of the stored design columns."""
    cdef Py_ssize_t j
    if source.skip:
        memcpy(out, source.root_weights + start, 8 * count)
        out += stride
    for j in range(source.width):
        read_column(source, j, start, count, out)
        standardise(source, j, start, count, out)
        out += stride


cdef inline void fetch(Table* table, Py_ssize_t start) noexcept nogil:
    """Bring in the block of a streamed table that starts at a multiple of BLOCK."""
    cdef const Source* source = table.source
    if source == NULL:
        return
    cdef Py_ssize_t count = block_size(start, table.n_rows), n_stored = source.skip + source.width
    load_block(source, start, count, table.data, table.stride)
    table.origin = start
    # Unequal factors make the checksum change when values move between rows or columns.
    cdef double[BLOCK] factors
    cdef double checksum = 0.0
    cdef Py_ssize_t i
    for i in range(count):
        factors[i] = 1.0 + <int>i * 0.00241
    for i in range(n_stored):
        checksum += (1.0 + i * 0.618) * dot(table.data + i * table.stride, factors, count)
    cdef double* known = source.checksums + start // BLOCK
    if isnan(known[0]):
        known[0] = checksum
    table.stale |= known[0] != checksum
