"""The global random generators, NumPy's and Python's, from which estimators without a seed draw."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from tuner_core.process.overlap import Overlapping
from tuner_core.process.turns import Turns

_turns = Turns(patience=5)


class GeneratorState(NamedTuple):
    """Where both generators stand."""

    numpy: Any
    python: Any

    @classmethod
    def now(cls) -> "GeneratorState":
        """Return the present state."""
        return cls(np.random.get_state(legacy=False), random.getstate())

    def has_moved(self) -> bool:
        """Tell whether anything was drawn since."""
        return random.getstate() != self.python or not _same(np.random.get_state(legacy=False), self.numpy)

    def restore(self) -> None:
        """Put the generators back here."""
        np.random.set_state(self.numpy)
        random.setstate(self.python)


@contextmanager
def seeded_generators(seed: int | None) -> Iterator[None]:
    """Seed both generators, and keep other searches' threads away from them. Without a seed, do neither."""
    if seed is None:
        yield
        return
    with _turns.take():
        np.random.seed(seed)
        random.seed(seed)
        yield


@contextmanager
def kept_generators() -> Iterator[None]:
    """Leave both generators as they were, also after searches that overlap in threads."""
    # The second is for a search within a fit, which must go on with the numbers that it was seeded for.
    with _as_the_first_found_them, contextmanager(_put_back)():
        yield


def _put_back() -> Iterator[None]:
    state = GeneratorState.now()
    try:
        yield
    finally:
        with _turns.take():
            state.restore()


_as_the_first_found_them = Overlapping(_put_back)


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, dict):
        return all(_same(value, second[name]) for name, value in first.items())
    return bool((first == second).all() if isinstance(first, np.ndarray) else first == second)
