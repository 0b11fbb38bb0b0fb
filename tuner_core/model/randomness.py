"""The global random generators, from which some estimators draw."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tuner_core.process.overlap import Overlapping


@contextmanager
def kept_generators() -> Iterator[None]:
    """Leave NumPy's global generator and Python's as they were, also after searches that overlap in threads."""
    # The second is for a search within a fit, which must go on with the numbers that it was seeded for.
    with _as_the_first_found_them, contextmanager(_put_back)():
        yield


def _put_back() -> Iterator[None]:
    numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


_as_the_first_found_them = Overlapping(_put_back)
