"""The global random generators, NumPy's, Python's and PyTorch's, from which estimators without a seed draw."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tuner_core.process.concurrency import SharedContext, Turns
from tuner_core.process.first_import import once_imported

# All threads draw from the same generators, so only one at a time may seed and use them. A thread stops waiting
# for its turn once the holder has been idle for `patience` seconds.
_turns = Turns(patience=5)


class GeneratorState(NamedTuple):
    """The states of the three generators. That of PyTorch is None until it is imported."""

    numpy: Any
    python: Any
    torch: Any

    @classmethod
    def now(cls) -> "GeneratorState":
        """Return the present state."""
        generator = _torch_generator()
        torch_state = None if generator is None else generator.get_state()
        numpy_state = np.random.get_state(legacy=False)
        return cls(numpy_state, random.getstate(), torch_state)

    def has_moved(self) -> bool:
        """Tell whether any of the generators has left this state, as by drawing a number."""
        if random.getstate() != self.python:
            return True
        if not _are_equal(np.random.get_state(legacy=False), self.numpy):
            return True

        generator = _torch_generator()
        if generator is None:
            return False
        if self.torch is None:  # PyTorch has been imported since.
            return True
        return not generator.get_state().equal(self.torch)

    def restore(self) -> None:
        """Put the generators back into this state."""
        np.random.set_state(self.numpy)
        random.setstate(self.python)
        if self.torch is not None:
            _torch_generator().set_state(self.torch)


@contextmanager
def seeded_generators(seed: int | None) -> Iterator[None]:
    """Seed the generators, and keep other searches' threads away from them. Without a seed, do neither."""
    if seed is None:
        yield
        return

    seed_torch = partial(_seed_torch, seed)
    with _turns.take(), once_imported("torch", seed_torch):
        np.random.seed(seed)
        random.seed(seed)
        yield


def unseed_generators() -> None:
    """Start the generators afresh, so that an unseeded search doesn't go on with the numbers of a seeded one."""
    np.random.seed()
    random.seed()
    _unseed_torch()


def _torch_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


def _seed_torch(seed: int, torch: Any) -> None:
    if torch.cuda.is_available() or torch.backends.mps.is_available():
        torch.manual_seed(seed)
    else:  # To seed devices that aren't there takes longer than a tiny fit.
        torch.default_generator.manual_seed(seed)


def _unseed_torch() -> None:
    generator = _torch_generator()
    if generator is not None:
        generator.seed()


@contextmanager
def kept_generators() -> Iterator[None]:
    """Leave the generators as they were, also after searches that overlap in threads."""
    # Each search also restores the state that it found, because it may be running within a fit of another search. That
    # fit must go on with the numbers that it was seeded for.
    with _restored_after_last_search, _restored_after_this_search():
        yield


def _restore_on_exit() -> Iterator[None]:
    """Put the generators back as they were on entry. Both contexts below are made from this function."""
    state = GeneratorState.now()
    try:
        yield
    finally:
        with _turns.take():
            state.restore()
            if state.torch is None:  # A fit may have imported PyTorch, which was then seeded.
                _unseed_torch()


_restored_after_last_search = SharedContext(_restore_on_exit)
_restored_after_this_search = contextmanager(_restore_on_exit)


def _are_equal(first: Any, second: Any) -> bool:
    """Compare two states of NumPy's generator, which are nested dicts that hold arrays."""
    if isinstance(first, dict):
        return all(_are_equal(value, second[name]) for name, value in first.items())
    if isinstance(first, np.ndarray):
        return bool((first == second).all())
    return bool(first == second)
