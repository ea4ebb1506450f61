"""Times as whole numbers of their own unit, and spans of time in that unit."""

import datetime
import re
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls._inputs.keys._keys import as_series

_SECONDS = {
    name: Fraction(seconds)
    for names, seconds in {
        "W w week weeks": "604800",
        "D d day days": "86400",
        "h H hour hours": "3600",
        "m min minute minutes": "60",
        "s sec second seconds": "1",
        "ms": "1e-3",
        "us": "1e-6",
        "ns": "1e-9",
        "ps": "1e-12",
        "fs": "1e-15",
        "as": "1e-18",
    }.items()
    for name in names.split()
}
_TERM = r"(\d+(?:\.\d+)?)? *([A-Za-z]+) *"


class Times(NamedTuple):
    """`unit` is in seconds, or None if the times are plain numbers, which give only an order."""

    ticks: NDArray[np.int64]
    unit: Fraction | None


def as_span(value: Any, argument: str) -> Fraction | None:
    """A positive span in seconds. None for a value of any other kind, such as a number."""
    if isinstance(value, str):
        seconds = _parsed(value, argument)
    elif hasattr(value, "to_timedelta64"):
        return as_span(value.to_timedelta64(), argument)
    elif isinstance(value, datetime.timedelta):
        seconds = value // datetime.timedelta(microseconds=1) * _SECONDS["us"]
    elif isinstance(value, (np.timedelta64, np.ndarray)) and value.dtype.kind == "m" and value.ndim == 0:
        seconds = int(value.astype(np.int64)) * _unit_of(value.dtype, argument)
    elif hasattr(value, "freqstr"):
        seconds = _parsed(value.freqstr, argument)
    else:
        return None
    if seconds <= 0:
        raise ValueError(f"{argument} must be a positive span, not {value!r:.60}")
    return seconds


def _parsed(text: str, argument: str) -> Fraction:
    terms = re.findall(_TERM, text) if re.fullmatch(r"[\w. ]{1,60}", text) else []
    if not terms or re.sub(_TERM, "", text).strip() or any(unit not in _SECONDS for _, unit in terms):
        raise _no_span(argument, repr(text))
    return sum((Fraction(count or 1) * _SECONDS[unit] for count, unit in terms), Fraction())


def _unit_of(dtype: np.dtype[Any], argument: str) -> Fraction:
    unit, count = np.datetime_data(dtype)
    if unit not in _SECONDS:
        raise _no_span(argument, str(dtype))
    return int(count) * _SECONDS[unit]


def _no_span(argument: str, found: str) -> ValueError:
    return ValueError(
        f"{argument} must be a span of fixed length, such as '365D', '12h' or '90min' (months and years have "
        f"none), not {found:.60}"
    )


def as_times(times: Any, n_rows: int) -> Times:
    """Dates, instants in any time zone, durations, or numbers. A gap is an error that names its row."""
    values = _array_of(times)
    if values.shape != (n_rows,):
        raise ValueError(
            f"X has {n_rows} rows but times has the shape {values.shape}: each row needs one time"
        )
    if values.dtype == object:
        values = np.array([_numpy_time(value, row) for row, value in enumerate(values)])
    if values.dtype.kind not in "mMiuf":
        raise TypeError(f"times has type {values.dtype}: convert it to dates, times or durations")
    if (gaps := values != values).any():
        raise _missing_time(int(gaps.argmax()))
    if values.dtype.kind in "iuf":
        return Times(np.unique(values, return_inverse=True)[1].astype(np.int64), None)
    if values.dtype.kind == "M" and np.datetime_data(values.dtype)[0] in ("Y", "M"):
        values = values.astype("M8[D]")
    native = values.astype(values.dtype.newbyteorder("="), order="C", copy=False)
    return Times(native.view(np.int64), _unit_of(values.dtype, "the unit of times"))


def _array_of(times: Any) -> NDArray[Any]:
    """Times in a zone become those of UTC."""
    if np.ma.is_masked(times):
        raise _missing_time(int(np.ma.getmaskarray(times).argmax()))
    if (series := as_series(times)) is not None:
        return np.asarray(series.to_numpy())
    dtype = getattr(times, "dtype", None)
    return np.asarray(times, dtype.base if dtype is not None and getattr(dtype, "tz", None) else None)


def _numpy_time(value: Any, row: int) -> Any:
    if hasattr(value, "to_timestamp"):
        value = value.to_timestamp()
    if isinstance(value, (datetime.date, datetime.timedelta)) and hasattr(value, "to_numpy"):
        return value.to_numpy()
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(value, (datetime.date, np.datetime64)):
        return np.datetime64(value)
    if isinstance(value, (datetime.timedelta, np.timedelta64)):
        return np.timedelta64(value)
    if isinstance(value, str):
        raise TypeError(f"times has the text {value!r:.40} at row {row}: convert it to dates or times")
    if value is None or type(value).__name__ == "NAType" or value != value:
        raise _missing_time(row)
    return value


def _missing_time(row: int) -> ValueError:
    return ValueError(f"times has a missing value at row {row}")
