"""The values that one parameter can take, each laid out on the unit interval."""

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
            if low == value and low - 1 in self:
                low -= 1
            if high == value and high + 1 in self:
                high += 1
            return Int(low, high, self.log)
        return Real(low, high, self.log) if low < high else Choice([value])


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
        _settle(self)

    def __repr__(self) -> str:
        return _shown(self)

    @property
    def size(self) -> float:
        """The number of steps' values, or infinity."""
        if not self.step:
            return math.inf
        return int((Decimal(str(self.high)) - Decimal(str(self.low))) / Decimal(str(self.step))) + 1

    @cached_property
    def steps(self) -> "Choice":
        """The values of a stepped range. They are worked out in decimals, so that 3 steps of 0.1 are 0.3."""
        low, step = Decimal(str(self.low)), Decimal(str(self.step))
        return Choice([float(low + count * step) for count in range(int(self.size))])

    def decode(self, u: float) -> float:
        """Return the value at position `u` of the unit interval."""
        if self.step:
            return float(self.steps.decode(u))
        if not 0 < u < 1:
            return float(self.low if u <= 0 else self.high)
        # Rounding makes a log grid hit 0.1 exactly, and a value survive encoding and decoding.
        value = float(f"{_between(self.low, self.high, u, self.log):.13g}")
        return float(min(max(value, self.low), self.high))

    def encode(self, value: float) -> float:
        """Return the position of `value` on the unit interval."""
        return self.steps.encode(value) if self.step else _position(self.low, self.high, value, self.log)

    def __contains__(self, value: Any) -> bool:
        return value in self.steps if self.step else is_number(value) and bool(self.low <= value <= self.high)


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
        _settle(self)

    def __repr__(self) -> str:
        return _shown(self)

    @property
    def size(self) -> int:
        """The number of values."""
        return (self.high - self.low) // (self.step or 1) + 1

    @cached_property
    def steps(self) -> "Choice":
        """The values, as a list."""
        return Choice(self.grid(0))

    def decode(self, u: float) -> int:
        """Return the value at position `u` of the unit interval."""
        if self.step:
            return int(self.steps.decode(u))
        value = math.floor(_between(self.low - 0.5, self.high + 0.5, u, self.log) + 0.5)
        return int(min(max(value, self.low), self.high))

    def encode(self, value: int) -> float:
        """Return the position of `value` on the unit interval."""
        return self.steps.encode(value) if self.step else _position(self.low - 0.5, self.high + 0.5, value, self.log)

    def grid(self, points: int) -> range:
        """Return every value."""
        return range(self.low, self.high + 1, self.step or 1)

    def __contains__(self, value: Any) -> bool:
        return _is_whole(value) and int(value) in self.grid(0)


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
            if not _is_whole(value):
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

    def __getstate__(self) -> dict[str, Any]:
        return {"values": self.values}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Choice.__init__(self, state["values"])


class Distribution(Dimension):
    """A SciPy distribution, such as `norm(0, 1)` or `Normal(mu=0, sigma=1)`, laid out by its quantiles."""

    def __init__(self, frozen: Any) -> None:
        self.frozen = frozen
        if hasattr(frozen, "icdf"):  # these all have a pmf, and their base classes aren't public
            self.discrete = any(base.__name__ == "DiscreteDistribution" for base in type(frozen).__mro__)
        else:
            self.discrete = hasattr(frozen, "pmf")
        self.low, self.high = frozen.support()
        listed = getattr(getattr(frozen, "dist", None), "xk", None)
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
        quantile = getattr(self.frozen, "icdf", None) or self.frozen.ppf
        value = quantile(min(max(u, 1e-12), 1 - 1e-12))
        if hasattr(self.frozen, "components") and not self.frozen.pdf(value):
            value = quantile(min(u + 1e-9, 1 - 1e-9))  # all of a gap in a mixture has the same quantile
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
        """Return the range within `reach` of `value`, short of the tails and of any gap."""
        if self._listed:
            return Choice(self._listed).around(value, reach)
        u = self.encode(value)
        reach = min(reach, 0.9 * u, 0.9 * (1 - u))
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


def _settle(span: Real | Int) -> None:
    """Refuse a third argument that isn't a bool, and make NumPy's numbers plain, as they overflow and round."""
    for name in ("low", "high", "log", "step"):
        if isinstance(value := getattr(span, name), np.generic):
            object.__setattr__(span, name, value.item())
    if isinstance(span.log, bool):
        return
    start = f"{type(span).__name__}({span.low!r}, {span.high!r}"
    fix = f"Write {start}) for an even scale, or {start}, log=True) for a log scale."
    if is_number(span.log):
        fix += f" For steps, write {start}, step={span.log!r})."
    raise ValueError(f"The third argument of {type(span).__name__} is log, True or False, not {span.log!r}. {fix}")


def _shown(span: Real | Int) -> str:
    step = "" if span.step is None else f", step={span.step!r}"
    return f"{type(span).__name__}(low={span.low!r}, high={span.high!r}, log={span.log}{step})"


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _between(low: float, high: float, u: float, log: bool) -> float:
    return math.exp(math.log(low) + u * math.log(high / low)) if log else low + u * (high - low)


def _position(low: float, high: float, value: float, log: bool) -> float:
    return math.log(value / low) / math.log(high / low) if log else (value - low) / (high - low)
