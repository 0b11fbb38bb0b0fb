"""The common kind of shortcut: the fit with the largest value of one parameter answers for the smaller values."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tuner_core import SharedFit

BySize = Callable[[int], Any]  # from a size to its predictions

_MAX_PREDICTIONS = 2 * 10**7  # rows times sizes, above which keeping all predictions would hold too much memory


class SizeShortcut(ABC):
    """Fits the largest candidate, and derives the others from it."""

    size_parameter = "n_estimators"

    @abstractmethod
    def applies(self, estimator: Any) -> bool:
        """Tell whether the shortcut is exact for an unfitted estimator."""

    @abstractmethod
    def shrink(self, fitted: Any, size: int) -> Any:
        """Return the model that a fit of this size would give, or None. Leave `fitted` as it is."""

    def fit_largest(self, estimator: Any, X: Any, y: Any, **params: Any) -> Any:
        """Return the fitted model that answers for the others."""
        return estimator.fit(X, y, **params)

    def predictions(self, fitted: Any, X: Any, method: str, sizes: Sequence[int]) -> BySize | None:
        """Return a quicker way to predict at each size than by shrinking, if there is one."""
        return None

    def answers_for(self, fitted: Any, size: int) -> bool:
        """Tell whether a fit can answer for a smaller size."""
        return True

    def parameters(self, estimator: Any) -> Collection[str]:
        """Return the size parameter, where the shortcut is exact."""
        return [self.size_parameter] if self.applies(estimator) else []

    def fit(self, estimators: Sequence[Any], X: Any, y: Any, **params: Any) -> Iterator[SharedFit]:
        """Yield each candidate's share of the largest fit."""
        sizes = [getattr(estimator, self.size_parameter) for estimator in estimators]
        largest = None
        for place, (estimator, size) in enumerate(zip(estimators, sizes, strict=True)):
            if largest and self.answers_for(largest.model, size):
                build = partial(self.shrink, largest.model, size)
                yield SharedFit(largest.model, fitted=False, predict=partial(largest.predict, size), build=build)
            else:
                largest = _LargestFit(self, self.fit_largest(estimator, X, y, **params), sizes[place:])
                yield SharedFit(largest.model, predict=partial(largest.predict, size))


class _LargestFit:
    """A fitted model, with the predictions that have been made from it for all sizes."""

    def __init__(self, shortcut: SizeShortcut, model: Any, sizes: Sequence[int]) -> None:
        self.model, self._shortcut, self._sizes = model, shortcut, sizes
        self._known: dict[tuple[str, int], BySize | None] = {}

    def predict(self, size: int, method: str, X: Any) -> Any:
        key = method, id(X)
        if key not in self._known:
            self._known[key] = None  # so that a failure isn't repeated
            if len(self._sizes) * np.shape(X)[0] <= _MAX_PREDICTIONS:
                self._known[key] = self._shortcut.predictions(self.model, X, method, self._sizes)
        by_size = self._known[key]
        return by_size(size) if by_size else None
