"""Find each row's time: where `time=` says, or else in X's index or in a date column by which the rows are sorted."""

import datetime
import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tuner_core.basics.errors import unknown_name_message
from tuner_core.model.rows import n_rows

_ISO_DATE = re.compile(r"\d{4}([-/])\d\d\1\d\d($|[T ]\d)")
# A column counts as sorted if, from row to row, its dates move one way at least this many times as often as the other.
# So they may start again now and then, as for each shop in a table of sales.
_STEPS_ALONG = 10
_FEWEST_STAMPS = 5
_ROWS_TO_INSPECT = 100  # A column holds dates if the first value among this many rows is one.


class TimeLocation(NamedTuple):
    """Where a frame keeps its times. `kind` is "column", "index level" or "index"."""

    kind: str
    key: Any = None

    def __str__(self) -> str:
        return "the index" if self.kind == "index" else f"the {self.kind} {self.key!r}"

    def read(self, X: Any) -> Any:
        """Return the values in this location, or None if X has no such location."""
        if self.kind == "column":
            return X[self.key] if self.key in _column_names(X) else None
        try:
            if self.kind == "index" and _levels(X):
                return X.index
            return X.index.get_level_values(self.key)
        except (AttributeError, IndexError, KeyError):
            return None


class TimeSource(NamedTuple):
    """The distinct times of a data set, and where they came from.

    Attributes
    ----------
    stamps : ndarray
        Rising numbers, durations or dates. Dates with a time zone are in UTC.
    location : TimeLocation or None
        None if the times were given as an array.
    is_named : bool
        Whether `time=` gave them. If not, they were found.
    """

    stamps: NDArray[Any]
    location: TimeLocation | None
    is_named: bool

    def __str__(self) -> str:
        return "the given array" if self.location is None else str(self.location)


def read_times(X: Any, time: Any) -> tuple[TimeSource | None, Any]:
    """Return a data set's distinct times, and the position of each row's time among them. Both may be None."""
    if isinstance(time, bool | np.bool_):  # False ignores time, and the options refuse True.
        return None, None
    is_named = time is not None
    location = _named_location(X, time) if is_named else _find_location(X)

    if location is not None:
        times = _checked(_values(X, location, is_named), str(location))
    elif is_named:
        times = _checked(time, "time=")
    else:
        return None, None
    stamps, codes = np.unique(times, return_inverse=True)
    return TimeSource(stamps, location, is_named), codes


def read_test_times(X: Any, source: TimeSource | None) -> NDArray[Any] | None:
    """Return the times of the user's own test rows, if they are where the other rows have theirs."""
    if source is None or source.location is None:
        return None
    values = source.location.read(X)
    if values is not None and (source.is_named or _holds_dates(values)):
        values = _values(X, source.location, source.is_named)
        times = _checked(values, f"{source.location} of X in test=")
        if _are_comparable(times, source.stamps):
            return times

    if source.is_named:
        raise ValueError(f"X in test= needs {source.location}, with the same kind of times as X has there.")
    return None


def _are_comparable(times: NDArray[Any], other_times: NDArray[Any]) -> bool:
    """Tell whether both are dates, or both are durations, or both are numbers."""
    kinds = {times.dtype.kind, other_times.dtype.kind}
    return len(kinds) == 1 or kinds <= set("iuf")


def _values(X: Any, location: TimeLocation, is_named: bool) -> Any:
    """Return the times in a location. If Tuner found the column, a row without a time takes its neighbour's."""
    values = location.read(X)
    if is_named or location.kind != "column":
        return values
    return pd.Series(_parsed(values)).ffill().bfill()


def _column_names(X: Any) -> list[Any]:
    """Return the column names of a pandas, polars or pyarrow table."""
    if isinstance(X, pd.Series):
        return []
    is_arrow = type(X).__module__.startswith("pyarrow")
    attribute = "column_names" if is_arrow else "columns"
    return list(getattr(X, attribute, ()))


def _levels(X: Any) -> list[Any]:
    """Return the names of the levels of a pandas index. An unnamed level has None."""
    return list(X.index.names) if isinstance(X, pd.DataFrame | pd.Series) else []


def _named_location(X: Any, time: Any) -> TimeLocation | None:
    """Return the location that `time` names, or None if it is an array of times."""
    columns = _column_names(X)
    levels = _levels(X)
    n_times = n_rows(time)

    may_be_name = n_times is None or isinstance(time, tuple)  # A tuple may name a column of a MultiIndex.
    if isinstance(time, Hashable) and may_be_name:
        if time in columns:
            return TimeLocation("column", time)
        is_level_number = isinstance(time, int) and len(levels) > 1 and 0 <= time < len(levels)
        if time in levels or is_level_number:
            return TimeLocation("index level", time)

    if n_times == n_rows(X):
        return None
    if n_times is not None:
        raise ValueError(f"X has {n_rows(X)} rows and time has {n_times}. Give time one value per row of X.")
    names = [str(name) for name in columns + levels if name is not None]
    if names:
        raise ValueError(unknown_name_message("column or index level for time=:", str(time), names))
    raise ValueError(f"time={time!r} names a column, but X has no names: pass a frame, or in tune an array of times.")


def _find_location(X: Any) -> TimeLocation | None:
    """Return where X has its times, if `time=` doesn't say. The index comes before the columns."""
    location = _dated_level(X)
    return _sorted_column(X) if location is None else location


def _dated_level(X: Any) -> TimeLocation | None:
    """Return the index if it holds dates, or else its first level with more than one date."""
    levels = _levels(X)
    if len(levels) == 1:
        return TimeLocation("index") if _holds_dates(X.index) else None
    for number, name in enumerate(levels):
        values = X.index.get_level_values(number)
        if _holds_dates(values) and values.nunique() > 1:
            has_own_name = name is not None and levels.count(name) == 1
            return TimeLocation("index level", name if has_own_name else number)
    return None


def _sorted_column(X: Any) -> TimeLocation | None:
    """Return the date column by which the rows are sorted.

    If there are several, a perfectly sorted column wins, and after that the column with the most distinct times.
    """
    merits = {}
    for name, column in _date_columns(X):
        with suppress(TypeError, ValueError):  # It is text that only begins like a date.
            merit = _merit_as_time(column)
            if merit is not None:
                merits[name] = merit
    if not merits:
        return None
    return TimeLocation("column", max(merits, key=merits.__getitem__))


def _merit_as_time(column: Any) -> tuple[bool, int] | None:
    """Return whether a date column is perfectly sorted, and its number of time stamps. None rules it out."""
    times = _parsed(column).dropna()
    if len(times) <= len(column) / 2:  # A few dates among many missing values are often in order by chance.
        return None

    # The rows may run forwards or backwards in time.
    steps = np.diff(times.asi8)
    n_rising = np.count_nonzero(steps > 0)
    n_falling = np.count_nonzero(steps < 0)
    n_along = max(n_rising, n_falling)
    n_against = min(n_rising, n_falling)
    if n_along < _STEPS_ALONG * n_against or not _is_spread(times):
        return None
    return bool(n_against == 0), times.nunique()


def _is_spread(times: Any) -> bool:
    """Tell whether there are enough distinct times to split by, and none of them has over half of the rows.

    This rules out a column that only says on which of a few days a row was exported.
    """
    counts = times.value_counts()
    return bool(len(counts) >= _FEWEST_STAMPS and 2 * counts.max() <= len(times))


def _date_columns(X: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the name and the values of each column that holds dates."""
    names = _column_names(X)
    if isinstance(X, pd.DataFrame):  # The types rule out numbers, so that a wide frame of those costs nothing.
        non_numeric = [name for name, dtype in X.dtypes.items() if dtype.kind not in "biufc"]
        names = [name for name in non_numeric if names.count(name) == 1]
    for name in names:
        if _holds_dates(X[name]):
            yield name, X[name]


def _holds_dates(values: Any) -> bool:
    by_position = values.iloc if isinstance(values, pd.Series) else values
    head = np.asarray(by_position[:_ROWS_TO_INSPECT])
    if head.ndim != 1:
        return False
    if head.dtype.kind not in "OU":  # These are objects and text. NumPy's own dates are of the kind "M".
        return head.dtype.kind == "M"

    present = head[pd.notna(head)]
    if not len(present):
        return False
    first = present[0]
    if isinstance(first, str):
        return bool(_ISO_DATE.match(first))
    return isinstance(first, datetime.date | pd.Period)


def _parsed(values: Any) -> Any:
    """Return an index of numbers, durations or dates without a time zone."""
    if not isinstance(values, pd.Series | pd.Index | list):
        values = np.asarray(values)
    index = pd.Index(values)
    if index.dtype.kind == "O" and not isinstance(index, pd.PeriodIndex):
        index = pd.Index(index.tolist())  # From a list, pandas works out what the objects or the categories are.

    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if index.dtype.kind in "iuf":
        return index
    if index.dtype.kind == "m":
        return pd.TimedeltaIndex(index)
    in_utc = pd.to_datetime(index, utc=True, format="ISO8601")
    return pd.DatetimeIndex(in_utc).tz_localize(None)


def _checked(values: Any, where: str) -> NDArray[Any]:
    """Return times as an array, and refuse any that can't be read or are missing. `where` is for the message."""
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
