"""The texts by which parameter values are compared and stored."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from tuner_core.adapters.cloning import clone
from tuner_core.basics.values import ATOMS, is_estimator
from tuner_core.fingerprints.digest import outline

_LONG_SEQUENCE = 20  # A tuple or a list with this many items is named by a digest, and a shorter one by its items.


class Names:
    """Gives each parameter value a text, its name. Two values share a name only if they would give the same fit.

    A plain value is named by its `repr`, and a short sequence by its items, as in "tuple(8,'a')". Any other object is
    named once, by `digest`, so its name stays the same whatever fits do to it. Stores hold these texts, so a search
    could no longer resume if they changed.
    """

    def __init__(self, digest: Callable[[Any], str] = outline) -> None:
        self._digest = digest
        self._by_id: dict[int, tuple[Any, str]] = {}  # Holding an object keeps its id from being reused.
        self._lookalikes: Counter[str] = Counter()

    def __call__(self, value: Any) -> str:
        """Return the name of `value`."""
        if isinstance(value, np.generic):
            value = value.item()
        if type(value) in ATOMS:
            return repr(value)
        if type(value) in (tuple, list) and len(value) < _LONG_SEQUENCE:
            items = ",".join(map(self, value))
            return f"{type(value).__name__}({items})"

        if id(value) not in self._by_id:
            self._by_id[id(value)] = value, self._new_name(value)
        _, name = self._by_id[id(value)]
        return name

    def _new_name(self, value: Any) -> str:
        name = self._digest(_without_fit(value))
        is_compared_by_identity = value.__class__.__eq__ is object.__eq__
        if is_compared_by_identity and not is_estimator(value):
            # Two such objects differ however alike they look, so they are numbered.
            self._lookalikes[name] += 1
            name += f"-{self._lookalikes[name]}"
        return name

    def __reduce__(self) -> tuple[Any, ...]:
        return Names, (self._digest,)  # The ids mean nothing in a copy.


def _without_fit(value: Any) -> Any:
    """Return an unfitted copy of an estimator, and any other value as it is."""
    try:
        return clone(value) if is_estimator(value) else value
    except RuntimeError:  # Outside a search, no adapter is at hand for a model that scikit-learn can't clone.
        return value
