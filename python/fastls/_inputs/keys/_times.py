"""Dates, instants and durations of any library as NumPy's, in UTC; and spans of time in seconds."""

import datetime
import re
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastls._inputs.keys._keys import as_series

TIME_TYPES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)

# Text that pandas reads otherwise than people mean it: "6m" as minutes, "6MS" as milliseconds, "1,5h" as 15
# hours, and "30" as nanoseconds.
_MISREAD = re.compile(r"(?<![A-Za-z])([mM]|MS)(?![A-Za-z])|,|^[^A-Za-z:]*$")


class Times(NamedTuple):
    """`values` are NumPy's dates or durations, or numbers. `zoned` says that they were converted to UTC."""

    values: NDArray[Any]
    zoned: bool

    @property
    def unit(self) -> Fraction | None:
        """The seconds in a tick, or None for numbers."""
        return _seconds_in(self.values.dtype) if self.values.dtype.kind in "mM" else None

    @property
    def ticks(self) -> NDArray[np.int64]:
        """Whole numbers of `unit`. Plain numbers give their ranks."""
        if self.unit is None:
            return np.unique(self.values, return_inverse=True)[1].astype(np.int64)
        return self.values.view(np.int64)

    def as_floats(self) -> NDArray[np.float64]:
        """In seconds, with the same bits from any unit. Plain numbers stay as they are."""
        if (unit := self.unit) is None:
            return self.values.astype(np.float64)
        whole, rest = np.divmod(self.ticks, unit.denominator)
        return np.asarray((whole + rest / unit.denominator) * unit.numerator, np.float64)


def numpy_time(value: Any) -> Any:
    """One of TIME_TYPES as a NumPy scalar. An instant in a zone becomes that of UTC."""
    if hasattr(value, "to_numpy"):  # pandas' times, which may have nanoseconds.
        return value.to_numpy()
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    is_date = isinstance(value, (datetime.date, np.datetime64))
    return np.datetime64(value) if is_date else np.timedelta64(value)


def as_span(value: Any, argument: str) -> Fraction | None:
    """A positive span in seconds. None for a value of any other kind, such as a number."""
    span = value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value
    if not (isinstance(span, (str, datetime.timedelta, np.timedelta64)) or hasattr(span, "freqstr")):
        return None
    try:
        if not isinstance(span, TIME_TYPES):
            import pandas as pd

            text = str(getattr(span, "freqstr", span))
            if _MISREAD.search(text):
                raise ValueError(text)
            span = pd.Timedelta(text if text[0] in "P+-. 0123456789" else f"1{text}")
        span = numpy_time(span)
        seconds = int(span.astype(np.int64)) * _seconds_in(span.dtype)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(
            f"{argument} must be a span of fixed length, such as '365D', '12h' or '90min', not {value!r:.60}"
            ". Months and years have none, and 'm' could mean months or minutes"
        ) from None
    if seconds <= 0:
        raise ValueError(f"{argument} must be a positive span, not {value!r:.60}")
    return seconds


def _seconds_in(dtype: np.dtype[Any]) -> Fraction:
    unit, count = np.datetime_data(dtype)
    if unit in ("Y", "M", "generic"):
        raise ValueError(f"times must have a unit of fixed length, not {dtype}")
    tick, second = np.timedelta64(1, unit), np.timedelta64(1, "s")  # type: ignore[call-overload]
    return count * (Fraction(int(tick // second)) or Fraction(1, int(second // tick)))


def as_times(times: Any, n_rows: int, argument: str = "times", *, one_zone: bool = False) -> Times:
    """Dates, instants in any time zone, durations, or numbers.

    A missing time is an error that names its row. So is a mix of times with and without a zone or, with
    `one_zone`, of different zones.
    """
    if np.ma.is_masked(times):
        raise _missing_time(argument, int(np.ma.getmaskarray(times).argmax()))
    if (series := as_series(times)) is not None:
        values, zoned = np.asarray(series.to_numpy()), bool(getattr(series.dtype, "time_zone", None))
    else:
        zoned = getattr(getattr(times, "dtype", None), "tz", None) is not None
        values = np.asarray(times, times.dtype.base if zoned else None)
    if values.shape != (n_rows,):
        raise ValueError(
            f"X has {n_rows} rows but {argument} has the shape {values.shape}: each row needs one time"
        )
    if values.dtype == object:
        values, zoned = _from_objects(values, argument, one_zone)
    if values.dtype.kind not in "mMiuf":
        raise TypeError(f"{argument} has type {values.dtype}: convert it to dates, times or durations")
    if (missing := values != values).any():
        raise _missing_time(argument, int(missing.argmax()))
    if values.dtype.kind == "M" and np.datetime_data(values.dtype)[0] in ("Y", "M"):
        values = values.astype("M8[D]")
    return Times(values.astype(values.dtype.newbyteorder("="), order="C", copy=False), zoned)


def _from_objects(values: NDArray[Any], argument: str, one_zone: bool) -> tuple[NDArray[Any], bool]:
    converted: list[Any] = []
    first_zone = None
    for row, value in enumerate(values):
        if isinstance(value, str):
            raise TypeError(
                f"{argument} has the text {value!r:.40} at row {row}: convert it to dates or times"
            )
        if value is None or type(value).__name__ == "NAType" or value != value:
            raise _missing_time(argument, row)
        zone = getattr(value, "tzinfo", None)
        first_zone = first_zone if row else zone
        if (zone is None) != (first_zone is None) or (one_zone and str(zone) != str(first_zone)):
            raise ValueError(
                f"{argument} mixes time zones: row {row} has {zone or 'none'}, and row 0 has "
                f"{first_zone or 'none'}. Convert all to one zone, as pandas.to_datetime(..., utc=True) does"
            )
        time = value.to_timestamp() if hasattr(value, "to_timestamp") else value
        converted.append(numpy_time(time) if isinstance(time, TIME_TYPES) else time)
    return np.array(converted), first_zone is not None


def _missing_time(argument: str, row: int) -> ValueError:
    return ValueError(f"{argument} has a missing value at row {row}")
