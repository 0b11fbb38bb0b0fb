"""Copy a fitted model, and notice whether it has changed."""

import io
import pickle
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from tuner_core.model.building import is_skipped
from tuner_core.values import ATOMS


class Snapshot:
    """The state of a model at one moment. Code is kept by reference, so lambdas and local classes are no obstacle.

    Two snapshots of one object are equal if nothing in it changed between them.
    """

    def __init__(self, model: Any) -> None:
        file = io.BytesIO()
        writer = _Writer(file)
        writer.dump(model)
        self._state, self._code = file.getvalue(), writer.code

    def restore(self) -> Any:
        """Return a new model with this state."""
        return _Reader(io.BytesIO(self._state), self._code).load()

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
    if any(isinstance(value, np.random.RandomState) for value in vars(model).values()):
        return False
    return all(map(_is_plain, model.get_params(deep=False).values()))


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list | frozenset):
        return all(map(_is_plain, value))
    return type(value) in ATOMS or isinstance(value, type | np.number)


def _code_at(place: int) -> Any:
    """Stand in a pickle for a function, class or module. `_Reader` puts its own lookup in this one's place."""


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.code: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, FunctionType | type | ModuleType) or value is _code_at:
            return NotImplemented
        self.code.append(value)
        return _code_at, (len(self.code) - 1,)


class _Reader(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, code: list[Any]) -> None:
        super().__init__(file)
        self._code = code

    def find_class(self, module: str, name: str) -> Any:
        return self._code.__getitem__ if (module, name) == (__name__, "_code_at") else super().find_class(module, name)
