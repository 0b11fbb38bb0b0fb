"""Put candidates in the order in which they can share the most."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from tuner_core.sharing.graph import TrialGraph


def bundles(graphs: Sequence[TrialGraph]) -> Iterator[tuple[TrialGraph, ...]]:
    """Yield the candidates that share their first fit: depth first, and a group in its own order."""
    by_first_key: dict[str, list[TrialGraph]] = {}
    for graph in graphs:
        by_first_key.setdefault(graph.keys[0], []).append(graph)
    for bundle in by_first_key.values():
        yield tuple(bundle) if len(bundle) == 1 else _depth_first(bundle)


def _depth_first(bundle: Sequence[TrialGraph]) -> tuple[TrialGraph, ...]:
    first_seen: dict[str, int] = {}

    def place(graph: TrialGraph) -> list[Any]:
        places: list[Any] = []
        for key, node in zip(graph.keys, graph.nodes, strict=True):
            places.append(first_seen.setdefault(key, len(first_seen)))
            places.append((node.group.order, -node.group.size) if node.group else ())
            places.append(first_seen.setdefault(node.key, len(first_seen)))
        return places

    return tuple(sorted(bundle, key=place))


def cheapest_cut(bundle: Sequence[TrialGraph]) -> int | None:
    """Return where to cut a bundle in two so that the least work is repeated, or None if it is one fit."""
    cuts = [
        (_in_common(before, after), abs(2 * at - len(bundle)), at)
        for at, (before, after) in enumerate(itertools.pairwise(bundle), 1)
        if before.keys != after.keys or before.orders != after.orders
    ]
    return min(cuts)[2] if cuts else None


def _in_common(first: TrialGraph, second: TrialGraph) -> tuple[int, int]:
    """Return how many fits or groups two candidates share, and then how far their orders agree."""
    pairs = zip(itertools.chain(*first.orders), itertools.chain(*second.orders), strict=False)
    agreeing = itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)
    return len(set(first.keys) & set(second.keys)), len(list(agreeing)) if first.keys == second.keys else 0
