"""A search space: named dimensions, in one or several alternatives.

A *dimension* holds the values of one parameter. An *alternative* is one dict of dimensions, so a space that is given
as a list of dicts has several. A candidate takes a value from each dimension of one alternative.
"""

import itertools
import math
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner_core.space.dimensions import Choice, Dimension
from tuner_core.space.names import Names
from tuner_core.space.nested import Nested, by_flat_name
from tuner_core.space.reading import as_alternatives

Params = dict[str, Any]

_REACH = 0.15  # A narrowed space reaches this share of the whole range to each side.
_MOST_COUNTED = 10_000  # In a space with no more candidates than this, `where` is tried on each.
_FINE_GRID = 100  # A grid on a narrowed space aims to stay under this many candidates.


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
        Every parameter's dimension, in the order of the cube's axes. A parameter that is in several alternatives
        has its dimension from the first of them.
    n_dims : int
        Axes of the cube: one per parameter, after one that picks the alternative if there are several.
    size : int or float
        The number of candidates, or infinity. In a large space it includes those that `where` rejects.
    is_counted : bool
        Whether the space is small enough for `size` to leave out the candidates that `where` rejects.
    where : callable or None
        The user's rule between parameters. A search skips the proposals that it rejects.
    resolution : int or None
        On a narrowed space, the number of values that a grid should take of each range.
    name_of : Names
        Called with a parameter's value, it returns the text by which that value is compared and stored.
    """

    # A space that was pickled without these falls back on them.
    where: Callable[[Params], bool] | None = None
    is_counted = False

    def __init__(self, spec: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        self.alternatives: list[dict[str, Dimension]] = []
        for parameters in _as_list_of_dicts(spec):
            self.alternatives.extend(as_alternatives(parameters))

        self.dimensions: dict[str, Dimension] = {}
        for alternative in self.alternatives:
            for name, dimension in alternative.items():
                if not isinstance(name, str):
                    raise ValueError(f"A parameter's name must be a string, not {name!r}.")
                self.dimensions.setdefault(name, dimension)

        self.n_dims = len(self.dimensions)
        if len(self.alternatives) > 1:
            self.n_dims += 1
        self.size: float = sum(map(_n_combinations, self.alternatives))
        self.is_counted = self.size <= _MOST_COUNTED
        self.resolution: int | None = None

        # Objects that look alike are numbered as they are first seen, so they are all named now, in a fixed order.
        self.name_of = Names()
        for value in self.objects():
            self.name_of(value)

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
        """Return a new space that has the same `where` rule as this one, and gives a candidate the same `key`."""
        other = Space(spec)
        other.name_of = self.name_of
        other.restrict(self.where)
        return other

    def decode(self, point: Iterable[float]) -> Params:
        """Return the parameters at a point of the unit cube."""
        coordinates = [float(u) for u in point]
        if len(coordinates) != self.n_dims:
            raise ValueError(f"A point of this space has {self.n_dims} coordinates, not {len(coordinates)}.")

        index = 0
        n_alternatives = len(self.alternatives)
        if n_alternatives > 1:
            u = coordinates.pop(0)
            index = min(int(u * n_alternatives), n_alternatives - 1)
        alternative = self.alternatives[index]

        positions = dict(zip(self.dimensions, coordinates, strict=True))
        return {name: dimension.decode(positions[name]) for name, dimension in alternative.items()}

    def encode(self, params: Mapping[str, Any]) -> NDArray[np.float64]:
        """Return the point of the unit cube for some parameters. The axes that they don't set lie at 0.5."""
        index = self.alternative_of(params)
        if index is None:
            raise ValueError(f"{params!r} is not in the space.")
        alternative = self.alternatives[index]

        point = []
        if len(self.alternatives) > 1:
            point.append((index + 0.5) / len(self.alternatives))  # This is the middle of the alternative's share.
        for name in self.dimensions:
            if name in alternative:
                point.append(alternative[name].encode(params[name]))
            else:
                point.append(0.5)
        return np.array(point)

    def alternative_of(self, params: Mapping[str, Any]) -> int | None:
        """Return the index of the first alternative that holds `params`, or None."""
        for index, alternative in enumerate(self.alternatives):
            if alternative.keys() != params.keys():
                continue
            if all(params[name] in alternative[name] for name in params):
                return index
        return None

    def __contains__(self, params: Any) -> bool:
        return isinstance(params, Mapping) and self.alternative_of(params) is not None

    def key(self, params: Mapping[str, Any]) -> str:
        """Return a text that is equal for equal candidates, as in `Trial.key`."""
        pairs = [f"{name}={self.name_of(params[name])}" for name in sorted(params)]
        return ",".join(pairs)

    def objects(self) -> list[Any]:
        """Return the listed values that are not plain numbers, and then those within a `Nested` tuple, list or dict."""
        listed = []
        nested = []
        for alternative in self.alternatives:
            for dimension in alternative.values():
                if isinstance(dimension, Nested):
                    nested += dimension.objects()
                elif isinstance(dimension, Choice) and not isinstance(dimension.values, range):
                    listed += [value for value in dimension.values if type(value) not in (int, float)]
        return listed + nested

    def scales(self) -> dict[str, str]:
        """Return the scale on which to plot each parameter: "log", "linear" or "category"."""
        scales = {}
        for name in self.dimensions:
            dimensions = dimensions_named(name, self)
            scales[name] = _common_scale(dimensions)
            for dimension in dimensions:
                if isinstance(dimension, Nested):
                    ranges = by_flat_name(name, dimension.ranges)
                    scales |= Space(ranges).scales()
        return scales

    def split(self) -> list["Space"]:
        """Return each alternative as a space of its own."""
        return [self.like(alternative) for alternative in self.alternatives]

    def around(self, params: Mapping[str, Any]) -> "Space":
        """Return the neighbourhood of one candidate: numbers stay near it, and other choices are fixed."""
        index = self.alternative_of(params) or 0
        narrowed = {}
        for name, dimension in self.alternatives[index].items():
            narrowed[name] = dimension.around(params[name], _REACH)
        near = self.like(narrowed)

        # A grid has resolution ** n_varied candidates. It takes from two to five values of each range in any case.
        varied = [dimension for dimension in near.dimensions.values() if dimension.size > 1]
        n_varied = max(len(varied), 1)
        resolution = int(_FINE_GRID ** (1 / n_varied))
        near.resolution = min(5, max(2, resolution))
        return near


def dimensions_named(name: str, space: Space) -> list[Dimension]:
    """Return a parameter's dimension in each alternative that has it."""
    return [alternative[name] for alternative in space.alternatives if name in alternative]


def values_at(u: float, alternative: Mapping[str, Dimension]) -> Params:
    """Return the candidate that has every parameter at position `u`: 0 for its first value, and 1 for its last."""
    return {name: dimension.decode(u) for name, dimension in alternative.items()}


def combinations(dimensions: Mapping[str, Dimension]) -> Iterator[Params]:
    """Yield every combination of the values of some finite dimensions."""
    grids = [dimension.grid(0) for dimension in dimensions.values()]  # A finite one ignores the number of points.
    for values in itertools.product(*grids):
        yield dict(zip(dimensions, values, strict=True))


def _n_combinations(alternative: Mapping[str, Dimension]) -> float:
    return math.prod(dimension.size for dimension in alternative.values())


def _common_scale(dimensions: Sequence[Dimension]) -> str:
    """Return the scale that suits all the dimensions that one parameter has in the alternatives."""
    if not all(dimension.numeric for dimension in dimensions):
        return "category"
    if not any(dimension.log for dimension in dimensions):
        return "linear"
    for dimension in dimensions:
        # A lone positive value has no scale of its own.
        suits_log = dimension.log or (dimension.size == 1 and dimension.decode(0) > 0)
        if not suits_log:
            return "linear"
    return "log"


def _as_list_of_dicts(spec: Any) -> Sequence[Mapping[str, Any]]:
    """Return the dicts of parameters that a user gave as a space, and refuse anything else."""
    if isinstance(spec, Mapping):
        return [spec]
    if isinstance(spec, list | tuple) and spec and all(isinstance(item, Mapping) for item in spec):
        return spec

    wanted = 'space must be a dict of parameters, a list of such dicts, or "auto"'
    if hasattr(spec, "shape"):
        raise ValueError(f"{wanted}, not rows of data. It comes before them: tune(estimator, space, X, y).")
    raise ValueError(f"{wanted}, not {reprlib.repr(spec)}.")


def trials_needed(top: float = 0.05, confidence: float = 0.95) -> int:
    """Return the number of random trials needed to land in the best part of any space.

    Parameters
    ----------
    top : float, default=0.05
        The share of the space that counts as best.
    confidence : float, default=0.95
        The probability that at least one trial lands there.

    Returns
    -------
    int
        59 for the defaults, whatever the number of parameters.
    """
    for name, share in (("top", top), ("confidence", confidence)):
        if not 0 < share < 1:
            raise ValueError(f"{name} must lie between 0 and 1, not {share!r}: write 5% as 0.05.")

    # All of n trials miss with the probability (1 - top) ** n, and this solves that for 1 - confidence.
    n_trials = math.log1p(-confidence) / math.log1p(-top)
    n_trials = round(n_trials, 9)  # Otherwise a rounding error just above a whole number would add a trial.
    return max(1, math.ceil(n_trials))
