"""The common kind of shortcut, in which one fit answers for those after it.

It does so for a smaller size, for a tighter limit that it never reached, and for other values of a parameter that had
no effect.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import validate_data

from tuner_core import SharedFit
from tuner_plugins.sharing.models import changed, is_valid

BySize = Callable[[int], Any]  # from a size to its predictions
ByCandidate = Callable[[Any], Any]  # from an unfitted candidate to its predictions
Fitter = Callable[[Any], SharedFit]  # fits one candidate of a group

MAX_PREDICTION_BYTES = 2**26  # what may be kept for other candidates, of one method's answers for some rows
_FLOAT_BYTES = 8


class Rows:
    """Some rows to score, which all candidates of a group are asked about.

    Attributes
    ----------
    known : dict
        Whatever the shortcut has worked out about them that holds for all its fits.
    """

    def __init__(self, X: Any) -> None:
        self.X = X
        self.known: dict[Any, Any] = {}

    def once(self, key: Any, work_out: Callable[[], Any]) -> Any:
        """Return what is known under a key, which is worked out the first time."""
        if key not in self.known:
            self.known[key] = work_out()
        return self.known[key]

    def checked(self, fitted: Any, **options: Any) -> Any:
        """Return them as an array, checked only once: for a frame that takes longer than a small model's answer."""
        return self.once("checked", lambda: validate_data(fitted, self.X, reset=False, **options))


class SeenRows:
    """All the `Rows` that a group has been asked about. A search gives it one object for each side of a fold."""

    def __init__(self) -> None:
        self._by_id: dict[int, Rows] = {}  # each holds its X, so no other object can get that id

    def of(self, X: Any) -> Rows:
        """Return the `Rows` of this very object."""
        return self._by_id.setdefault(id(X), Rows(X))


class Reuse(ABC):
    """Fits the loosest and largest candidate, and derives from it all that it can.

    Attributes
    ----------
    size_parameter : str or None
        A count whose smaller values `shrink` can give.
    limit_parameter : str or None
        An upper limit, which `stays_below` checks.
    sometimes_ignored : tuple of str
        Parameters for which `meaning` says what matters.
    sharing_work : tuple of str
        Parameters whose values each need a fit, though the `fitter` shares some of the work.
    """

    size_parameter: str | None = None
    limit_parameter: str | None = None
    sometimes_ignored: tuple[str, ...] = ()
    sharing_work: tuple[str, ...] = ()

    @abstractmethod
    def applies(self, estimator: Any) -> bool:
        """Tell whether the shortcut is exact for an unfitted estimator."""

    def meaning(self, estimator: Any) -> Any:
        """Return what matters of `sometimes_ignored`, or None to have the candidate fitted plainly."""
        return ()

    def fitter(self, estimators: Sequence[Any], X: Any, y: Any, params: dict[str, Any]) -> Fitter | None:
        """Return what makes a group's real fits, or None to have them all made plainly."""
        return lambda estimator: SharedFit(estimator.fit(X, y, **params))

    def limit(self, estimator: Any) -> float:
        """Return the value of the limit, or infinity."""
        limit = getattr(estimator, self.limit_parameter) if self.limit_parameter else None
        return limit if limit is not None and limit > 0 else math.inf

    def stays_below(self, fitted: Any, limit: float) -> bool:
        """Tell whether a fit never came to a limit that is tighter than its own."""
        return False

    def size(self, estimator: Any) -> int:
        """Return the value of the size parameter, or zero."""
        return int(getattr(estimator, self.size_parameter) or 0) if self.size_parameter else 0

    def can_shrink(self, fitted: Any, size: int) -> bool:
        """Tell whether a fit can answer for a smaller size."""
        return True

    def shrink(self, fitted: Any, size: int) -> Any:
        """Return the model that a fit of this size would give, or None. Leave `fitted` as it is."""
        return fitted

    def by_size(self, fitted: Any, rows: Rows, method: str, sizes: Sequence[int]) -> BySize | None:
        """Return a quicker way to predict at each size than by shrinking, if there is one."""
        if self.size_parameter:
            return None
        answer = getattr(fitted, method)(rows.X)
        return lambda size: answer

    def predictions(self, fitted: Any, rows: Rows, method: str, candidates: Sequence[Any]) -> ByCandidate | None:
        """Return a quicker way to predict for each candidate than by making its model, if there is one."""
        by_size = self.by_size(fitted, rows, method, [self.size(one) for one in candidates])
        return by_size and (lambda candidate: by_size(self.size(candidate)))

    def derive(self, fitted: Any, candidate: Any) -> Any:
        """Return a candidate's own model, or None."""
        size = self.size(candidate)
        model = fitted if size == self.size(fitted) else self.shrink(fitted, size)
        if model is None:
            return None
        return changed(model, **{name: getattr(candidate, name) for name in self._varying(candidate)})

    def parameters(self, estimator: Any) -> Collection[str]:
        """Return the parameters that may differ, where the shortcut is exact."""
        return self._varying(estimator) if self.applies(estimator) else []

    def group(self, estimator: Any) -> str | None:
        """Return what the candidates of a group have in common. An invalid one must fail in a fit of its own."""
        meaning = self.meaning(estimator) if is_valid(estimator) else None
        return None if meaning is None else repr(meaning)

    def order(self, estimator: Any) -> tuple[Any, ...]:
        """Put the loosest limit first."""
        return *self.work(estimator), -self.limit(estimator)

    def work(self, estimator: Any) -> list[str]:
        """Return the values of `sharing_work`, as texts."""
        return [repr(getattr(estimator, name, None)) for name in self.sharing_work]

    def fit(self, estimators: Sequence[Any], X: Any, y: Any, **params: Any) -> Iterator[SharedFit | None]:
        """Yield each candidate's own fit, or its share of the latest one."""
        fitter = self.fitter(estimators, X, y, params)
        seen = SeenRows()
        n_outputs = math.prod(np.shape(y)[1:])
        latest = None
        for place, estimator in enumerate(estimators):
            if fitter is None:
                yield None
            elif latest and latest.answers_for(estimator):
                yield latest.share(estimator)
            else:
                latest = None  # frees the model before the next is fitted
                latest = _RealFit(self, fitter, estimators[place:], seen, n_outputs)
                yield latest.own

    def _varying(self, estimator: Any) -> list[str]:
        names = (self.limit_parameter, *self.sometimes_ignored, *self.sharing_work)
        size = [self.size_parameter] if self.size_parameter else []
        return size + [name for name in names if name and hasattr(estimator, name)]


class _Batch(NamedTuple):
    """The predictions for some sizes, or None if each candidate is to make its own."""

    sizes: Collection[int]
    predictions: ByCandidate | None


class _RealFit:
    """The fit of the first of some candidates, with the predictions that have been made from it."""

    def __init__(
        self, shortcut: Reuse, fitter: Fitter, candidates: Sequence[Any], seen: SeenRows, n_outputs: int
    ) -> None:
        first = candidates[0]
        self._shortcut, self._candidates, self._seen = shortcut, candidates, seen
        self._order, self._size = shortcut.order(first), shortcut.size(first)
        self._fit = fitter(first)
        self._n_outputs = n_outputs
        self._batches: dict[tuple[str, Rows], _Batch] = {}

    @property
    def own(self) -> SharedFit:
        return self._fit._replace(predict=partial(self._predict, self._candidates[0]))

    def answers_for(self, candidate: Any) -> bool:
        shortcut, model = self._shortcut, self._fit.model
        order, size = shortcut.order(candidate), shortcut.size(candidate)
        if size > self._size or (size < self._size and not shortcut.can_shrink(model, size)):
            return False
        if order == self._order:
            return True
        own, limit = self._candidates[0], shortcut.limit(candidate)
        is_tighter = limit < shortcut.limit(own) and shortcut.work(candidate) == shortcut.work(own)
        return is_tighter and shortcut.stays_below(model, limit)

    def share(self, candidate: Any) -> SharedFit:
        fit, size = self._fit, self._shortcut.size(candidate)

        def build() -> Any:
            model = fit.build() if fit.build else fit.model
            return None if model is None else self._shortcut.derive(model, candidate)

        seconds = fit.seconds and fit.seconds * (size / self._size if size else 1)
        return SharedFit(fit.model, False, partial(self._predict, candidate), build, seconds=seconds)

    def _predict(self, candidate: Any, method: str, X: Any) -> Any:
        rows = self._seen.of(X)
        key = method, rows
        size = self._shortcut.size(candidate)
        if key not in self._batches or size not in self._batches[key].sizes:
            # This frees the last batch before the next is made, and keeps a failure from being repeated.
            self._batches[key] = _Batch(self._sizes(), None)
            self._predict_batch(size, method, rows)
        predictions = self._batches[key].predictions
        return predictions(candidate) if predictions else None

    def _sizes(self) -> set[int]:
        """Return the sizes that it may be asked for. A fit without a size answers only for others without one."""
        if not self._size:
            return {0}
        return {self._shortcut.size(one) for one in self._candidates}

    def _predict_batch(self, size: int, method: str, rows: Rows) -> None:
        """Predict for all sizes or, if that would hold too much memory, for this one and the next few below it."""
        key = method, rows
        sizes = self._batches[key].sizes
        candidates = self._candidates
        n_kept = MAX_PREDICTION_BYTES // self._answer_bytes(method, rows)
        if self._size and n_kept < len(sizes):
            if n_kept < 2:  # a batch of one would save nothing
                return
            smaller = [other for other in sizes if other <= size]
            sizes = set(sorted(smaller)[-n_kept:])
            candidates = [one for one in candidates if self._shortcut.size(one) in sizes]
        predictions = self._shortcut.predictions(self._fit.model, rows, method, candidates)
        self._batches[key] = _Batch(sizes, predictions)

    def _answer_bytes(self, method: str, rows: Rows) -> int:
        """Estimate the memory of one candidate's answer: a label or number for each row, or one for each class."""
        classes = getattr(self._fit.model, "classes_", None)
        value_bytes = _FLOAT_BYTES
        if isinstance(classes, np.ndarray):
            value_bytes = classes.itemsize if method == "predict" else _FLOAT_BYTES * len(classes)
        n_values = np.shape(rows.X)[0] * self._n_outputs
        return max(int(n_values * value_bytes), 1)
