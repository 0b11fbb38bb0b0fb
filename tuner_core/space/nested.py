"""A tuple, a list or a dict with ranges inside, such as `{0: 1, 1: Real(1, 5)}`."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tuner_core.space.dimensions import Choice, Dimension

Path = tuple[Any, ...]  # The indices and keys that lead to an item.

_CONTAINERS = (tuple, list, dict)


class Nested(Dimension):
    """A parameter whose values are copies of one container, the *shape*, with a value in place of each range.

    Samplers see each range as a parameter of its own.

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
        """Return the shape's fixed items and the values of its choices, except for plain numbers."""
        items = []
        for _, item in _items(self.shape):
            if not isinstance(item, Dimension):
                items.append(item)
            elif not item.numeric:
                items += item.grid(0)  # A `Choice` gives all its values, however many points are asked for.
        return [item for item in items if type(item) not in (int, float)]

    def assemble(self, values: Mapping[Path, Any]) -> Any:
        """Return the shape with these values, by their paths, in place of its ranges."""
        return _changed(self.shape, lambda path, item: values.get(path, item))

    def values_by_path(self, value: Any) -> dict[Path, Any]:
        """Return what a value of this shape holds in place of each range. This undoes `assemble`."""
        values = {}
        for path in self.ranges:
            item = value
            for key in path:
                item = item[key]
            values[path] = item
        return values

    def decode(self, u: float) -> Any:
        """Return the value that has every range at position `u`, from 0 to 1."""
        values = {path: dimension.decode(u) for path, dimension in self.ranges.items()}
        return self.assemble(values)

    def encode(self, value: Any) -> float:
        """Return the mean of a value's positions in the ranges."""
        values = self.values_by_path(value)
        positions = [self.ranges[path].encode(item) for path, item in values.items()]
        return sum(positions) / len(positions)

    def grid(self, points: int) -> Sequence[Any]:
        """Return every combination of the ranges' grids."""
        grids = [dimension.grid(points) for dimension in self.ranges.values()]
        assembled = []
        for combination in itertools.product(*grids):
            values = dict(zip(self.ranges, combination, strict=True))
            assembled.append(self.assemble(values))
        return assembled

    def spread(self, points: int) -> list[Any]:
        """Return values from the lowest to the highest."""
        n_intervals = max(points - 1, 1)
        return [self.decode(index / n_intervals) for index in range(points)]

    def around(self, value: Any, reach: float) -> "Nested":
        """Return the same shape, with each range narrowed around the item that `value` has in its place."""
        narrowed = {}
        for path, item in self.values_by_path(value).items():
            narrowed[path] = self.ranges[path].around(item, reach)
        return Nested(self.assemble(narrowed))

    def __contains__(self, value: Any) -> bool:
        try:
            values = self.values_by_path(value)
        except (LookupError, TypeError):
            return False
        if not all(item in self.ranges[path] for path, item in values.items()):
            return False
        # The rest of the value must match the shape too. A Choice compares values as the search does.
        return value in Choice([self.assemble(values)])


def holds_ranges(value: Any) -> bool:
    """Tell whether a value is a tuple, a list or a dict with a range somewhere inside."""
    if type(value) not in _CONTAINERS:
        return False
    return any(isinstance(item, Dimension) for _, item in _items(value))


def with_changed_items(value: Any, is_wanted: Callable[[Any], bool], change: Callable[[Any], Any]) -> Any:
    """Return a copy of a tuple, a list or a dict with the wanted items changed. Without any, return it as it is."""
    if type(value) not in _CONTAINERS:
        return value
    if not any(is_wanted(item) for _, item in _items(value)):
        return value

    def change_if_wanted(path: Path, item: Any) -> Any:
        return change(item) if is_wanted(item) else item

    return _changed(value, change_if_wanted)


def flat_name(name: str, path: Path) -> str:
    """Return the name of a range within a parameter, such as "class_weight[1]"."""
    return name + "".join(f"[{key}]" for key in path)


def by_flat_name(name: str, by_path: Mapping[Path, Any]) -> dict[str, Any]:
    """Return a parameter's ranges, or their values, with a `flat_name` in place of each path."""
    return {flat_name(name, path): item for path, item in by_path.items()}


def named_parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the `flat_name` and the item, for a value and for all that it holds.

    A store turns tuples into lists and keys into text, which changes none of these names.
    """
    yield name, value
    if isinstance(value, _CONTAINERS):
        for key, item in _children(value):
            yield from named_parts(flat_name(name, (key,)), item)


def _children(container: Any) -> Iterable[tuple[Any, Any]]:
    """Return the pairs of an index or a key and its item, for a tuple, a list or a dict."""
    return container.items() if isinstance(container, dict) else enumerate(container)


def _items(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield each item of a value, at any depth, with its path. Containers are entered, and not yielded."""
    if type(value) not in _CONTAINERS:
        yield path, value
        return
    for key, item in _children(value):
        yield from _items(item, (*path, key))


def _changed(value: Any, change: Callable[[Path, Any], Any], path: Path = ()) -> Any:
    """Return a copy of a value with `change(path, item)` in place of each of its `_items`."""
    if type(value) not in _CONTAINERS:
        return change(path, value)
    changed = {}
    for key, item in _children(value):
        changed[key] = _changed(item, change, (*path, key))
    if type(value) is dict:
        return changed
    return type(value)(changed.values())
