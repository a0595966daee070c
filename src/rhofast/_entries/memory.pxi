# Arrays for the loops to work in, and pointers into them.


cdef inline double* first_of(const double[::1] values) noexcept nogil:
    """Return where a vector starts, which may be empty."""
    return <double*>&values[0] if values.shape[0] else NULL


cdef inline Py_ssize_t padded_length(Py_ssize_t n_rows) noexcept nogil:
    """An odd number of cache lines keeps the columns in different cache sets."""
    return ((n_rows + 7) // 8 | 1) * 8


cdef object FLOAT = np.dtype(float), NDARRAY = np.ndarray, EMPTY = np.empty


cdef object new_vector(Py_ssize_t length, double** start):
    """Return an empty vector, and write where it starts. A typed memoryview would cost several
    times as much as the vector, which matters to a fit of a few rows."""
    cdef Py_buffer view
    result = EMPTY(length)
    PyObject_GetBuffer(result, &view, PyBUF_WRITABLE)
    start[0] = <double*>view.buf
    PyBuffer_Release(&view)
    return result


cdef object padded_columns(Py_ssize_t n_columns, Py_ssize_t n_rows, double** start):
    """Return aligned columns that are followed by zeros, and write where they start."""
    cdef Py_ssize_t stride = padded_length(n_rows), j
    cdef double* first
    memory = new_vector(n_columns * stride + 8, &first)
    start[0] = aligned(first)
    for j in range(n_columns):
        fill(start[0] + j * stride + n_rows, 0.0, stride - n_rows)
    return NDARRAY((n_columns, n_rows), FLOAT, memory, 8 * (start[0] - first), (8 * stride, 8))
