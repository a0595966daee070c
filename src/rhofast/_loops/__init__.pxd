"""The compiled loops: inline functions, one job to a file, that `_core.pyx` calls."""
