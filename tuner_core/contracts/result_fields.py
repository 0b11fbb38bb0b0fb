"""What a result holds. The steps after the search fill it in, and the views and the store read it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, TypeAlias

from tuner_core.contracts.records import Finding, Line
from tuner_core.trials.trial import Limit, Trial

# For what is None only after an unusual search, so that type checkers don't ask every user to check for it.
MaybeNone: TypeAlias = Any

_NOT_STORED = ("trials", "best_estimator", "test_index", "out_of_fold", "recipe", "earlier_runs")


class ModelTrials(NamedTuple):
    """One of several models, with the places of its trials and of its best complete one."""

    label: str
    places: list[int]
    best: int | None


@dataclass(repr=False, eq=False)
class ResultFields:
    """The fields of a `Result`, whose docstring describes them."""

    model: str
    metric: str
    negated: bool
    n_splits: int
    splitting: str
    scales: dict[str, str]
    trials: list[Trial] = field(default_factory=list)
    stopped: str = "unfinished"
    best_index: int | MaybeNone = None
    best_estimator: Any = None
    test_scores: dict[str, float] = field(default_factory=dict)
    test_interval: tuple[float, float] | MaybeNone = None
    baseline_score: float | MaybeNone = None
    test_index: Any = None
    test_details: dict[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    n_fits: int = 0
    n_shared: int = 0
    n_stored: int = 0
    store_changed: list[str] = field(default_factory=list)
    seconds: float = 0.0
    # These defaults are class attributes, which a result pickled without them falls back on.
    time_budget: float | None = None
    is_exhausted: bool = False
    untuned_score: float | MaybeNone = None
    gain_interval: tuple[float, float] | MaybeNone = None
    untuned_note: str | None = None
    threshold: float | MaybeNone = None
    threshold_class: str | None = None
    advice: tuple[str, float | None] | None = None  # which model it is for, and the score that a threshold would give
    members: Sequence[tuple[float, int]] = ()
    ensemble_cv_score: float | MaybeNone = None
    predict_seconds: tuple[float, float] | None = None
    models: Sequence[ModelTrials] = ()
    out_of_fold: Any = None
    negated_metrics: Sequence[str] = ()
    limits: Sequence[Limit] = ()
    n_starts: int = 0  # how many of the first trials came from `start_from`
    call: str | None = None  # a digest of the call, if it started from its own store
    fallback_note: str | None = None  # why the fits didn't run in workers
    resource: str = "rows"  # what a trial's `fraction` is a share of
    lines: Sequence[Line] = ()
    recipe: Any = None  # how to fit `best_estimator` again
    earlier_runs: Sequence[tuple[int, float]] = ()  # the place and best CV score of stored runs on the same problem
    started: float | None = None  # in Unix time
    versions: Sequence[tuple[str, str]] = ()  # each after its library's name

    @property
    def ensemble(self) -> list[tuple[float, Trial]]:
        """The ensemble's members, each after its weight."""
        return [(weight, self.trials[index]) for weight, index in self.members]

    @property
    def best_params(self) -> dict[str, Any] | MaybeNone:
        """The winner's parameters."""
        return None if self.best_index is None else dict(self.trials[self.best_index].params)

    @property
    def cv_score(self) -> float | MaybeNone:
        """The winner's mean score over the folds."""
        return None if self.best_index is None else self.trials[self.best_index].mean_score

    @property
    def test_score(self) -> float | MaybeNone:
        """The winner's score on the test rows."""
        return self.test_scores.get(self.metric)


def to_record(result: ResultFields) -> dict[str, Any]:
    """Return what a store keeps of a result, besides its trials."""
    return {one.name: getattr(result, one.name) for one in fields(result) if one.name not in _NOT_STORED}
