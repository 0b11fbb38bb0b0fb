"""Digests that tell whether two values are the same."""

from typing import Any

from tuner_core.fingerprints.graph import hash_graph, hash_text
from tuner_core.fingerprints.packages import Packages
from tuner_core.fingerprints.pieces import Detail, Outline

# For each fingerprint that a search of this process left behind, the one that the search began with.
_BEFORE_FITS: dict[str, str] = {}


def outline(value: Any) -> str:
    """Return a cheap digest that tells a value from others in this process. Code that has a name counts by it."""
    return hash_graph(value, Outline())


def fingerprint(value: Any, packages: Packages | None = None) -> str:
    """Return a digest of a value and of all the code behind it. In any doubt, it equals no other."""
    packages = packages or Packages()
    detail = Detail(packages)
    digest = hash_graph(value, detail)
    return hash_text(" ".join([digest, *packages.digests(detail.modules)]))


class Fingerprints:
    """The fingerprints of one search.

    Fits may fill a cache, count their calls or import a module. That doesn't make the code other code, so the state
    in which a search leaves a value gets the fingerprint that the value had before. Any further change gets another.
    """

    def __init__(self) -> None:
        self._packages = Packages()
        self._taken: list[tuple[Any, str]] = []

    def of_data(self, value: Any) -> str:
        """Return the fingerprint of a value that fits don't change."""
        return fingerprint(value, self._packages)

    def of_code(self, value: Any) -> str:
        """Return the fingerprint of a value whose code may keep state."""
        digest = self.of_data(value)
        digest = _BEFORE_FITS.get(digest, digest)
        self._taken.append((value, digest))
        return digest

    def settle(self) -> None:
        """Note the state that the fits left. Files aren't read again, so an edit made meanwhile is still seen."""
        for value, before in self._taken:
            if (after := self.of_data(value)) != before:
                _BEFORE_FITS[after] = before
