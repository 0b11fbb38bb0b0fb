"""Scorers that scikit-learn lacks."""

import io
from typing import Any

import cloudpickle
import numpy as np


class NegatedSize:
    """Minus the bytes of the fitted model's pickle."""

    measures_model = True

    def __call__(self, model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the score, which depends on no rows."""
        _Steady(file := io.BytesIO()).dump(model)
        return -float(file.tell())


class _Steady(cloudpickle.Pickler):  # type: ignore[misc]
    """Writes equal texts and dtypes once. A pickle goes by their identity, which differs between processes."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._first: dict[tuple[type, Any], Any] = {}

    def persistent_id(self, value: Any) -> Any:
        return self._first.setdefault((type(value), value), value) if isinstance(value, str | np.dtype) else None
