"""The values that one parameter can take, each laid out on the unit interval.

A sampler shouldn't have to know whether a parameter is a range, a list or a distribution. So it picks a position `u`
from 0 to 1, and the dimension decodes that: 0.5 is 10 in `Real(1, 100, log=True)`, and "b" in
`Choice(["a", "b", "c"])`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from tuner_core.basics.pickling import public
from tuner_core.basics.values import is_number
from tuner_core.space.names import Names

_TAIL = 1e-12  # Quantiles stay this far from 0 and 1, where they may be infinite.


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
        values = [self.decode(float(u)) for u in positions]
        return list(dict.fromkeys(values))

    def around(self, value: Any, reach: float) -> "Dimension":
        """Return the part within `reach` of `value` on the unit interval."""
        u = self.encode(value)
        low = self.decode(max(u - reach, 0))
        high = self.decode(min(u + reach, 1))

        if isinstance(low, int):
            # A whole number keeps its neighbours, however short the reach.
            if low == value and low - 1 in self:
                low -= 1
            if high == value and high + 1 in self:
                high += 1
            return Int(low, high, self.log)
        if low < high:
            return Real(low, high, self.log)
        return Choice([value])


@public
@dataclass(frozen=True, repr=False)
class Real(Dimension):
    """A continuous range.

    Parameters
    ----------
    low, high : float
        The ends of the range.
    log : bool, default=False
        Spread values by ratio, so that 0.01 to 0.1 is as likely as 1 to 10.
    step : float, optional
        Take only `low`, `low + step` and so on, up to `high`.
    """

    low: float
    high: float
    log: bool = False
    step: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        _normalise_arguments(self)

    def __repr__(self) -> str:
        return _range_repr(self)

    @property
    def size(self) -> float:
        """The number of values, which is infinity without a step."""
        if not self.step:
            return math.inf
        width = _as_decimal(self.high) - _as_decimal(self.low)
        return int(width / _as_decimal(self.step)) + 1

    @cached_property
    def steps(self) -> "Choice":
        """The values of a stepped range. They are worked out in decimals, so that 3 steps of 0.1 are 0.3."""
        low = _as_decimal(self.low)
        step = _as_decimal(self.step)
        return Choice([float(low + count * step) for count in range(int(self.size))])

    def decode(self, u: float) -> float:
        """Return the value at position `u` of the unit interval."""
        if self.step:
            return float(self.steps.decode(u))
        if not 0 < u < 1:
            return float(self.low if u <= 0 else self.high)

        value = _value_at(self.low, self.high, u, self.log)
        # Rounding makes a log grid hit 0.1 exactly, and a value survive encoding and decoding.
        rounded = float(f"{value:.13g}")
        return float(min(max(rounded, self.low), self.high))

    def encode(self, value: float) -> float:
        """Return the position of `value` on the unit interval."""
        if self.step:
            return self.steps.encode(value)
        return _position_of(self.low, self.high, value, self.log)

    def __contains__(self, value: Any) -> bool:
        if self.step:
            return value in self.steps
        return is_number(value) and bool(self.low <= value <= self.high)


@public
@dataclass(frozen=True, repr=False)
class Int(Dimension):
    """A range of whole numbers.

    Parameters
    ----------
    low, high : int
        The ends of the range, both included.
    log : bool, default=False
        Spread values by ratio.
    step : int, optional
        Take only `low`, `low + step` and so on, up to `high`.
    """

    low: int
    high: int
    log: bool = False
    step: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        _normalise_arguments(self)

    def __repr__(self) -> str:
        return _range_repr(self)

    @property
    def size(self) -> int:
        """The number of values."""
        step = self.step or 1
        return (self.high - self.low) // step + 1

    @cached_property
    def steps(self) -> "Choice":
        """The values, as a `Choice`."""
        return Choice(self._as_range())

    def decode(self, u: float) -> int:
        """Return the value at position `u` of the unit interval."""
        if self.step:
            return int(self.steps.decode(u))

        # The range is widened by a half at each end, or rounding would give the two ends only half of their share.
        value = _value_at(self.low - 0.5, self.high + 0.5, u, self.log)
        rounded = math.floor(value + 0.5)
        return int(min(max(rounded, self.low), self.high))

    def encode(self, value: int) -> float:
        """Return the position of `value` on the unit interval."""
        if self.step:
            return self.steps.encode(value)
        return _position_of(self.low - 0.5, self.high + 0.5, value, self.log)

    def grid(self, points: int) -> range:
        """Return every value."""
        return self._as_range()

    def _as_range(self) -> range:
        return range(self.low, self.high + 1, self.step or 1)

    def __contains__(self, value: Any) -> bool:
        return _is_whole(value) and int(value) in self._as_range()


@public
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
        self._line: Sequence[Any]  # The values in their order on the unit interval.

        if isinstance(values, range):  # It may be too long to list.
            self.values = values
            self._line = values if values.step > 0 else values[::-1]
            return

        self.values = _distinct(values, self._names)
        self.numeric = all(is_number(value) and math.isfinite(value) for value in self.values)
        self._line = sorted(self.values) if self.numeric else self.values
        self._places = {self._names(value): place for place, value in enumerate(self._line)}
        if self.numeric and len(self._line) > 2 and self._line[0] > 0:
            self.log = _is_spread_by_ratio(self._line)

    @property
    def size(self) -> int:
        """The number of values."""
        line = self._line
        if not isinstance(line, range):
            return len(line)
        # `len` overflows on a very long range, so this divides the width by the step, rounding up.
        n_values = -((line.start - line.stop) // line.step)
        return max(0, n_values)

    def decode(self, u: float) -> Any:
        """Return the value at position `u` of the unit interval. Numbers lie in rising order."""
        size = self.size
        place = int(u * size)
        return self._line[min(max(place, 0), size - 1)]

    def encode(self, value: Any) -> float:
        """Return the position of `value` on the unit interval."""
        return (self._place(value) + 0.5) / self.size

    def grid(self, points: int) -> Sequence[Any]:
        """Return every value."""
        return self.values

    def spread(self, points: int) -> list[Any]:
        """Return up to `points` evenly spread numbers, or every value if they have no order."""
        if self.numeric and self.size > points:
            return super().spread(points)
        return list(self.values)

    def around(self, value: Any, reach: float) -> "Choice":
        """Return a number with its neighbours, or any other value alone."""
        place = self._place(value)
        n_neighbours = 0
        if self.numeric:
            n_neighbours = max(1, round(reach * self.size))
        first = max(place - n_neighbours, 0)
        last = place + n_neighbours
        return Choice(self._line[first : last + 1])

    def _place(self, value: Any) -> int:
        """Return the index of a value in `_line`. Raise ValueError if it isn't there."""
        if isinstance(self._line, range):
            if not _is_whole(value):
                raise ValueError(f"{value!r} is not in {self!r}.")
            return self._line.index(int(value))

        place = self._places.get(self._names(value))
        if place is None:  # An equal value may have another name, as 1.0 has for 1.
            return self._line.index(value)
        return place

    def __contains__(self, value: Any) -> bool:
        try:
            self._place(value)
        except ValueError:
            return False
        return True

    def __repr__(self) -> str:
        return f"Choice({self.values!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {"values": self.values}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Choice.__init__(self, state["values"])


class Distribution(Dimension):
    """A SciPy distribution, such as `norm(0, 1)` or `Normal(mu=0, sigma=1)`, laid out by its quantiles."""

    def __init__(self, frozen: Any) -> None:
        self.frozen = frozen
        if hasattr(frozen, "icdf"):
            # This is one of SciPy's newer classes. Even the continuous ones have a pmf, and their bases aren't public.
            self.discrete = any(base.__name__ == "DiscreteDistribution" for base in type(frozen).__mro__)
        else:
            self.discrete = hasattr(frozen, "pmf")
        self.low, self.high = frozen.support()
        self._listed = _listed_values(frozen, self.low)

    @property
    def size(self) -> float:
        """The number of values: an int, or infinity."""
        if self._listed:
            return len(self._listed)
        width = self.high - self.low
        if self.discrete and math.isfinite(width):
            return int(width) + 1
        return math.inf

    def decode(self, u: float) -> float:
        """Return the quantile `u`."""
        quantile = self.frozen.icdf if hasattr(self.frozen, "icdf") else self.frozen.ppf
        value = quantile(min(max(u, _TAIL), 1 - _TAIL))

        is_mixture = hasattr(self.frozen, "components")
        if is_mixture and not self.frozen.pdf(value):
            # The value lies between the components, where the CDF is flat. A slightly higher `u` is past that gap.
            value = quantile(min(u + 1e-9, 1 - 1e-9))

        if self._listed:
            return min(self._listed, key=lambda listed: abs(listed - value))
        return int(value) if self.discrete else float(value)

    def encode(self, value: float) -> float:
        """Return the share of the distribution below `value`."""
        share = self.frozen.cdf(value)
        if self.discrete:  # A discrete value takes up a stretch of the interval, and lies in the middle of that.
            share = share - self.frozen.pmf(value) / 2
        return float(share)

    def grid(self, points: int) -> Sequence[Any]:
        """Return every value if they can be listed, else `points` quantiles."""
        if self.size == math.inf:
            return self.spread(points)
        if self._listed:
            return self._listed
        return range(int(self.low), int(self.high) + 1)

    def spread(self, points: int) -> list[Any]:
        """Return the middles of `points` equally likely parts, as the ends may be infinite."""
        middles = [(index + 0.5) / points for index in range(points)]
        values = [self.decode(u) for u in middles]
        return list(dict.fromkeys(values))

    def around(self, value: Any, reach: float) -> Dimension:
        """Return the range within `reach` of `value`, short of the tails and of any gap."""
        if self._listed:
            return Choice(self._listed).around(value, reach)

        # It goes at most nine tenths of the way to either end, which may be infinite.
        u = self.encode(value)
        reach = min(reach, 0.9 * u, 0.9 * (1 - u))

        # The reach is halved until the density is positive all along the range.
        while reach > 1e-6:
            near = super().around(value, reach)
            if self.discrete or np.all(self.frozen.pdf(near.spread(100))):
                return near
            reach /= 2
        return Choice([value])

    def __contains__(self, value: Any) -> bool:
        if not is_number(value) or not self.low <= value <= self.high:
            return False
        if self._listed:
            return value in self._listed
        return _is_whole(value) or not self.discrete


def _distinct(values: Iterable[Any], names: Names) -> list[Any]:
    """Return the values without repeats, and with NumPy's scalars made plain."""
    if isinstance(values, set | frozenset):  # A set's own order may differ from run to run.
        values = sorted(values, key=names)
    by_name = {}
    for value in values:
        plain = value.item() if isinstance(value, np.generic) else value
        by_name[names(plain)] = plain
    return list(by_name.values())


def _is_spread_by_ratio(rising: Sequence[float]) -> bool:
    """Tell whether positive numbers span a factor of 30 or more and crowd at the low end, as 0.1, 1, 10 do."""
    lowest = rising[0]
    highest = rising[-1]
    return bool(np.median(rising) < highest / 5 and highest >= 30 * lowest)


def _listed_values(frozen: Any, low: float) -> list[float] | None:
    """Return the possible values of a distribution made as `rv_discrete(values=(xk, pk))`, or None for any other."""
    family = getattr(frozen, "dist", None)
    values = getattr(family, "xk", None)
    if values is None:
        return None
    shifted = values - values[0] + low  # `xk` doesn't include the distribution's `loc`.
    possible: list[float] = shifted[frozen.dist.pk > 0].tolist()
    return possible


def _normalise_arguments(span: Real | Int) -> None:
    """Make NumPy's numbers plain, as they overflow and round, and refuse a third argument that isn't a bool."""
    for name in ("low", "high", "log", "step"):
        value = getattr(span, name)
        if isinstance(value, np.generic):
            object.__setattr__(span, name, value.item())  # The dataclass is frozen.
    if isinstance(span.log, bool):
        return

    kind = type(span).__name__
    start = f"{kind}({span.low!r}, {span.high!r}"
    fix = f"Write {start}) for an even scale, or {start}, log=True) for a log scale."
    if is_number(span.log):
        fix += f" For steps, write {start}, step={span.log!r})."
    raise ValueError(f"The third argument of {kind} is log, True or False, not {span.log!r}. {fix}")


def _range_repr(span: Real | Int) -> str:
    step = "" if span.step is None else f", step={span.step!r}"
    return f"{type(span).__name__}(low={span.low!r}, high={span.high!r}, log={span.log}{step})"


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _as_decimal(number: float | None) -> Decimal:
    """Return a number as it is written, so that 0.1 is exactly a tenth."""
    return Decimal(str(number))


def _value_at(low: float, high: float, u: float, log: bool) -> float:
    """Return the value that lies a share `u` of the way from `low` to `high`."""
    if log:
        return math.exp(math.log(low) + u * math.log(high / low))
    return low + u * (high - low)


def _position_of(low: float, high: float, value: float, log: bool) -> float:
    """Return the share of the way from `low` to `high` at which a value lies."""
    if log:
        return math.log(value / low) / math.log(high / low)
    return (value - low) / (high - low)
