"""Copy a fitted model, and notice whether it has changed."""

import functools
import inspect
import io
import logging
import pickle
import random
import threading
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from tuner_core.basics.values import ATOMS
from tuner_core.model.building import is_skipped

logger = logging.getLogger("tuner_core")

_BY_REFERENCE = (
    FunctionType,
    type,
    ModuleType,
    type(functools.cache(len)),  # This is the type of any cached function.
    type(threading.Lock()),
    type(threading.RLock()),
)
_RANDOM_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class Snapshot:
    """The state of a model at one moment, as a pickle.

    Code, locks and sentinels are kept by reference beside the pickle, so lambdas are no obstacle.
    Two snapshots of one object are equal if nothing in it changed between them.
    """

    def __init__(self, model: Any) -> None:
        file = io.BytesIO()
        writer = _Writer(file)
        writer.dump(model)
        self._state = file.getvalue()
        self._references = writer.references

    def restore(self) -> Any:
        """Return a new model with this state."""
        reader = _Reader(io.BytesIO(self._state), self._references)
        return reader.load()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self._state == other._state


def private_copy(model: Any) -> Any:
    """Return a copy of a fitted model that has nothing in common with it, or None if it can't be copied."""
    try:
        return Snapshot(model).restore()
    except Exception:  # Pickling runs the model's own code, which may raise anything.
        logger.debug("A fitted model can't be copied.", exc_info=True)
        return None


def copy_if_possible(model: Any) -> Any:
    """Return a `private_copy` of a fitted model, or the model itself if it can't be copied."""
    copied = private_copy(model)
    return model if copied is None else copied


def is_stateless(model: Any) -> bool:
    """Tell whether a fitted model is known to stay as it is when it predicts or transforms.

    That holds for a scikit-learn estimator with plain parameters, unless it has a random generator to draw from,
    and for a pipeline of such estimators.
    """
    if type(model) is Pipeline:
        return all(is_skipped(step) or is_stateless(step) for _, step in model.steps)
    if not type(model).__module__.startswith("sklearn."):
        return False
    if any(isinstance(value, _RANDOM_GENERATORS) for value in vars(model).values()):
        return False
    params = model.get_params(deep=False)
    return all(map(_is_plain, params.values()))


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list | frozenset):
        return all(map(_is_plain, value))
    return type(value) in ATOMS or isinstance(value, type | np.number)


class _Writer(pickle.Pickler):
    """A pickler that appends some objects to the list `references`, and writes only their places in that list."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.references: list[Any] = []

    def persistent_id(self, value: Any) -> int | None:
        """Keep a value by reference and return its place, or return None to have it pickled as usual.

        Besides the types in `_BY_REFERENCE`, two kinds of value must keep their identity: a bare `object()`, which is
        a sentinel, and a NaN, which a dict finds by identity alone.
        """
        if type(value) is float:
            if value == value:  # It isn't NaN.
                return None
        elif type(value) is not object and not isinstance(value, _BY_REFERENCE):
            return None

        if isinstance(value, FunctionType) and _encloses_a_random_generator(value):
            raise pickle.PicklingError("A function's own random generator can't be copied.")
        self.references.append(value)
        return len(self.references) - 1


class _Reader(pickle.Unpickler):
    """Reads what a `_Writer` has written."""

    def __init__(self, file: io.BytesIO, references: list[Any]) -> None:
        super().__init__(file)
        self._references = references

    def persistent_load(self, place: int) -> Any:
        return self._references[place]


def _encloses_a_random_generator(function: FunctionType) -> bool:
    if not function.__closure__:
        return False
    enclosed = inspect.getclosurevars(function).nonlocals
    return any(isinstance(value, _RANDOM_GENERATORS) for value in enclosed.values())
