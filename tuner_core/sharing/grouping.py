"""Find which candidates of one part a shortcut can fit together, and which smaller sizes come free with a fit.

Candidates form a *group* if they get the same rows, and differ only in parameters that the shortcut lets vary. One of
those may be a *size*, such as a forest's `n_estimators`, whose smaller values can be cut from a fit with a larger one.
"""

import bisect
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from tuner_core.basics.values import is_count
from tuner_core.contracts.protocols import Shortcut
from tuner_core.model.building import configure
from tuner_core.model.early_stopping import stops_early
from tuner_core.model.folds import FoldShape
from tuner_core.sharing.faults import skipping
from tuner_core.sharing.graph import GroupPlace, Node
from tuner_core.space.space import Params, Space

logger = logging.getLogger("tuner_core")

# These parameters choose which code fits a model, so a shortcut is checked anew for each of their values.
_SOLVER_PARAMETERS = ("kernel", "solver", "svd_solver", "tree_method")

# The smaller sizes that are scored for free, as shares of the candidate's own. More would cost predictions, and have
# been found to gain nothing.
_SHARES = (0.68, 0.44, 0.26, 0.13)
_GRID_POINTS = 50  # A dimension whose values can't be listed offers this many sizes.


def varying_parameters(name: str, shortcuts: dict[str, Shortcut], estimator: Any) -> frozenset[str]:
    """Return the parameters in which a named shortcut lets a group differ. There are none if it doesn't apply."""
    with skipping(name, shortcuts):
        parameters = shortcuts[name].parameters(estimator)
        return frozenset(parameters or ())
    return frozenset()  # The shortcut has raised an error, and `skipping` has removed it.


class _Membership(NamedTuple):
    """Where a candidate belongs under one shortcut, whatever its size.

    Attributes
    ----------
    common : str
        A key for its fixed parameters and the shortcut's label, which the rest of its group has too.
    check_key : str
        Equal for groups that share one check of the shortcut against plain fits.
    order : tuple
        Where it comes in its group.
    """

    common: str
    check_key: str
    order: tuple[Any, ...]


class Grouper:
    """Puts the candidates of one part into groups.

    Parameters
    ----------
    estimator : estimator
        The unfitted part, without any candidate's parameters.
    part_key : str
        How keys name the part.
    shortcuts : dict
        All of the search's shortcuts, by name. One that fails is removed from this very dict, and so for all parts.
    shape : FoldShape or None
        What decides whether a model stops by rows that are set aside.
    """

    def __init__(
        self,
        estimator: Any,
        part_key: str,
        shortcuts: dict[str, Shortcut],
        space: Space,
        seed: int | None,
        shape: FoldShape | None,
    ) -> None:
        self._estimator = estimator
        self._part_key = part_key
        self._shortcuts = shortcuts
        self._space = space
        self._seed = seed
        self._shape = shape
        self._memberships: dict[tuple[str, str], _Membership | None] = {}

        self._varying_by_shortcut: dict[str, frozenset[str]] = {}
        for name in list(shortcuts):
            if varying := varying_parameters(name, shortcuts, estimator):
                self._varying_by_shortcut[name] = varying

    def group_of(self, params: Params, sources_key: str) -> GroupPlace | None:
        """Return a candidate's group under the shortcut that covers most of its parameters, if any applies.

        `sources_key` names the nodes that feed it, since only candidates with the same rows can be fitted together.
        """

        def n_covered(name: str) -> int:
            return len(self._varying_by_shortcut[name].intersection(params))

        for name in sorted(self._varying_by_shortcut, key=n_covered, reverse=True):
            group = self._group_under(name, params, sources_key)
            if group is not None:
                return group
        return None

    def _group_under(self, name: str, params: Params, sources_key: str) -> GroupPlace | None:
        shortcut = self._shortcuts.get(name)
        if shortcut is None:  # It has failed in the meantime.
            return None
        covered = self._varying_by_shortcut[name].intersection(params)
        speeds_up_single_fits = hasattr(shortcut, "quicker_from")
        if not covered and not speeds_up_single_fits:
            return None

        size_parameter = getattr(shortcut, "size_parameter", None)
        size = 0
        if size_parameter in params:
            if not is_count(params[size_parameter]):
                return None
            size = int(params[size_parameter])

        # Candidates that differ only in size belong together, so the shortcut is asked about only one of them.
        params_but_size = {key: value for key, value in params.items() if key != size_parameter}
        membership_key = (name, self._space.key(params_but_size))
        if membership_key not in self._memberships:
            self._memberships[membership_key] = self._find_membership(name, params)
        membership = self._memberships[membership_key]
        if membership is None:
            return None

        return GroupPlace(
            key=f"{name}:{self._part_key}({membership.common})<{sources_key}>",
            shortcut=shortcut,
            name=name,
            check_key=membership.check_key,
            size=size,
            by_size_alone=covered <= {size_parameter},
            order=membership.order,
        )

    def _find_membership(self, name: str, params: Params) -> _Membership | None:
        """Return where a candidate belongs, if the shortcut still applies once its parameters are set."""
        try:
            estimator = configure(self._estimator, params, self._seed)
        except Exception:  # The user's estimator may raise anything. Its fit will say what is wrong.
            logger.debug("A candidate could not be built in order to find its group.", exc_info=True)
            return None
        # A shortcut knows nothing of the rows to stop by.
        if stops_early(estimator, fit_params={}, shape=self._shape):
            return None

        still_varying = varying_parameters(name, self._shortcuts, estimator)
        if not still_varying.issuperset(self._varying_by_shortcut[name]):
            return None
        with skipping(name, self._shortcuts):
            return self._ask_shortcut(name, estimator, params)
        return None

    def _ask_shortcut(self, name: str, estimator: Any, params: Params) -> _Membership | None:
        """Return a membership by the shortcut's optional `group` and `order`, or None if it declines the candidate."""
        shortcut = self._shortcuts[name]
        varying = self._varying_by_shortcut[name]
        group_label = shortcut.group(estimator) if hasattr(shortcut, "group") else ""
        if group_label is None:
            return None
        fixed_params = {key: value for key, value in params.items() if key not in varying}
        common = f"{self._space.key(fixed_params)}|{group_label}"

        # A group has one verdict, so what may differ within it is no part of the check's key.
        solvers = [getattr(estimator, key, None) for key in _SOLVER_PARAMETERS if key not in varying]
        check_key = repr([name, type(estimator).__name__, *solvers])
        order = tuple(shortcut.order(estimator)) if hasattr(shortcut, "order") else ()
        return _Membership(common, check_key, order)


def free_values(root: Node, space: Space) -> list[Params]:
    """Return some candidates of the space that differ from a given one only in a smaller size, largest first.

    `root` is the node of the given candidate's whole estimator.
    """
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
    """Return, in rising order, the whole numbers that the space offers a candidate for a parameter."""
    # A space may be a list of dicts, its alternatives, and the candidate comes from one of them.
    index = space.alternative_of(params) or 0
    dimension = space.alternatives[index][name]
    grid = dimension.grid(_GRID_POINTS)
    if isinstance(grid, range) and grid.step > 0:  # It is in order already.
        return grid
    return sorted(filter(is_count, grid))
