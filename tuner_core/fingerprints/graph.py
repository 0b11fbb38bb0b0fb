"""Hash a value with all that it refers to, in linear time and without recursion."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

from tuner_core.basics.values import ATOMS

_PLAIN = ATOMS | {date, Decimal}  # the repr says it all


def hash_text(text: str) -> str:
    """Return a short digest of a text."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


@dataclass(slots=True)
class _Visit:
    """A value that is being hashed. Holding it keeps its id from being reused."""

    value: Any
    parts: Iterator[Any]
    texts: list[str]
    digest: str = ""
    label: str = ""  # how its own parts refer back to it


def hash_graph(root: Any, parts_of: Callable[[Any], Iterable[Any]]) -> str:
    """Return a digest of `root`, where `parts_of` breaks a value into the simpler values that define it.

    Each object is visited once. Outside a cycle, it makes no difference whether equal parts are one object or copies.
    """
    visits: dict[int, _Visit] = {}
    path = [_Visit(None, iter([root]), [])]
    while True:
        visit = path[-1]
        for part in visit.parts:
            if type(part) in _PLAIN:
                visit.texts.append(repr(part))
            elif known := visits.get(id(part)):
                if not known.digest and not known.label:
                    known.label = f"<cycle {len(visits)} {len(path)} {len(visit.texts)}>"
                visit.texts.append(known.digest or known.label)
            elif type(part) in (list, tuple) and set(map(type, part)) <= _PLAIN:
                visits[id(part)] = _Visit(part, iter(()), [], hash_text(repr(part)))
                visit.texts.append(visits[id(part)].digest)
            else:
                visits[id(part)] = _Visit(part, iter(parts_of(part)), [])
                path.append(visits[id(part)])
                break
        else:
            if type(visit.value) in (set, frozenset):
                visit.texts.sort()
            visit.digest = hash_text(f"{visit.label}({','.join(visit.texts)})")
            visit.texts.clear()
            path.pop()
            if not path:
                return visit.digest
            path[-1].texts.append(visit.digest)
