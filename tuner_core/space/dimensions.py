"""The values that one parameter can take, each laid out on the unit interval."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from tuner_core.space.names import Names
from tuner_core.values import is_number


class Dimension(ABC):
    """The values of one parameter.

    Attributes
    ----------
    numeric : bool
        Whether the values are numbers, so that near values should score alike.
    log : bool
        Whether the values are spread by ratio.
    """

    numeric = True
    log = False

    @property
    @abstractmethod
    def size(self) -> float:
        """The number of values: an int, or infinity."""

    @abstractmethod
    def decode(self, u: float) -> Any:
        """Return the value at position `u` of the unit interval."""

    @abstractmethod
    def encode(self, value: Any) -> float:
        """Return the position of `value` on the unit interval."""

    @abstractmethod
    def __contains__(self, value: Any) -> bool: ...

    def grid(self, points: int) -> Sequence[Any]:
        """Return every value if they can be listed, else `points` of them."""
        return self.spread(points)

    def spread(self, points: int) -> list[Any]:
        """Return up to `points` evenly spread values, both ends included."""
        positions = np.linspace(0, 1, points) if points > 1 else [0.5]
        return list(dict.fromkeys(self.decode(float(u)) for u in positions))

    def around(self, value: Any, reach: float) -> "Dimension":
        """Return the part within `reach` of `value` on the unit interval."""
        u = self.encode(value)
        low, high = self.decode(max(u - reach, 0)), self.decode(min(u + reach, 1))
        if isinstance(low, int):
            return Int(low - (low == value and low - 1 in self), high + (high == value and high + 1 in self), self.log)
        return Real(low, high, self.log) if low < high else Choice([value])


@dataclass(frozen=True)
class Real(Dimension):
    """A continuous range.

    Parameters
    ----------
    low, high : float
        The ends of the range.
    log : bool, default=False
        Spread values by ratio, so that 0.01 to 0.1 is as likely as 1 to 10.
    """

    low: float
    high: float
    log: bool = False

    @property
    def size(self) -> float:
        """Infinity."""
        return math.inf

    def decode(self, u: float) -> float:
        """Return the value at position `u` of the unit interval."""
        if not 0 < u < 1:
            return float(self.low if u <= 0 else self.high)
        # Rounding makes a log grid hit 0.1 exactly, and a value survive encoding and decoding.
        value = float(f"{_between(self.low, self.high, u, self.log):.13g}")
        return float(min(max(value, self.low), self.high))

    def encode(self, value: float) -> float:
        """Return the position of `value` on the unit interval."""
        return _position(self.low, self.high, value, self.log)

    def __contains__(self, value: Any) -> bool:
        return is_number(value) and bool(self.low <= value <= self.high)


@dataclass(frozen=True)
class Int(Dimension):
    """A range of whole numbers.

    Parameters
    ----------
    low, high : int
        The ends of the range, both included.
    log : bool, default=False
        Spread values by ratio.
    """

    low: int
    high: int
    log: bool = False

    @property
    def size(self) -> int:
        """The number of values."""
        return int(self.high) - int(self.low) + 1

    def decode(self, u: float) -> int:
        """Return the value at position `u` of the unit interval."""
        value = math.floor(_between(self.low - 0.5, self.high + 0.5, u, self.log) + 0.5)
        return int(min(max(value, self.low), self.high))

    def encode(self, value: int) -> float:
        """Return the position of `value` on the unit interval."""
        return _position(self.low - 0.5, self.high + 0.5, value, self.log)

    def grid(self, points: int) -> range:
        """Return every value."""
        return range(self.low, self.high + 1)

    def __contains__(self, value: Any) -> bool:
        return isinstance(value, Integral) and int(self.low) <= int(value) <= int(self.high)


class Choice(Dimension):
    """One of the listed values.

    Parameters
    ----------
    values : sequence
        Any objects. Repeats count once.
    """

    def __init__(self, values: Iterable[Any]) -> None:
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise ValueError(f"Choice takes a list of values: write Choice([{values!r}]).")
        self._names = Names()
        self.values: Sequence[Any]
        if isinstance(values, range):
            self.values = values
            self._line: Sequence[Any] = values if values.step > 0 else values[::-1]
            return
        if isinstance(values, set | frozenset):
            values = sorted(values, key=self._names)
        plain = (value.item() if isinstance(value, np.generic) else value for value in values)
        self.values = list({self._names(value): value for value in plain}.values())
        self.numeric = all(is_number(value) and math.isfinite(value) for value in self.values)
        self._line = sorted(self.values) if self.numeric else self.values
        self._places = {self._names(value): place for place, value in enumerate(self._line)}
        if self.numeric and len(self._line) > 2 and self._line[0] > 0:
            self.log = bool(np.median(self._line) < self._line[-1] / 5 and self._line[-1] >= 30 * self._line[0])

    @property
    def size(self) -> int:
        """The number of values."""
        line = self._line
        return max(0, -((line.start - line.stop) // line.step)) if isinstance(line, range) else len(line)

    def decode(self, u: float) -> Any:
        """Return the value at position `u` of the unit interval. Numbers lie in rising order."""
        return self._line[min(max(int(u * self.size), 0), self.size - 1)]

    def encode(self, value: Any) -> float:
        """Return the position of `value` on the unit interval."""
        return (self._place(value) + 0.5) / self.size

    def grid(self, points: int) -> Sequence[Any]:
        """Return every value."""
        return self.values

    def spread(self, points: int) -> list[Any]:
        """Return up to `points` evenly spread numbers, or every value if they have no order."""
        return super().spread(points) if self.numeric and self.size > points else list(self.values)

    def around(self, value: Any, reach: float) -> "Choice":
        """Return a number with its neighbours, or any other value alone."""
        place, steps = self._place(value), max(1, round(reach * self.size)) if self.numeric else 0
        return Choice(self._line[max(place - steps, 0) : place + steps + 1])

    def _place(self, value: Any) -> int:
        if isinstance(self._line, range):
            if not isinstance(value, Integral):
                raise ValueError(f"{value!r} is not in {self!r}.")
            return self._line.index(int(value))
        place = self._places.get(self._names(value))
        return self._line.index(value) if place is None else place

    def __contains__(self, value: Any) -> bool:
        try:
            self._place(value)
        except ValueError:
            return False
        return True

    def __repr__(self) -> str:
        return f"Choice({self.values!r})"


class Distribution(Dimension):
    """A frozen SciPy distribution, laid out by its quantiles."""

    def __init__(self, frozen: Any) -> None:
        self.frozen = frozen
        self.discrete = hasattr(frozen, "pmf")
        self.low, self.high = frozen.support()
        listed = getattr(frozen.dist, "xk", None)
        self._listed = None if listed is None else (listed - listed[0] + self.low)[frozen.dist.pk > 0].tolist()

    @property
    def size(self) -> float:
        """The number of values: an int, or infinity."""
        if self._listed:
            return len(self._listed)
        width = self.high - self.low
        return int(width) + 1 if self.discrete and math.isfinite(width) else math.inf

    def decode(self, u: float) -> float:
        """Return the quantile `u`."""
        value = self.frozen.ppf(min(max(u, 1e-12), 1 - 1e-12))
        if self._listed:
            return min(self._listed, key=lambda listed: abs(listed - value))  # type: ignore[no-any-return]
        return int(value) if self.discrete else float(value)

    def encode(self, value: float) -> float:
        """Return the share of the distribution below `value`."""
        return float(self.frozen.cdf(value) - (self.frozen.pmf(value) / 2 if self.discrete else 0))

    def grid(self, points: int) -> Sequence[Any]:
        """Return every value if they can be listed, else `points` quantiles."""
        if self.size == math.inf:
            return self.spread(points)
        return self._listed or range(int(self.low), int(self.high) + 1)

    def spread(self, points: int) -> list[Any]:
        """Return the middles of `points` equally likely parts, as the ends may be infinite."""
        return list(dict.fromkeys(self.decode((part + 0.5) / points) for part in range(points)))

    def around(self, value: Any, reach: float) -> Dimension:
        """Return the range within `reach` of `value`, short of the tails."""
        if self._listed:
            return Choice(self._listed).around(value, reach)
        u = self.encode(value)
        return super().around(value, min(reach, 0.9 * u, 0.9 * (1 - u)))

    def __contains__(self, value: Any) -> bool:
        return is_number(value) and bool(self.low <= value <= self.high)


def as_dimension(name: str, values: Any) -> Dimension:
    """Turn what a user wrote for parameter `name` into a checked dimension."""
    if hasattr(values, "rvs"):
        values = _from_scipy(name, values)
    elif not isinstance(values, Dimension):
        if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__") or hasattr(values, "fit"):
            raise ValueError(f"{name!r} needs a list or a range, not one value: write {name!r}: [{values!r}].")
        if getattr(values, "ndim", 1) != 1:
            raise ValueError(f"{name!r} needs a one-dimensional array. To choose among arrays, put them in a list.")
        values = Choice(values)
    if isinstance(values, Choice) and not values.numeric and any(isinstance(one, Dimension) for one in values.values):
        raise ValueError(f"{name!r} has a range within a list: make the space a list of dicts, with the range in one.")
    if isinstance(values, Real | Int):
        _check_range(name, values)
    if values.size == 0:
        raise ValueError(f"{name!r} has an empty list of values: give at least one, or leave the parameter out.")
    return values  # type: ignore[no-any-return]


def _from_scipy(name: str, frozen: Any) -> Dimension:
    if hasattr(frozen, "xk"):  # made from listed values, and so complete without being frozen
        frozen = frozen()
    if not hasattr(frozen, "dist") or not hasattr(frozen, "ppf"):
        raise ValueError(f"{name!r} needs a frozen SciPy distribution, such as loguniform(0.01, 100), or a Real.")
    low, high = frozen.support()
    if not low <= high:
        raise ValueError(f"The distribution of {name!r} has no values: check its arguments {frozen.args}.")
    if frozen.dist.name == "randint":
        return Int(int(low), int(high))
    if frozen.dist.name == "uniform":
        return Real(float(low), float(high))
    if frozen.dist.name in ("loguniform", "reciprocal") and len(frozen.args) < 3 and "loc" not in frozen.kwds:
        return Real(float(low), float(high), log=True)
    return Distribution(frozen)


def _check_range(name: str, span: Real | Int) -> None:
    ends = (span.low, span.high)
    if not all(is_number(end) and math.isfinite(end) for end in ends):
        fix = "both ends must be finite numbers"
    elif isinstance(span, Int) and not all(isinstance(end, Integral) for end in ends):
        fix = "use whole numbers, or Real"
    elif span.low > span.high:
        fix = "low must be below high, so swap them"
    elif isinstance(span, Real) and span.low == span.high:
        fix = f"low must be below high; for one value write [{span.low!r}]"
    elif span.log and span.low <= 0:
        fix = "a log scale needs a positive low, so raise it above 0 or drop log=True"
    else:
        return
    raise ValueError(f"{name!r} has the bad range {span!r}: {fix}.")


def _between(low: float, high: float, u: float, log: bool) -> float:
    return math.exp(math.log(low) + u * math.log(high / low)) if log else low + u * (high - low)


def _position(low: float, high: float, value: float, log: bool) -> float:
    return math.log(value / low) / math.log(high / low) if log else (value - low) / (high - low)
