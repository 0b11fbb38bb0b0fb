"""The smaller sizes that come free with a candidate's fit."""

import bisect

from tuner_core.basics.values import is_count
from tuner_core.sharing.graph import Node
from tuner_core.space.space import Params, Space

_SHARES = (0.68, 0.44, 0.26, 0.13)  # of the candidate's own size; more cost predictions, and gained nothing


def free_values(root: Node, space: Space) -> list[Params]:
    """Return some candidates of the space that differ from the one at `root` only in a smaller size."""
    params, model = root.params, root.last
    if not model.group or not model.group.size:
        return []
    name = model.path + getattr(model.group.shortcut, "size_parameter", "")
    grid = space.alternatives[space.alternative_of(params) or 0][name].grid(50)
    sizes = grid if isinstance(grid, range) and grid.step > 0 else sorted(filter(is_count, grid))
    places = {bisect.bisect_left(sizes, share * params[name]) for share in _SHARES}
    smaller = [sizes[place] for place in sorted(places, reverse=True) if place < len(sizes)]
    return [{**params, name: size} for size in smaller if size < params[name]]
