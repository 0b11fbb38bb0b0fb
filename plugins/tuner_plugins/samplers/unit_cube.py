"""The points of the unit cube that a Bayesian sampler chooses among, and how its Gaussian process sees them.

`Space.decode` turns a point into a candidate. Each parameter has an axis of the cube. A space that is a list of dicts
has an *alternative* for each dict, and the first axis then chooses among those. A space's `where` is the user's rule
for which candidates are allowed.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner_core import Dimension, Space, Trial
from tuner_plugins.samplers.gaussian import Array

_MOST_ONE_HOT = 20  # A choice among more values than this gets a single column.
_MOST_ROUNDED = 50  # A dimension with more values than this is treated as continuous.
_N_BINS = 200  # Coordinates are rounded by a table of this length, which spares decoding each one.

_N_LEADERS = 5  # Points are drawn around this many of the best trials.
_STEP_SIZES = (0.03, 0.1, 0.25)  # Each point takes one of these as its standard deviation from its leader.
_SHARE_REDRAWN = 0.1  # This share of those points' coordinates is drawn afresh, from anywhere between 0 and 1.
_N_ELITE = 20  # In a long search, the spread of this many best trials says how far from them to look.


def draw_points(space: Space, ranked: Array, size: int, rng: np.random.Generator) -> Array:
    """Return `size` points near the best of those tried, at several distances, and a third as many from anywhere.

    `ranked` has the points that have been tried, the best first.
    """
    leaders = ranked[:_N_LEADERS]
    centres = leaders[rng.integers(len(leaders), size=size)]
    steps = rng.normal(size=centres.shape)
    step_sizes = rng.choice(_STEP_SIZES, size=(size, 1))
    near = centres + steps * step_sizes

    is_redrawn = rng.random(near.shape) < _SHARE_REDRAWN
    near = np.where(is_redrawn, rng.random(near.shape), near)

    # A search of few, wide batches must close in quickly, at the scale that its best trials have reached.
    if len(ranked) >= 3 * _N_ELITE:
        n_replaced = 2 * size // 5
        near[:n_replaced] = _draw_like(ranked[:_N_ELITE], n_replaced, rng)

    anywhere = rng.random((size // 3, space.n_dims))
    return np.vstack([near.clip(0, 1), anywhere])


def _draw_like(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Return normal draws with the mean and the covariance of some points. About half are pulled towards the mean."""
    centre = points.mean(axis=0)
    # A sum of the points' deviations with standard normal weights, over the root of their number, has their covariance.
    weights = rng.normal(size=(count, len(points)))
    steps = weights @ (points - centre) / np.sqrt(len(points))
    step_sizes = rng.choice([0.3, 1], size=(count, 1))
    draws: Array = centre + steps * step_sizes
    return draws


def allowed_points(space: Space, points: Array) -> Array:
    """Return the points that `where` allows.

    The others are never tried, so the Gaussian process stays uncertain about them, and would keep favouring them.
    """
    if not space.where:
        return points
    is_allowed = [space.allows(space.decode(point)) for point in points]
    return points[is_allowed]


def free_axes(space: Space, history: Sequence[Trial], families: set[int]) -> list[int]:
    """Return the axes on which these families' free trials differ from the proposed ones, such as `n_estimators`."""
    # A family is known by the number of its proposed trial.
    proposed = {trial.number: trial.params for trial in history if trial.number in families}
    free_names = set()
    for trial in history:
        if not trial.is_free or trial.family not in proposed:
            continue
        for name, value in trial.params.items():
            # A free trial holds the proposed trial's very objects, except for the value that was changed.
            if value is not proposed[trial.family][name]:
                free_names.add(name)
    return [axis for name, axis in _axis_by_name(space).items() if name in free_names]


def model_inputs(space: Space, points: Array) -> Array:
    """Return a row for each point, as the Gaussian process should see it.

    Numbers keep their coordinate. Choices and alternatives have no order, so they are one-hot encoded. A parameter that
    a point's alternative lacks gets a constant, so that it adds no distance between such points.
    """
    columns: list[NDArray[Any]] = []
    n_alternatives = len(space.alternatives)
    if n_alternatives > 1:
        chosen = (points[:, 0] * n_alternatives).astype(int).clip(max=n_alternatives - 1)
        columns += [chosen == index for index in range(n_alternatives)]
    else:
        chosen = np.zeros(len(points), int)

    axis_by_name = _axis_by_name(space)
    for index, alternative in enumerate(space.alternatives):
        is_active = chosen == index
        for name, dimension in alternative.items():
            coordinates = points[:, axis_by_name[name]]
            columns += _input_columns(dimension, coordinates, is_active)
    return np.array(columns, dtype=float).T


def _input_columns(dimension: Dimension, coordinates: Array, is_active: NDArray[np.bool_]) -> list[NDArray[Any]]:
    """Return the columns for one parameter. `is_active` says which points lie in its alternative."""
    size = dimension.size
    if size == 1:
        return []
    if not dimension.numeric and 2 < size <= _MOST_ONE_HOT:
        chosen = _bin_indices(coordinates, size)
        return [is_active & (chosen == index) for index in range(int(size))]

    if size <= _MOST_ROUNDED:  # Points that decode to the same value must look the same.
        bin_centres = (np.arange(_N_BINS) + 0.5) / _N_BINS
        rounded = np.array([dimension.encode(dimension.decode(centre)) for centre in bin_centres])
        coordinates = rounded[_bin_indices(coordinates, _N_BINS)]
    return [np.where(is_active, coordinates, 0.5)]


def _bin_indices(coordinates: Array, n_bins: float) -> NDArray[np.int_]:
    """Return the bin of each coordinate, when the range from 0 to 1 is divided evenly."""
    return np.minimum(coordinates * n_bins, n_bins - 1).astype(int)


def _axis_by_name(space: Space) -> dict[str, int]:
    first_axis = space.n_dims - len(space.dimensions)  # It is 1 if an axis chooses the alternative.
    return {name: axis for axis, name in enumerate(space.dimensions, first_axis)}
