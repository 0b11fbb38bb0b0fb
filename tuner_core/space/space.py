"""A search space: named dimensions, in one or several alternatives."""

import itertools
import math
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner_core.space.dimensions import Choice, Dimension
from tuner_core.space.names import Names
from tuner_core.space.nested import Nested, flat_name
from tuner_core.space.reading import as_alternatives

Params = dict[str, Any]

_REACH = 0.15  # how far a narrowed space reaches to each side, as a share of the whole range
_MOST_COUNTED = 10_000  # candidates that a rule is tried on one by one
_FINE_GRID = 100  # the candidates that a grid on a narrowed space aims to stay under


class Space:
    """The candidates of a search, laid out on the unit cube.

    Parameters
    ----------
    spec : dict or list of dict
        Parameter names with their values. A list holds alternatives.

    Attributes
    ----------
    alternatives : list of dict
        Each alternative's dimensions by name.
    dimensions : dict
        Every parameter's dimension, in the order of the cube's axes. Where alternatives differ, the first one's.
    n_dims : int
        Axes of the cube: one per parameter, after one that picks the alternative if there are several.
    size : int or float
        The number of candidates, or infinity. In a large space it includes those that `where` rejects.
    where : callable or None
        The user's rule between parameters. A search skips the proposals that it rejects.
    resolution : int or None
        On a narrowed space, the values that a grid should take of each range.
    """

    # A space that was pickled without these falls back on them.
    where: Callable[[Params], bool] | None = None
    is_counted = False

    def __init__(self, spec: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        specs = [spec] if isinstance(spec, Mapping) else spec
        if not isinstance(specs, list | tuple) or not specs or not all(isinstance(one, Mapping) for one in specs):
            raise ValueError(_explain_no_space(spec))
        self.alternatives = [alternative for one in specs for alternative in as_alternatives(one)]
        self.dimensions: dict[str, Dimension] = {}
        for alternative in self.alternatives:
            for name, dimension in alternative.items():
                if not isinstance(name, str):
                    raise ValueError(f"A parameter's name must be a string, not {name!r}.")
                self.dimensions.setdefault(name, dimension)
        self.n_dims = len(self.dimensions)
        if len(self.alternatives) > 1:
            self.n_dims += 1
        self.size: float = sum(math.prod(each.size for each in one.values()) for one in self.alternatives)
        self.is_counted = self.size <= _MOST_COUNTED
        self.resolution: int | None = None
        self.name_of = Names()
        for value in self.objects():
            self.name_of(value)  # names of lookalike objects follow the order in which they are first seen

    def restrict(self, where: Callable[[Params], bool] | None) -> None:
        """Leave out the candidates that a rule rejects."""
        self.where = where
        if where and self.is_counted:
            self.size = 0
            for alternative in self.alternatives:
                self.size += sum(map(where, combinations(alternative)))

    def allows(self, params: Params) -> bool:
        """Tell whether `where` lets a candidate be tried."""
        return self.where is None or self.where(params)

    def like(self, spec: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> "Space":
        """Return another space with this one's rule, and its keys for equal candidates."""
        other = Space(spec)
        other.name_of = self.name_of
        other.restrict(self.where)
        return other

    def decode(self, point: Iterable[float]) -> Params:
        """Return the parameters at a point of the unit cube."""
        position = [float(u) for u in point]
        if len(position) != self.n_dims:
            raise ValueError(f"A point of this space has {self.n_dims} coordinates, not {len(position)}.")
        count = len(self.alternatives)
        alternative = self.alternatives[min(int(position.pop(0) * count), count - 1) if count > 1 else 0]
        axes = dict(zip(self.dimensions, position, strict=True))
        return {name: dimension.decode(axes[name]) for name, dimension in alternative.items()}

    def encode(self, params: Mapping[str, Any]) -> NDArray[np.float64]:
        """Return the point of the unit cube for some parameters. Those of other alternatives lie at 0.5."""
        index = self.alternative_of(params)
        if index is None:
            raise ValueError(f"{params!r} is not in the space.")
        alternative, count = self.alternatives[index], len(self.alternatives)
        point = [alternative[name].encode(params[name]) if name in alternative else 0.5 for name in self.dimensions]
        return np.array([(index + 0.5) / count, *point] if count > 1 else point)

    def alternative_of(self, params: Mapping[str, Any]) -> int | None:
        """Return the index of the first alternative that holds `params`, or None."""
        for index, alternative in enumerate(self.alternatives):
            if alternative.keys() == params.keys() and all(params[name] in alternative[name] for name in params):
                return index
        return None

    def __contains__(self, params: Any) -> bool:
        return isinstance(params, Mapping) and self.alternative_of(params) is not None

    def key(self, params: Mapping[str, Any]) -> str:
        """Return a text that is equal for equal candidates, as in `Trial.key`."""
        return ",".join([f"{name}={self.name_of(params[name])}" for name in sorted(params)])

    def objects(self) -> list[Any]:
        """Return the listed values that are not plain numbers."""
        choices = (each for one in self.alternatives for each in one.values() if isinstance(each, Choice))
        listed = (choice.values for choice in choices if not isinstance(choice.values, range))
        objects = [value for values in listed for value in values if type(value) not in (int, float)]
        for alternative in self.alternatives:
            objects += [item for each in alternative.values() if isinstance(each, Nested) for item in each.objects()]
        return objects

    def scales(self) -> dict[str, str]:
        """Return how each parameter is best drawn: "log", "linear" or "category"."""
        scales = {}
        for name in self.dimensions:
            each = [alternative[name] for alternative in self.alternatives if name in alternative]
            numeric = all(one.numeric for one in each)
            # A lone positive value has no scale of its own.
            log = (
                numeric
                and any(one.log for one in each)
                and all(one.log or (one.size == 1 and one.decode(0) > 0) for one in each)
            )
            scales[name] = "category" if not numeric else "log" if log else "linear"
            for shape in each:
                if isinstance(shape, Nested):
                    scales |= Space({flat_name(name, path): part for path, part in shape.ranges.items()}).scales()
        return scales

    def split(self) -> list["Space"]:
        """Return each alternative as a space of its own."""
        return [self.like(alternative) for alternative in self.alternatives]

    def around(self, params: Mapping[str, Any]) -> "Space":
        """Return the neighbourhood of one candidate: numbers stay near it, and other choices are fixed."""
        alternative = self.alternatives[self.alternative_of(params) or 0]
        near = self.like({name: dimension.around(params[name], _REACH) for name, dimension in alternative.items()})
        varied = sum(dimension.size > 1 for dimension in near.dimensions.values())
        near.resolution = min(5, max(2, int(_FINE_GRID ** (1 / max(varied, 1)))))
        return near


def combinations(dimensions: Mapping[str, Dimension]) -> Iterator[Params]:
    """Yield every combination of the values of some finite dimensions."""
    for values in itertools.product(*(dimension.grid(0) for dimension in dimensions.values())):
        yield dict(zip(dimensions, values, strict=True))


def _explain_no_space(spec: Any) -> str:
    wanted = 'space must be a dict of parameters, a list of such dicts, or "auto"'
    if hasattr(spec, "shape"):
        return f"{wanted}, not rows of data. It comes before them: tune(estimator, space, X, y)."
    return f"{wanted}, not {reprlib.repr(spec)}."


def trials_needed(top: float = 0.05, confidence: float = 0.95) -> int:
    """Return the number of random trials needed to land in the best part of any space.

    Parameters
    ----------
    top : float, default=0.05
        The share of the space that counts as best.
    confidence : float, default=0.95
        The chance that at least one trial lands there.

    Returns
    -------
    int
        59 for the defaults, whatever the number of parameters.
    """
    for name, share in (("top", top), ("confidence", confidence)):
        if not 0 < share < 1:
            raise ValueError(f"{name} must lie between 0 and 1, not {share!r}: write 5% as 0.05.")
    return max(1, math.ceil(round(math.log1p(-confidence) / math.log1p(-top), 9)))
