"""What a result holds. The steps after the search fill it in, and the views and the store read it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, TypeAlias

from tuner_core.contracts.records import Finding, Line
from tuner_core.trials.trial import Limit, Trial

# `float | MaybeNone` marks a value that is None only after an unusual search. With `float | None`, type checkers would
# ask every user to check for that.
MaybeNone: TypeAlias = Any

_NOT_STORED = ("trials", "best_estimator", "test_index", "out_of_fold", "recipe", "earlier_runs")


class ModelTrials(NamedTuple):
    """The trials of one model, in a search that chooses among several.

    Attributes
    ----------
    label : str
        The model's name in the summary.
    places : list of int
        The indices of its trials in `Result.trials`.
    best : int or None
        The index there of its best complete trial, if it has one.
    """

    label: str
    places: list[int]
    best: int | None


@dataclass(repr=False, eq=False)
class ResultFields:
    """The fields of a `Result`, whose docstring describes those that are meant for users."""

    model: str
    metric: str
    negated: bool
    n_splits: int
    splitting: str
    scales: dict[str, str]  # By each parameter's name, its scale for plots, such as "log".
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

    # An older pickle may lack the fields below. Their defaults are class attributes, so that it can fall back on them.
    time_budget: float | None = None
    is_exhausted: bool = False
    untuned_score: float | MaybeNone = None
    gain_interval: tuple[float, float] | MaybeNone = None
    untuned_note: str | None = None
    threshold: float | MaybeNone = None
    threshold_class: str | None = None
    # A key, and the final model's CV score at a tuned threshold, or None if that score isn't worth a finding. The key
    # covers what the score depends on, so a resumed search with the same key can reuse the score.
    advice: tuple[str, float | None] | None = None
    members: Sequence[tuple[float, int]] = ()  # Each member of an ensemble, as its weight and its index in `trials`.
    ensemble_cv_score: float | MaybeNone = None
    predict_seconds: tuple[float, float] | None = None  # The time to predict one row: the ensemble's and the winner's.
    models: Sequence[ModelTrials] = ()
    out_of_fold: Any = None
    negated_metrics: Sequence[str] = ()
    limits: Sequence[Limit] = ()
    n_starts: int = 0  # This many of the first trials came from `start_from`.
    # If `start_from` named the search's own store: a digest by which the same call finds this run there.
    call: str | None = None
    fallback_note: str | None = None  # Why the fits ran in this process, if the workers failed.
    resource: str = "rows"  # What a trial's `fraction` is a share of.
    lines: Sequence[Line] = ()
    recipe: Any = None  # How to fit `best_estimator` again, for `retrain`.
    # For each earlier run on this problem: its index among the store's runs, and its winner's CV score.
    earlier_runs: Sequence[tuple[int, float]] = ()
    started: float | None = None  # When the search began, in Unix time.
    versions: Sequence[tuple[str, str]] = ()  # Each library's name and version.

    @property
    def ensemble(self) -> list[tuple[float, Trial]]:
        """The ensemble's members, each as a pair of its weight and its trial."""
        return [(weight, self.trials[index]) for weight, index in self.members]

    @property
    def best_params(self) -> dict[str, Any] | MaybeNone:
        """The winner's parameters."""
        if self.best_index is None:
            return None
        return dict(self.trials[self.best_index].params)

    @property
    def cv_score(self) -> float | MaybeNone:
        """The winner's mean score over the folds."""
        if self.best_index is None:
            return None
        return self.trials[self.best_index].mean_score

    @property
    def test_score(self) -> float | MaybeNone:
        """The winner's score on the test rows."""
        return self.test_scores.get(self.metric)


def to_record(result: ResultFields) -> dict[str, Any]:
    """Return what a store keeps of a result, besides its trials."""
    names = [result_field.name for result_field in fields(result)]
    return {name: getattr(result, name) for name in names if name not in _NOT_STORED}
