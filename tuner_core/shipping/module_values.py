"""What can be told of the values in a user's module: whether they can be sent, and which function sets them."""

import dis
import io
import pickle
from contextlib import suppress
from types import FunctionType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from tuner_core.fingerprints.digest import outline
from tuner_core.model.rows import n_bytes
from tuner_core.shipping.own_code import is_own

_MAX_BYTES = 2**24
_DEPTH = 3  # how far a value that can't be sent is looked into


def assigned_by(function: FunctionType) -> set[str]:
    """Return the globals that a function sets, the attributes as ".name", and containers it may fill as "name[]"."""
    steps = [(one.opname, one.argval) for one in dis.get_instructions(function)]
    names = {name for step, name in steps if step == "STORE_GLOBAL"}
    names |= {f".{name}" for step, name in steps if step == "STORE_ATTR"}
    if any(step == "STORE_SUBSCR" or name in ("setdefault", "append") for step, name in steps):
        names |= {f"{name}[]" for step, name in steps if step == "LOAD_GLOBAL"}
        names |= {f".{name}[]" for step, name in steps if step == "LOAD_ATTR"}
    return names


def assigned_name(path: str) -> str:
    """Return a member's name as `assigned_by` has it."""
    return "".join(path.rpartition(".")[1:])


def is_large_table(value: Any) -> bool:
    """Tell whether a value is an array or a frame that is better not sent."""
    return isinstance(value, np.ndarray | pd.DataFrame | pd.Series) and n_bytes(value) > _MAX_BYTES


def pickled(value: Any) -> bytes:
    """Return a value's pickle, or raise if a copy wouldn't do."""
    _Sender(file := io.BytesIO()).dump(value)
    return file.getvalue()


def sketch(value: Any, depth: int = _DEPTH) -> str:
    """Return a text for a value, in which only the parts that can't be sent are known by their type alone."""
    with suppress(Exception):
        if not is_large_table(value):
            pickled(value)
        return outline(value)
    inner = getattr(value, "__dict__", None) if is_own(type(value).__module__) else value
    parts = [*inner.keys(), *inner.values()] if isinstance(inner, dict) else inner
    sketches = [sketch(part, depth - 1) for part in parts] if depth and isinstance(parts, list | tuple) else []
    return f"{type(value).__name__}({','.join(sketches)})"


class _Sender(cloudpickle.Pickler):  # type: ignore[misc]
    def persistent_id(self, value: Any) -> None:
        if type(value) is object:
            raise pickle.PicklingError("A marker is known by its identity, which a copy would lose.")
