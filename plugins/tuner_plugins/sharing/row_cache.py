"""Remember what has been worked out about the rows to predict, since all candidates of a group get the same rows."""

from collections.abc import Callable
from typing import Any

from sklearn.utils.validation import validate_data


class CachedRows:
    """Some rows to predict or transform, with what a shortcut has worked out about them.

    Attributes
    ----------
    X : array-like
        The rows, as the search passed them.
    cached : dict
        Results that hold for all fits of the group, under keys of the shortcut's choice.
    """

    def __init__(self, X: Any) -> None:
        self.X = X
        self.cached: dict[str, Any] = {}

    def compute_once(self, key: str, compute: Callable[[], Any]) -> Any:
        """Return the result under a key, and call `compute` for it the first time."""
        if key not in self.cached:
            self.cached[key] = compute()
        return self.cached[key]

    def validated(self, fitted: Any, **options: Any) -> Any:
        """Return the rows as `validate_data` does, but call it only once.

        To validate a frame takes longer than a small model takes to predict.
        """
        return self.compute_once("validated", lambda: validate_data(fitted, self.X, reset=False, **options))


class RowCache:
    """The `CachedRows` of one group. It goes by identity, since a search passes one object for each side of a fold."""

    def __init__(self) -> None:
        # Each entry keeps its X alive, so no other object can get the same id.
        self._by_id: dict[int, CachedRows] = {}

    def entry_for(self, X: Any) -> CachedRows:
        """Return the entry of this very object, which is made the first time."""
        return self._by_id.setdefault(id(X), CachedRows(X))
