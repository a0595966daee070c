# Two loops that do nothing but meet the processor's limits, for `rhofast bench`.


def multiply_adds(Py_ssize_t n_rounds, double factor):
    """Return how many independent multiply-adds were done, and a value that depends on them all."""
    cdef double[12][WIDTH] chains
    cdef double result = 0.0
    cdef Py_ssize_t j, lane, _
    with nogil:
        for j in range(12):
            for lane in range(WIDTH):
                chains[j][lane] = j + factor * lane
        for _ in range(n_rounds):
            for lane in range(WIDTH):
                for j in range(12):
                    chains[j][lane] = chains[j][lane] * factor + factor
        for j in range(12):
            for lane in range(WIDTH):
                result += chains[j][lane]
    return 12 * <Py_ssize_t>WIDTH * n_rounds, result


def read_all(const double[::1] values):
    cdef double result
    with nogil:
        result = total(first_of(values), values.shape[0])
    return result
