"""Put candidates in the order in which they can share the most.

A *bundle* is the candidates that share their first fit, such as a pipeline's first step. A *group* is the nodes that
a shortcut fits together.

A candidate's graph has an entry for each node in `keys` and in `orders`. Nodes with equal keys share work, and a node's
order says where it comes in its group. Candidates whose `keys` and `orders` are all equal cost one fit together.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tuner_core.sharing.graph import TrialGraph


def bundles(graphs: Sequence[TrialGraph]) -> Iterator[tuple[TrialGraph, ...]]:
    """Yield each bundle, with its candidates in the order in which they should run."""
    by_first_key: dict[str, list[TrialGraph]] = {}
    for graph in graphs:
        by_first_key.setdefault(graph.keys[0], []).append(graph)

    for bundle in by_first_key.values():
        if len(bundle) == 1:
            yield tuple(bundle)
        else:
            yield _depth_first(bundle)


def _depth_first(bundle: Sequence[TrialGraph]) -> tuple[TrialGraph, ...]:
    """Sort candidates by their first node, then by their second, and so on, so that those which share are adjacent.

    Nodes and groups come in the order in which they first appear. Within a group, nodes come in the shortcut's order.
    If that ties, the largest size comes first, such as the forest with the most trees.
    """
    ranks: dict[str, int] = {}

    def rank_of(key: str) -> int:
        return ranks.setdefault(key, len(ranks))

    def sort_key(graph: TrialGraph) -> list[Any]:
        levels: list[Any] = []
        for shared_key, node in zip(graph.keys, graph.nodes, strict=True):
            group = node.group
            within_group = (group.order, -group.size) if group else ()
            levels += (rank_of(shared_key), within_group, rank_of(node.key))
        return levels

    return tuple(sorted(bundle, key=sort_key))


class _Cut(NamedTuple):
    """A position at which a bundle could be cut in two. The lowest of these tuples is the best cut.

    Attributes
    ----------
    n_shared_keys : int
        How many fits or groups the candidates on either side share.
    n_shared_order : int
        If they share all of those: how many leading values their `orders` have in common.
    imbalance : int
        How many more candidates one half has than the other.
    """

    n_shared_keys: int
    n_shared_order: int
    imbalance: int
    position: int


def cheapest_cut(bundle: Sequence[TrialGraph]) -> int | None:
    """Return where to cut a bundle in two so that the least work is repeated, or None if it is one fit."""
    cuts = []
    for position, (before, after) in enumerate(itertools.pairwise(bundle), 1):
        n_shared_order = 0
        if before.keys == after.keys:
            if before.orders == after.orders:  # One fit answers for both.
                continue
            n_shared_order = _n_agreeing_values(before, after)
        shared_keys = set(before.keys) & set(after.keys)
        imbalance = abs(2 * position - len(bundle))
        cuts.append(_Cut(len(shared_keys), n_shared_order, imbalance, position))

    if not cuts:
        return None
    return min(cuts).position


def _n_agreeing_values(first: TrialGraph, second: TrialGraph) -> int:
    """Return how many values the orders of two candidates have in common before they first differ."""
    first_values = itertools.chain.from_iterable(first.orders)
    second_values = itertools.chain.from_iterable(second.orders)
    count = 0
    for first_value, second_value in zip(first_values, second_values, strict=False):
        if first_value != second_value:
            break
        count += 1
    return count
