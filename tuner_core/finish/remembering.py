"""Let any scorer run on samples of some rows without the model predicting again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, update_wrapper
from typing import Any

from tuner_core.model.rows import Index, fresh, n_rows, take

PREDICTING = ("predict", "predict_proba", "predict_log_proba", "decision_function", "score_samples")
_FITTING = ("fit", "partial_fit", "fit_predict", "fit_transform", "__sklearn_clone__")


class Memory:
    """Notes what a model and the estimators within it answer for all rows, and repeats that for samples of them.

    The scorer gets the real model, so it may be a `score` method that calls `self.predict` deep within a pipeline.

    Attributes
    ----------
    refits : bool
        Whether the scorer tried to fit the model or a clone. It is stopped when it does.
    """

    def __init__(self, model: Any, size: int) -> None:
        self._size = size
        self._notes: list[tuple[Any, Any]] = []  # for each call in turn: the method, and its answer for each row
        self._rows: Index | None = None
        self._calls: list[tuple[str, bool]] = []  # in this run: the method's name, and whether the notes answered
        self.refits = False
        self._patches = [
            (vars(part), name, update_wrapper(partial(self._call, name, method), method))
            for part in _estimators(model, set())
            for name in (*PREDICTING, "transform", *_FITTING)
            if name not in vars(part) and callable(method := getattr(part, name, None))
        ]

    @property
    def saves_work(self) -> bool:
        """Whether, in the last run, the scorer asked for predictions and the notes answered everything."""
        return any(name in PREDICTING for name, _ in self._calls) and all(noted for _, noted in self._calls)

    @contextmanager
    def running(self, rows: Index | None = None) -> Iterator[None]:
        """Answer for these rows from the notes. Without rows, take the notes."""
        self._rows, self._calls = rows, []
        self._patch()
        try:
            yield
        finally:
            self._unpatch()

    def _patch(self) -> None:
        for attributes, name, patch in self._patches:
            attributes[name] = patch

    def _unpatch(self) -> None:
        for attributes, name, _ in self._patches:
            attributes.pop(name, None)

    def _call(self, name: str, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if name in _FITTING:
            self.refits = True
            raise RuntimeError("The scorer fits the model.")
        size, turn = n_rows(args[0] if args else kwargs.get("X")), len(self._calls)
        noted_method, noted = self._notes[turn] if turn < len(self._notes) else (None, None)
        if self._rows is not None and size == len(self._rows) and noted_method is method:
            self._calls.append((name, True))
            return take_answers(noted, self._rows)
        self._calls.append((name, False))
        self._unpatch()  # what the model does within a call is its own affair
        try:
            answer = method(*args, **kwargs)
        finally:
            self._patch()
        if self._rows is None:
            self._notes.append((method, fresh(answer)) if size == self._size else (None, None))
        return answer


def take_answers(answers: Any, rows: Index) -> Any:
    """Return some rows of a prediction. With several outputs, probabilities come as a list of tables."""
    if isinstance(answers, list) and getattr(answers[0], "ndim", 0) == 2:
        return [take(table, rows) for table in answers]
    return take(answers, rows)


def _estimators(value: Any, seen: set[int]) -> Iterator[Any]:
    """Yield the value if it is an estimator, and the estimators that it holds, fitted ones too."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _estimators(item, seen)
    elif hasattr(type(value), "fit") and hasattr(value, "__dict__") and id(value) not in seen:
        seen.add(id(value))
        yield value
        yield from _estimators(list(vars(value).values()), seen)
