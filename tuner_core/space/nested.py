"""A tuple, a list or a dict with ranges inside, such as `{0: 1, 1: Real(1, 5)}`."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tuner_core.space.dimensions import Choice, Dimension

Path = tuple[Any, ...]  # the places and keys that lead to an item


class Nested(Dimension):
    """The values of one shape, with a value of each range in its place. Samplers see the ranges one by one.

    Attributes
    ----------
    shape : tuple, list or dict
        As the user wrote it.
    ranges : dict
        The dimensions within it, by their paths.
    """

    numeric = False

    def __init__(self, shape: Any) -> None:
        self.shape = shape
        self.ranges = {path: item for path, item in _items(shape) if isinstance(item, Dimension)}

    def __repr__(self) -> str:
        return repr(self.shape)

    @property
    def size(self) -> float:
        """The number of combinations."""
        return math.prod(dimension.size for dimension in self.ranges.values())

    def objects(self) -> list[Any]:
        """Return what it holds or lists besides numbers."""
        items = []
        for _, item in _items(self.shape):
            if not isinstance(item, Dimension):
                items.append(item)
            elif not item.numeric:
                items += item.grid(0)
        return [item for item in items if type(item) not in (int, float)]

    def assemble(self, values: Mapping[Path, Any]) -> Any:
        """Return the shape with these values, by their paths, in place of its ranges."""
        return _changed(self.shape, lambda path, item: values.get(path, item))

    def parts_of(self, value: Any) -> dict[Path, Any]:
        """Return what a value of this shape holds in place of each range."""
        parts = {}
        for path in self.ranges:
            part = value
            for step in path:
                part = part[step]
            parts[path] = part
        return parts

    def decode(self, u: float) -> Any:
        """Return the value that has every range at position `u`."""
        return self.assemble({path: dimension.decode(u) for path, dimension in self.ranges.items()})

    def encode(self, value: Any) -> float:
        """Return the mean position of a value's parts."""
        places = [self.ranges[path].encode(part) for path, part in self.parts_of(value).items()]
        return sum(places) / len(places)

    def grid(self, points: int) -> Sequence[Any]:
        """Return every combination of the ranges' grids."""
        grids = [dimension.grid(points) for dimension in self.ranges.values()]
        return [self.assemble(dict(zip(self.ranges, parts, strict=True))) for parts in itertools.product(*grids)]

    def spread(self, points: int) -> list[Any]:
        """Return values from the lowest to the highest."""
        return [self.decode(place / max(points - 1, 1)) for place in range(points)]

    def around(self, value: Any, reach: float) -> "Nested":
        """Return the same shape with each range narrowed."""
        near = {path: self.ranges[path].around(part, reach) for path, part in self.parts_of(value).items()}
        return Nested(self.assemble(near))

    def __contains__(self, value: Any) -> bool:
        try:
            parts = self.parts_of(value)
        except (LookupError, TypeError):
            return False
        is_inside = all(part in self.ranges[path] for path, part in parts.items())
        return is_inside and value in Choice([self.assemble(parts)])


def holds_ranges(value: Any) -> bool:
    """Tell whether a value is a tuple, a list or a dict with a range somewhere inside."""
    return type(value) in (tuple, list, dict) and any(isinstance(item, Dimension) for _, item in _items(value))


def with_changed_items(value: Any, is_wanted: Callable[[Any], bool], change: Callable[[Any], Any]) -> Any:
    """Return a tuple, a list or a dict with some of its items changed, or else the value itself."""
    if type(value) not in (tuple, list, dict) or not any(is_wanted(item) for _, item in _items(value)):
        return value
    return _changed(value, lambda path, item: change(item) if is_wanted(item) else item)


def flat_name(name: str, path: Path) -> str:
    """Return the name of a range within a parameter, such as "class_weight[1]"."""
    return name + "".join(f"[{step}]" for step in path)


def named_parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield a value and all that it holds, each after its `flat_name`. A store's lists and text keys get the same."""
    yield name, value
    if isinstance(value, tuple | list | dict):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from named_parts(flat_name(name, (step,)), item)


def _items(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if type(value) not in (tuple, list, dict):
        yield path, value
        return
    for step, item in value.items() if type(value) is dict else enumerate(value):
        yield from _items(item, (*path, step))


def _changed(value: Any, change: Callable[[Path, Any], Any], path: Path = ()) -> Any:
    if type(value) is dict:
        return {key: _changed(item, change, (*path, key)) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(_changed(item, change, (*path, place)) for place, item in enumerate(value))
    return change(path, value)
