"""Digests that tell whether two values are the same.

A value is broken into simpler pieces, as `pieces.py` describes, and those into theirs, down to numbers and strings.
Its digest is a hash of the digests of its pieces.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

from tuner_core.basics.values import ATOMS
from tuner_core.fingerprints.packages import Packages
from tuner_core.fingerprints.pieces import FingerprintPieces, OutlinePieces

_PLAIN_TYPES = ATOMS | {date, Decimal}  # The repr of these says all about them.

# This maps the fingerprint that a value had after a search in this process to the one that it had before that search.
_BEFORE_FITS: dict[str, str] = {}


def outline(value: Any) -> str:
    """Return a cheap digest that tells a value from others in this process. Importable code counts by its name."""
    return _hash_graph(value, OutlinePieces())


def fingerprint(value: Any, packages: Packages | None = None) -> str:
    """Return a digest of a value and of all the code behind it, which can be compared with another process's.

    If some piece of the value can't be inspected, the digest equals no other. Pass the same `packages` to several
    calls to have each package's files read only once.
    """
    if packages is None:
        packages = Packages()
    pieces_of = FingerprintPieces(packages)
    value_digest = _hash_graph(value, pieces_of)
    package_digests = packages.digests(pieces_of.modules)  # The walk has noted the modules that it met.
    return _hash_text(" ".join([value_digest, *package_digests]))


class Fingerprints:
    """The fingerprints of one search.

    Fits may fill a cache, count their calls or import a module. That changes the fingerprint of the code, though
    nobody has edited it, and the next search couldn't resume. So `settle` notes each value's new fingerprint, and later
    searches in this process replace it with the original. A change that is made after that is still seen.
    """

    def __init__(self) -> None:
        self._packages = Packages()
        self._code_fingerprints: list[tuple[Any, str]] = []

    def of_data(self, value: Any) -> str:
        """Return the fingerprint of a value that fits don't change."""
        return fingerprint(value, self._packages)

    def of_code(self, value: Any) -> str:
        """Return the fingerprint of a value whose code may keep state."""
        digest = self.of_data(value)
        digest = _BEFORE_FITS.get(digest, digest)
        self._code_fingerprints.append((value, digest))
        return digest

    def settle(self) -> None:
        """Note the state that the fits left. Files aren't read again, so an edit made meanwhile is still seen."""
        for value, before in self._code_fingerprints:
            after = self.of_data(value)
            if after != before:
                _BEFORE_FITS[after] = before


@dataclass(slots=True)
class _Visit:
    """A value that is being hashed, or has been."""

    value: Any  # Holding the value keeps its id from being reused.
    remaining_pieces: Iterator[Any]
    texts: list[str]  # The repr or the digest of each piece so far.
    digest: str = ""  # This is empty until all pieces are hashed.
    cycle_label: str = ""  # This stands in for the digest where the value is among its own pieces.


def _hash_graph(root: Any, pieces_of: Callable[[Any], Iterable[Any]]) -> str:
    """Return a digest of `root`, where `pieces_of` breaks a value into the simpler values that define it.

    The walk is depth first, with a stack of its own, so that no nesting is too deep for it. Each object is visited
    once. Outside a cycle, it makes no difference whether equal pieces are one object or copies.
    """
    visits: dict[int, _Visit] = {}  # The key is the id of the value.
    stack = [_Visit(value=None, remaining_pieces=iter([root]), texts=[])]  # The root is this visit's only piece.
    while True:
        visit = stack[-1]
        for piece in visit.remaining_pieces:
            if type(piece) in _PLAIN_TYPES:
                visit.texts.append(repr(piece))
            elif earlier := visits.get(id(piece)):
                if not earlier.digest and not earlier.cycle_label:
                    # The piece is still being hashed, so it holds itself. Any label will do that is unique in this
                    # walk and the same in every process, which an id isn't. So the walk's position is taken.
                    earlier.cycle_label = f"<cycle {len(visits)} {len(stack)} {len(visit.texts)}>"
                visit.texts.append(earlier.digest or earlier.cycle_label)
            elif type(piece) in (list, tuple) and set(map(type, piece)) <= _PLAIN_TYPES:
                digest = _hash_text(repr(piece))  # A sequence of plain values is hashed in one go.
                visits[id(piece)] = _Visit(piece, iter(()), [], digest)
                visit.texts.append(digest)
            else:
                inner_visit = _Visit(piece, iter(pieces_of(piece)), [])
                visits[id(piece)] = inner_visit
                stack.append(inner_visit)
                break  # This loop goes on from here once the piece has its digest.
        else:  # No pieces remain, so this value gets its digest, which goes to the value that holds it.
            _finish(visit)
            stack.pop()
            if not stack:
                return visit.digest
            stack[-1].texts.append(visit.digest)


def _finish(visit: _Visit) -> None:
    """Set the digest of a value whose pieces are all hashed."""
    if type(visit.value) in (set, frozenset):
        visit.texts.sort()
    joined = ",".join(visit.texts)
    # The label goes into the value's own digest too, to show which of the enclosing values a cycle leads back to.
    visit.digest = _hash_text(f"{visit.cycle_label}({joined})")
    visit.texts.clear()


def _hash_text(text: str) -> str:
    """Return a digest of 128 bits, in hexadecimal."""
    data = text.encode(errors="surrogatepass")
    return hashlib.sha256(data).hexdigest()[:32]
