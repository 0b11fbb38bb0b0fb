"""Copy a fitted model, and notice whether it has changed."""

import functools
import inspect
import io
import pickle
import random
import threading
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from tuner_core.basics.values import ATOMS
from tuner_core.model.building import is_skipped

_BY_REFERENCE = (
    FunctionType,
    type,
    ModuleType,
    type(functools.cache(len)),
    type(threading.Lock()),
    type(threading.RLock()),
)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class Snapshot:
    """The state of a model at one moment. Code, locks and markers are kept by reference, so lambdas are no obstacle.

    Two snapshots of one object are equal if nothing in it changed between them.
    """

    def __init__(self, model: Any) -> None:
        file = io.BytesIO()
        writer = _Writer(file)
        writer.dump(model)
        self._state, self._kept = file.getvalue(), writer.kept

    def restore(self) -> Any:
        """Return a new model with this state."""
        return _Reader(io.BytesIO(self._state), self._kept).load()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self._state == other._state


def private_copy(model: Any) -> Any:
    """Return a copy of a fitted model that has nothing in common with it, or None if it can't be copied."""
    try:
        return Snapshot(model).restore()
    except Exception:
        return None


def is_stateless(model: Any) -> bool:
    """Tell whether a fitted model is known to stay as it is when it predicts or transforms.

    That holds for a scikit-learn estimator with plain parameters, unless it has a random generator to draw from,
    and for a pipeline of such estimators.
    """
    if type(model) is Pipeline:
        return all(is_skipped(step) or is_stateless(step) for _, step in model.steps)
    if not type(model).__module__.startswith("sklearn."):
        return False
    if any(isinstance(value, _GENERATORS) for value in vars(model).values()):
        return False
    return all(map(_is_plain, model.get_params(deep=False).values()))


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list | frozenset):
        return all(map(_is_plain, value))
    return type(value) in ATOMS or isinstance(value, type | np.number)


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.kept: list[Any] = []

    def persistent_id(self, value: Any) -> int | None:
        if type(value) is float:
            if value == value:  # only a NaN is kept, since a dict finds it by identity alone
                return None
        elif type(value) is not object and not isinstance(value, _BY_REFERENCE):
            return None
        if isinstance(value, FunctionType) and value.__closure__ and _encloses_a_generator(value):
            raise pickle.PicklingError("A function's own random generator can't be copied.")
        self.kept.append(value)
        return len(self.kept) - 1


class _Reader(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, kept: list[Any]) -> None:
        super().__init__(file)
        self._kept = kept

    def persistent_load(self, place: int) -> Any:
        return self._kept[place]


def _encloses_a_generator(function: FunctionType) -> bool:
    return any(isinstance(value, _GENERATORS) for value in inspect.getclosurevars(function).nonlocals.values())
