"""Find each row's time: where `time=` says, or else in X's index or in a date column by which the rows are sorted."""

import datetime
import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tuner_core.basics.errors import unknown
from tuner_core.model.rows import n_rows

_ISO_DATE = re.compile(r"\d{4}([-/])\d\d\1\d\d($|[T ]\d)")
_STEPS_ALONG = 10  # a column is sorted if this many steps go one way for each that goes back, as in a panel
_FEWEST_STAMPS = 5
_PEEK = 100  # a column holds dates if the first value among this many rows is one


class Place(NamedTuple):
    """Where a frame keeps its times. `kind` is "column", "index level" or "index"."""

    kind: str
    key: Any = None

    def __str__(self) -> str:
        return "the index" if self.kind == "index" else f"the {self.kind} {self.key!r}"

    def read(self, X: Any) -> Any:
        """Return the values in this place, or None if X has no such place."""
        if self.kind == "column":
            return X[self.key] if self.key in column_names(X) else None
        with suppress(AttributeError, IndexError, KeyError):
            return X.index if self.kind == "index" and _levels(X) else X.index.get_level_values(self.key)
        return None


class Clock(NamedTuple):
    """The distinct times of a data set, and where they came from.

    Attributes
    ----------
    stamps : ndarray
        Rising numbers, durations or dates. Dates with a time zone are in UTC.
    place : Place or None
        None if the times were given as an array.
    is_named : bool
        Whether `time=` gave them. If not, they were found.
    """

    stamps: NDArray[Any]
    place: Place | None
    is_named: bool

    def __str__(self) -> str:
        return str(self.place or "the given array")


def read_times(X: Any, time: Any) -> tuple[Clock | None, Any]:
    """Return the clock of a data set and the position of each row's time in it, or None twice."""
    if isinstance(time, bool | np.bool_):
        return None, None
    if time is None:
        place = _dated_level(X) or _sorted_column(X)
        if place is None:
            return None, None
    else:
        place = _named_place(X, time)
    values = _checked(_values(X, place, time is not None) if place else time, str(place or "time="))
    stamps, codes = np.unique(values, return_inverse=True)
    return Clock(stamps, place, time is not None), codes


def read_test_times(X: Any, clock: Clock | None) -> NDArray[Any] | None:
    """Return the times of the user's own test rows, if they are where the other rows have theirs."""
    if clock is None or clock.place is None:
        return None
    values = clock.place.read(X)
    if values is not None and (clock.is_named or _holds_dates(values)):
        times = _checked(_values(X, clock.place, clock.is_named), f"{clock.place} of X in test=")
        if times.dtype.kind == clock.stamps.dtype.kind or {times.dtype.kind, clock.stamps.dtype.kind} <= set("iuf"):
            return times
    if clock.is_named:
        raise ValueError(f"X in test= needs {clock.place}, with the same kind of times as X has there.")
    return None


def _values(X: Any, place: Place, is_named: bool) -> Any:
    """Return the times in a place. In a column that was found to be sorted, a gap takes the time of the row before."""
    values = place.read(X)
    return values if is_named or place.kind != "column" else pd.Series(_parsed(values)).ffill().bfill()


def column_names(X: Any) -> list[Any]:
    """Return the column names of a pandas, polars or pyarrow table."""
    if isinstance(X, pd.Series):
        return []
    is_arrow = type(X).__module__.startswith("pyarrow")
    return list(getattr(X, "column_names" if is_arrow else "columns", ()))


def _levels(X: Any) -> list[Any]:
    return list(X.index.names) if isinstance(X, pd.DataFrame | pd.Series) else []


def _named_place(X: Any, time: Any) -> Place | None:
    """Return the place that `time` names, or None if it is an array of times."""
    columns, levels = column_names(X), _levels(X)
    if isinstance(time, Hashable) and (n_rows(time) is None or isinstance(time, tuple)):
        if time in columns:
            return Place("column", time)
        if time in levels or (isinstance(time, int) and 0 <= time < len(levels) > 1):
            return Place("index level", time)
    if n_rows(time) == n_rows(X):
        return None
    if n_rows(time) is not None:
        raise ValueError(f"X has {n_rows(X)} rows and time has {n_rows(time)}. Give time one value per row of X.")
    if names := [str(name) for name in columns + levels if name is not None]:
        raise ValueError(unknown("column or index level for time=:", str(time), names))
    raise ValueError(f"time={time!r} names a column, but X has no names: pass a frame, or in tune an array of times.")


def _dated_level(X: Any) -> Place | None:
    """Return the index if it holds dates, or else its first level with more than one date."""
    levels = _levels(X)
    if len(levels) == 1:
        return Place("index") if _holds_dates(X.index) else None
    for number, name in enumerate(levels):
        values = X.index.get_level_values(number)
        if _holds_dates(values) and values.nunique() > 1:
            return Place("index level", name if name is not None and levels.count(name) == 1 else number)
    return None


def _sorted_column(X: Any) -> Place | None:
    """Return the date column by which the rows are sorted. Of several, the best sorted with the most time stamps."""
    merits = {}
    for name, column in _date_columns(X):
        with suppress(TypeError, ValueError):  # text that only begins like a date
            times = _parsed(column).dropna()
            steps = np.diff(times.asi8)
            against, along = sorted([np.count_nonzero(steps < 0), np.count_nonzero(steps > 0)])
            # A few dates among many gaps are often in order by chance.
            if 2 * len(times) > len(column) and along >= _STEPS_ALONG * against and _is_spread(times):
                merits[name] = against == 0, times.nunique()
    return Place("column", max(merits, key=merits.__getitem__)) if merits else None


def _is_spread(times: Any) -> bool:
    """Tell whether there are enough time stamps to split by, unlike the dates of a few exports."""
    counts = times.value_counts()
    return bool(len(counts) >= _FEWEST_STAMPS and 2 * counts.max() <= len(times))


def _date_columns(X: Any) -> Iterator[tuple[Any, Any]]:
    names = column_names(X)
    if isinstance(X, pd.DataFrame):  # a wide frame of numbers should cost nothing
        names = [name for name, dtype in X.dtypes.items() if dtype.kind not in "biufc" and names.count(name) == 1]
    return ((name, X[name]) for name in names if _holds_dates(X[name]))


def _holds_dates(values: Any) -> bool:
    head = np.asarray(values.iloc[:_PEEK] if isinstance(values, pd.Series) else values[:_PEEK])
    if head.ndim != 1 or head.dtype.kind not in "OU":
        return head.ndim == 1 and head.dtype.kind == "M"
    first = next(iter(head[pd.notna(head)]), None)
    return bool(_ISO_DATE.match(first)) if isinstance(first, str) else isinstance(first, datetime.date | pd.Period)


def _parsed(values: Any) -> Any:
    """Return an index of numbers, durations or dates without a time zone."""
    index = pd.Index(values if isinstance(values, pd.Series | pd.Index | list) else np.asarray(values))
    if index.dtype.kind == "O" and not isinstance(index, pd.PeriodIndex):
        index = pd.Index(index.tolist())  # tells what objects and categories are
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if index.dtype.kind in "iuf":
        return index
    if index.dtype.kind == "m":
        return pd.TimedeltaIndex(index)
    return pd.DatetimeIndex(pd.to_datetime(index, utc=True, format="ISO8601")).tz_localize(None)


def _checked(values: Any, where: str) -> NDArray[Any]:
    try:
        times = _parsed(values)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The times in {where} must be dates, numbers or text such as '2024-01-31', one for each row. "
            f"Convert them, or pass time=False to ignore time. ({str(error).splitlines()[0]})"
        ) from error
    if times.hasnans:
        raise ValueError(
            f"There are missing values among the times in {where}: fill them in, drop those rows, "
            "or pass time=False to ignore time."
        )
    return np.asarray(times)
