"""Put candidates in the order in which they can share the most."""

import itertools
from collections.abc import Iterator, Sequence

from tuner_core.sharing.graph import Candidate


def clusters(candidates: Sequence[Candidate]) -> Iterator[tuple[Candidate, ...]]:
    """Yield the candidates that share their first fit: depth first, and within a group the largest first."""
    by_first_key: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        by_first_key.setdefault(candidate.keys[0], []).append(candidate)
    for cluster in by_first_key.values():
        yield tuple(cluster) if len(cluster) == 1 else _depth_first(cluster)


def _depth_first(cluster: Sequence[Candidate]) -> tuple[Candidate, ...]:
    first_seen: dict[str, int] = {}

    def place(candidate: Candidate) -> list[int]:
        places = []
        for key, node in zip(candidate.keys, candidate.nodes, strict=True):
            places.append(first_seen.setdefault(key, len(first_seen)))
            places.append(-node.group.size if node.group else 0)
            places.append(first_seen.setdefault(node.key, len(first_seen)))
        return places

    return tuple(sorted(cluster, key=place))


def cheapest_cut(cluster: Sequence[Candidate]) -> int | None:
    """Return where to cut a cluster in two so that the least work is repeated, or None if it is one fit."""
    cuts = [
        (len(set(before.keys) & set(after.keys)), abs(2 * at - len(cluster)), at)
        for at, (before, after) in enumerate(itertools.pairwise(cluster), 1)
        if before.keys != after.keys
    ]
    return min(cuts)[2] if cuts else None
