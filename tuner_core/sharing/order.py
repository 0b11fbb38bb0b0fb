"""Put candidates in the order in which they can share the most."""

import itertools
from collections.abc import Iterator, Sequence

from tuner_core.sharing.graph import TrialGraph


def bundles(graphs: Sequence[TrialGraph]) -> Iterator[tuple[TrialGraph, ...]]:
    """Yield the candidates that share their first fit: depth first, and within a group the largest first."""
    by_first_key: dict[str, list[TrialGraph]] = {}
    for graph in graphs:
        by_first_key.setdefault(graph.keys[0], []).append(graph)
    for bundle in by_first_key.values():
        yield tuple(bundle) if len(bundle) == 1 else _depth_first(bundle)


def _depth_first(bundle: Sequence[TrialGraph]) -> tuple[TrialGraph, ...]:
    first_seen: dict[str, int] = {}

    def place(graph: TrialGraph) -> list[int]:
        places = []
        for key, node in zip(graph.keys, graph.nodes, strict=True):
            places.append(first_seen.setdefault(key, len(first_seen)))
            places.append(-node.group.size if node.group else 0)
            places.append(first_seen.setdefault(node.key, len(first_seen)))
        return places

    return tuple(sorted(bundle, key=place))


def cheapest_cut(bundle: Sequence[TrialGraph]) -> int | None:
    """Return where to cut a bundle in two so that the least work is repeated, or None if it is one fit."""
    cuts = [
        (len(set(before.keys) & set(after.keys)), abs(2 * at - len(bundle)), at)
        for at, (before, after) in enumerate(itertools.pairwise(bundle), 1)
        if before.keys != after.keys
    ]
    return min(cuts)[2] if cuts else None
