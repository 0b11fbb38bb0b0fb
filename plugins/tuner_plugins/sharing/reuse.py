"""The base of most shortcuts: fit one candidate, and reuse that fit for the candidates after it.

A fit can be reused in three cases:

- The candidate has a smaller *size*. The first 50 trees of a forest of 100 are the forest of 50.
- It has a tighter *limit*, which the fit never reached. A solver that converged after 30 of 1,000 iterations would
  have done just the same with `max_iter=100`.
- It differs only in a parameter that has no effect, such as `degree` beside `kernel="rbf"`.

A group arrives with its loosest and largest candidate first. That one is really fitted, and the next real fit is made
for the first candidate that can't reuse it.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tuner_core import SharedFit
from tuner_plugins.sharing.estimators import copy_with, has_valid_params
from tuner_plugins.sharing.row_cache import CachedRows, RowCache

PredictionsBySize = Callable[[int], Any]
PredictionsByCandidate = Callable[[Any], Any]  # It takes the unfitted candidate.
Fitter = Callable[[Any], SharedFit]  # It fits one candidate of a group.

# The predictions that are kept for other candidates may take this much, for each method and each side of a fold.
MAX_PREDICTION_BYTES = 2**26
_FLOAT_BYTES = 8


class ReusingShortcut(ABC):
    """A shortcut that reuses a fit wherever it can. A subclass says where that is exact for its models.

    `parameters`, `group`, `order` and `fit` are the `Shortcut` protocol. The other methods are for subclasses to
    override. In all of them, `estimator` and `candidate` are unfitted, and `fitted` is the model of a real fit.

    Attributes
    ----------
    size_parameter : str or None
        A count whose smaller values `shrink` can give.
    limit_parameter : str or None
        An upper limit, which `stays_below` checks.
    sometimes_ignored : tuple of str
        Parameters that have no effect under some settings of the others. `effective_settings` says when.
    partly_shared : tuple of str
        Parameters whose values each need a real fit, though `make_fitter` shares some of the work among those fits.
    """

    size_parameter: str | None = None
    limit_parameter: str | None = None
    sometimes_ignored: tuple[str, ...] = ()
    partly_shared: tuple[str, ...] = ()

    def parameters(self, estimator: Any) -> Collection[str]:
        """Return the parameters that may differ within a group, or none if the shortcut doesn't apply."""
        return self._varying_parameters(estimator) if self.applies(estimator) else []

    def group(self, estimator: Any) -> str | None:
        """Return a text that the candidates of a group have in common, or None for a plain fit."""
        if not has_valid_params(estimator):  # It must fail in a fit of its own.
            return None
        settings = self.effective_settings(estimator)
        return None if settings is None else repr(settings)

    def order(self, estimator: Any) -> tuple[Any, ...]:
        """Keep together the candidates that may reuse one fit, and put the loosest limit first among them."""
        return *self.partly_shared_values(estimator), -self.limit(estimator)

    def fit(self, estimators: Sequence[Any], X: Any, y: Any, **params: Any) -> Iterator[SharedFit | None]:
        """Yield each candidate's own fit, or its share of the latest one."""
        fitter = self.make_fitter(estimators, X, y, params)
        row_cache = RowCache()
        n_outputs = math.prod(np.shape(y)[1:])

        latest = None
        for position, estimator in enumerate(estimators):
            if fitter is None:
                yield None
            elif latest is not None and latest.is_reusable_for(estimator):
                yield latest.reused_for(estimator)
            else:
                latest = None  # This frees the model before the next is fitted.
                latest = _RealFit(self, fitter, estimators[position:], row_cache, n_outputs)
                yield latest.own_fit()

    @abstractmethod
    def applies(self, estimator: Any) -> bool:
        """Tell whether the shortcut is exact for an estimator."""

    def effective_settings(self, estimator: Any) -> Any:
        """Return those values of `sometimes_ignored` that have an effect, or None to have a plain fit.

        Candidates are in one group only if the results have the same `repr`.
        """
        return ()

    def make_fitter(self, estimators: Sequence[Any], X: Any, y: Any, params: dict[str, Any]) -> Fitter | None:
        """Return the function that makes a group's real fits, or None to have all its candidates fitted plainly."""
        return lambda estimator: SharedFit(estimator.fit(X, y, **params))

    def limit(self, estimator: Any) -> float:
        """Return the value of `limit_parameter`, or infinity if there is no limit."""
        if self.limit_parameter is None:
            return math.inf
        limit: float | None = getattr(estimator, self.limit_parameter)
        if limit is not None and limit > 0:
            return limit
        return math.inf

    def stays_below(self, fitted: Any, limit: float) -> bool:
        """Tell whether a fit never came up to a limit that is tighter than its own."""
        return False

    def size(self, estimator: Any) -> int:
        """Return the value of `size_parameter`, or zero if there is none or it is unset."""
        if self.size_parameter is None:
            return 0
        size = getattr(estimator, self.size_parameter)
        return int(size) if size else 0

    def can_shrink(self, fitted: Any, size: int) -> bool:
        """Tell whether a fit can be reused for a smaller size."""
        return True

    def shrink(self, fitted: Any, size: int) -> Any:
        """Return the model that a fit of a smaller size would give, or None for a plain fit. Don't change `fitted`."""
        return fitted

    def derive(self, fitted: Any, candidate: Any) -> Any:
        """Return the model that the candidate's own fit would give, or None for a plain fit."""
        size = self.size(candidate)
        model = fitted if size == self.size(fitted) else self.shrink(fitted, size)
        if model is None:
            return None
        own_values = {name: getattr(candidate, name) for name in self._varying_parameters(candidate)}
        return copy_with(model, **own_values)

    def predictions_by_size(
        self, fitted: Any, rows: CachedRows, method: str, sizes: Sequence[int]
    ) -> PredictionsBySize | None:
        """Return a function that gives the predictions at each of `sizes`, or None if shrinking is as quick."""
        if self.size_parameter:
            return None
        # Without a size, all candidates that reuse a fit predict just as it does.
        predictions = getattr(fitted, method)(rows.X)
        return lambda size: predictions

    def predictions(
        self, fitted: Any, rows: CachedRows, method: str, candidates: Sequence[Any]
    ) -> PredictionsByCandidate | None:
        """Return a function that gives each candidate's predictions, or None if each derived model must predict."""
        sizes = [self.size(candidate) for candidate in candidates]
        predictions_at = self.predictions_by_size(fitted, rows, method, sizes)
        if predictions_at is None:
            return None
        return lambda candidate: predictions_at(self.size(candidate))

    def partly_shared_values(self, estimator: Any) -> list[str]:
        """Return the values of `partly_shared`, as texts, which can always be sorted."""
        return [repr(getattr(estimator, name, None)) for name in self.partly_shared]

    def _varying_parameters(self, estimator: Any) -> list[str]:
        # The size needn't be an attribute: CatBoost keeps its parameters elsewhere.
        names = [self.size_parameter] if self.size_parameter else []
        for name in (self.limit_parameter, *self.sometimes_ignored, *self.partly_shared):
            if name is not None and hasattr(estimator, name):
                names.append(name)
        return names


class _CachedPredictions(NamedTuple):
    """The predictions for some sizes. `by_candidate` is None if each candidate's model is to make its own."""

    sizes: Collection[int]
    by_candidate: PredictionsByCandidate | None


class _RealFit:
    """Fits the first of `candidates` when it is created. The others may reuse that fit, and its predictions."""

    def __init__(
        self,
        shortcut: ReusingShortcut,
        fitter: Fitter,
        candidates: Sequence[Any],
        row_cache: RowCache,
        n_outputs: int,
    ) -> None:
        self._shortcut = shortcut
        self._candidates = candidates
        self._row_cache = row_cache
        self._n_outputs = n_outputs
        self._cached: dict[tuple[str, CachedRows], _CachedPredictions] = {}  # The keys are a method and its rows.

        self._first = candidates[0]
        self._order = shortcut.order(self._first)
        self._size = shortcut.size(self._first)
        self._fit = fitter(self._first)

    def own_fit(self) -> SharedFit:
        """Return the fit of the candidate that was really fitted."""
        return self._fit._replace(predict=partial(self._predict, self._first))

    def is_reusable_for(self, candidate: Any) -> bool:
        """Tell whether the candidate's own fit would give this model, or a part of it."""
        shortcut = self._shortcut
        order = shortcut.order(candidate)
        size = shortcut.size(candidate)
        if size > self._size:
            return False
        if size < self._size and not shortcut.can_shrink(self._fit.model, size):
            return False
        if order == self._order:  # An equal order means that the same fit serves both, apart from their sizes.
            return True

        limit = shortcut.limit(candidate)
        is_tighter = limit < shortcut.limit(self._first)
        if not is_tighter:
            return False
        if shortcut.partly_shared_values(candidate) != shortcut.partly_shared_values(self._first):
            return False
        return shortcut.stays_below(self._fit.model, limit)

    def reused_for(self, candidate: Any) -> SharedFit:
        """Return a later candidate's share of this fit. Its own model is derived only if that is asked for."""
        fit = self._fit

        def build() -> Any:
            # Where a fit has `build`, its `model` may be only a related one.
            model = fit.build() if fit.build else fit.model
            if model is None:
                return None
            return self._shortcut.derive(model, candidate)

        size = self._shortcut.size(candidate)
        seconds = fit.seconds
        if seconds and size:
            seconds = seconds * (size / self._size)

        predict = partial(self._predict, candidate)
        return SharedFit(fit.model, fitted=False, predict=predict, build=build, seconds=seconds)

    def _predict(self, candidate: Any, method: str, X: Any) -> Any:
        """Return what a method of the candidate gives for X, or None if its own model must predict."""
        rows = self._row_cache.entry_for(X)
        key = method, rows
        size = self._shortcut.size(candidate)
        if key not in self._cached or size not in self._cached[key].sizes:
            all_sizes = self._all_sizes()
            # An empty entry frees the last predictions before the next are made. It also stays in place if making
            # them raises, so that the failure isn't repeated for every candidate.
            self._cached[key] = _CachedPredictions(all_sizes, None)
            self._cached[key] = self._predict_from_size(size, all_sizes, method, rows)

        by_candidate = self._cached[key].by_candidate
        if by_candidate is None:
            return None
        return by_candidate(candidate)

    def _all_sizes(self) -> set[int]:
        """Return the sizes that may be asked for. A fit without a size is reused only by others without one."""
        if not self._size:
            return {0}
        return {self._shortcut.size(candidate) for candidate in self._candidates}

    def _predict_from_size(self, size: int, all_sizes: set[int], method: str, rows: CachedRows) -> _CachedPredictions:
        """Predict for all sizes or, if that would hold too much memory, for `size` and the next few below it."""
        sizes = all_sizes
        candidates = self._candidates
        max_sizes = MAX_PREDICTION_BYTES // self._prediction_bytes(method, rows)
        if self._size and max_sizes < len(all_sizes):
            if max_sizes < 2:  # To predict for one size at a time would save nothing.
                return _CachedPredictions(all_sizes, None)
            remaining_sizes = sorted(other for other in all_sizes if other <= size)
            sizes = set(remaining_sizes[-max_sizes:])
            candidates = [candidate for candidate in candidates if self._shortcut.size(candidate) in sizes]

        by_candidate = self._shortcut.predictions(self._fit.model, rows, method, candidates)
        return _CachedPredictions(sizes, by_candidate)

    def _prediction_bytes(self, method: str, rows: CachedRows) -> int:
        """Estimate the memory of one candidate's predictions. The result is never zero."""
        classes = getattr(self._fit.model, "classes_", None)
        if not isinstance(classes, np.ndarray):
            bytes_per_output = _FLOAT_BYTES
        elif method == "predict":
            bytes_per_output = classes.itemsize
        else:
            bytes_per_output = _FLOAT_BYTES * len(classes)

        n_rows = np.shape(rows.X)[0]
        return max(int(n_rows * self._n_outputs * bytes_per_output), 1)
