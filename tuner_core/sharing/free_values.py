"""The smaller sizes that come free with a candidate's fit."""

import bisect
from collections.abc import Sequence

from tuner_core.basics.values import is_count
from tuner_core.sharing.graph import Node
from tuner_core.space.space import Params, Space

# The smaller sizes, as shares of the candidate's own. More of them cost predictions, and gained nothing.
_SHARES = (0.68, 0.44, 0.26, 0.13)
_GRID_POINTS = 50


def free_values(root: Node, space: Space) -> list[Params]:
    """Return some candidates of the space that differ from the one at `root` only in a smaller size, largest first."""
    model_node = root.last
    group = model_node.group
    if not group or not group.size:
        return []
    name = model_node.path + getattr(group.shortcut, "size_parameter", "")
    sizes = _sizes_in_space(space, root.params, name)

    # Each share is rounded up to a size that the space has.
    own_size = root.params[name]
    positions = {bisect.bisect_left(sizes, share * own_size) for share in _SHARES}
    candidates = []
    for position in sorted(positions, reverse=True):
        if position < len(sizes) and sizes[position] < own_size:
            candidates.append({**root.params, name: sizes[position]})
    return candidates


def _sizes_in_space(space: Space, params: Params, name: str) -> Sequence[int]:
    """Return, in rising order, the whole numbers that a candidate's alternative of the space has for a parameter."""
    index = space.alternative_of(params) or 0
    dimension = space.alternatives[index][name]
    grid = dimension.grid(_GRID_POINTS)
    if isinstance(grid, range) and grid.step > 0:  # It is in order already.
        return grid
    return sorted(filter(is_count, grid))
