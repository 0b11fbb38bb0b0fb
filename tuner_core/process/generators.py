"""The global random generators, NumPy's, Python's and PyTorch's, from which estimators without a seed draw."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tuner_core.process.first_import import once_imported
from tuner_core.process.overlap import Overlapping
from tuner_core.process.turns import Turns

_turns = Turns(patience=5)


class GeneratorState(NamedTuple):
    """Where the generators stand. PyTorch has none until it is imported."""

    numpy: Any
    python: Any
    torch: Any

    @classmethod
    def now(cls) -> "GeneratorState":
        """Return the present state."""
        generator = _torch_generator()
        torch_state = None if generator is None else generator.get_state()
        return cls(np.random.get_state(legacy=False), random.getstate(), torch_state)

    def has_moved(self) -> bool:
        """Tell whether anything was drawn since."""
        if random.getstate() != self.python or not _same(np.random.get_state(legacy=False), self.numpy):
            return True
        generator = _torch_generator()
        return generator is not None and (self.torch is None or not generator.get_state().equal(self.torch))

    def restore(self) -> None:
        """Put the generators back here."""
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
    with _turns.take(), once_imported("torch", partial(_seed_torch, seed)):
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
    else:  # to seed devices that aren't there takes longer than a tiny fit
        torch.default_generator.manual_seed(seed)


def _unseed_torch() -> None:
    if (generator := _torch_generator()) is not None:
        generator.seed()


@contextmanager
def kept_generators() -> Iterator[None]:
    """Leave the generators as they were, also after searches that overlap in threads."""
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
            if state.torch is None:  # a fit may have imported it
                _unseed_torch()


_as_the_first_found_them = Overlapping(_put_back)


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, dict):
        return all(_same(value, second[name]) for name, value in first.items())
    return bool((first == second).all() if isinstance(first, np.ndarray) else first == second)
