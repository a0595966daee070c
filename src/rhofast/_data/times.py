"""Times as days: since 1970-01-01 (in UTC, if they have a zone), or since midnight."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DAY = np.timedelta64(1, "D")


def in_days(times: NDArray[Any], label: str) -> NDArray[np.float64]:
    """Convert datetime64 or timedelta64, to the same bits whatever the resolution."""
    if times.dtype.kind == "m" and np.datetime_data(times.dtype)[0] in ("Y", "M", "generic"):
        raise ValueError(f"{label} holds {times.dtype}, of no fixed length; convert it to numbers.")
    whole = times.astype(f"{times.dtype.kind}8[D]")
    return whole.view(np.int64) + (times - whole) / _DAY


def is_time(kind: type) -> bool:
    times = (date, time, timedelta, np.datetime64, np.timedelta64)
    return issubclass(kind, times) or kind.__name__ == "Period"


def as_numpy(value: Any) -> tuple[str, Any]:
    """Return what kind of time an object is, and its datetime64 or timedelta64."""
    value = getattr(value, "start_time", value)  # of a period
    if isinstance(value, time):
        clock = datetime.combine(date.min, value, None) - datetime.min
        return "times of day", np.timedelta64(clock)
    if isinstance(value, (timedelta, np.timedelta64)):
        return "durations", np.timedelta64(getattr(value, "asm8", value))
    kind = "dates"
    if getattr(value, "tzinfo", None) is not None:
        kind, value = "zoned dates", value.astimezone(UTC).replace(tzinfo=None)
    return kind, np.datetime64(getattr(value, "asm8", value))  # pandas keeps nanoseconds there
