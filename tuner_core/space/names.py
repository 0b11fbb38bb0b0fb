"""The texts by which parameter values are compared and stored."""

from typing import Any

import numpy as np

from tuner_core.cloning import clone
from tuner_core.fingerprints.digest import fingerprint
from tuner_core.values import ATOMS, is_estimator


class Names:
    """Gives each parameter value a text that is equal only for values that fit alike."""

    def __init__(self) -> None:
        self._objects: list[tuple[Any, str]] = []  # holding an object keeps its id from being reused
        self._by_id: dict[int, str] = {}

    def __call__(self, value: Any) -> str:
        """Return the name of `value`."""
        if isinstance(value, np.generic):
            value = value.item()
        if type(value) in ATOMS:
            return repr(value)
        if type(value) in (tuple, list) and len(value) < 20:
            return f"{type(value).__name__}({','.join(map(self, value))})"
        if id(value) not in self._by_id:
            name = fingerprint(clone(value) if is_estimator(value) else value)
            self._objects.append((value, name))
            if value.__class__.__eq__ is object.__eq__ and not is_estimator(value):
                # Such objects differ by identity alone, however alike they look.
                name += "'" * (sum(seen == name for _, seen in self._objects) - 1)
            self._by_id[id(value)] = name
        return self._by_id[id(value)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Names, ()  # ids mean nothing in a copy
