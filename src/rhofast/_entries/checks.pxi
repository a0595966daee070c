# Checks of arguments. The loops trust their shapes, so every entry point makes these first.


cdef inline int require(bint condition, str rule) except -1:
    """Raise unless the condition holds. The rule is a literal, so success builds no string."""
    if not condition:
        raise ValueError(f"in the compiled core, {rule}")
    return 0


cdef int require_length(str name, Py_ssize_t length, Py_ssize_t expected) except -1:
    if length != expected:
        raise ValueError(f"the compiled core needs {expected} {name}, and was given {length}")
    return 0


cdef const double* optional(str name, const double[::1] values, Py_ssize_t length) except? NULL:
    """Return where a vector of the given length starts, or NULL for None."""
    if values is None:
        return NULL
    require_length(name, values.shape[0], length)
    return first_of(values)
