"""The texts by which parameter values are compared and stored."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from tuner_core.adapters.cloning import clone
from tuner_core.basics.values import ATOMS, is_estimator
from tuner_core.fingerprints.digest import outline


class Names:
    """Gives each parameter value a text that is equal only for values that fit alike.

    An object is named once, by `digest`, so its name stays the same whatever fits do to it.
    """

    def __init__(self, digest: Callable[[Any], str] = outline) -> None:
        self._digest = digest
        self._by_id: dict[int, tuple[Any, str]] = {}  # holding an object keeps its id from being reused
        self._lookalikes: Counter[str] = Counter()

    def __call__(self, value: Any) -> str:
        """Return the name of `value`."""
        if isinstance(value, np.generic):
            value = value.item()
        if type(value) in ATOMS:
            return repr(value)
        if type(value) in (tuple, list) and len(value) < 20:
            return f"{type(value).__name__}({','.join(map(self, value))})"
        if id(value) not in self._by_id:
            name = self._digest(_without_fit(value))
            if value.__class__.__eq__ is object.__eq__ and not is_estimator(value):
                # Such objects differ by identity alone, however alike they look.
                self._lookalikes[name] += 1
                name += f"-{self._lookalikes[name]}"
            self._by_id[id(value)] = value, name
        return self._by_id[id(value)][1]

    def __reduce__(self) -> tuple[Any, ...]:
        return Names, (self._digest,)  # ids mean nothing in a copy


def _without_fit(value: Any) -> Any:
    with suppress(RuntimeError):  # outside a search, no adapter is at hand for a model that scikit-learn can't clone
        return clone(value) if is_estimator(value) else value
    return value
