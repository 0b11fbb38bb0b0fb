"""The values that pass between the parts of a search."""

import math
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from tuner_core.values import is_estimator, is_number


@dataclass(frozen=True)
class Stage:
    """One part of a search in several parts.

    Parameters
    ----------
    sampler : str, mapping or Sampler, default="auto"
        Proposes this stage's candidates.
    n_trials : int, optional
        New candidates to try: by default the whole grid for "grid", else 60.
    narrow : bool, default=False
        Search only the neighbourhood of the best trial so far.
    scheduler : str, mapping or Scheduler, optional
        By default, the search's own.
    """

    sampler: Any = "auto"
    n_trials: int | None = None
    narrow: bool = False
    scheduler: Any = None


class Shape(NamedTuple):
    """The size of a stage, for a scheduler to plan by.

    Attributes
    ----------
    n_trials : int
        The candidates that the stage may try in all.
    n_splits : int
        The number of folds.
    n_rows : int
        Training rows in the smallest fold.
    """

    n_trials: int
    n_splits: int
    n_rows: int


@dataclass(slots=True)
class Outcome:
    """What became of one cell: a trial, on one split, with a share of the training rows.

    Attributes
    ----------
    trial, split : int
        Which trial and split.
    values : dict
        `fit_time`, `score_time`, and `test_<metric>` and `train_<metric>` for each metric.
    error : str or None
        The traceback or other reason why the cell has no score.
    cause : {"fit", "score", "nan", "crash", "killed", "timeout"} or None
        The kind of error. A cell whose process was "killed" from outside is tried again.
    warnings : tuple of (str, str)
        The qualified class name and the message of each warning.
    fitted : bool
        False if another cell's fit answered for this one.
    exception : BaseException or None
        What to raise on the driver, under `error_score="raise"`.
    transient : bool
        Whether a fault of the machine, such as a lack of memory, spoilt it. A resumed search runs it again.
    """

    trial: int
    split: int
    values: dict[str, float] = field(default_factory=dict)
    error: str | None = None
    cause: str | None = None
    warnings: tuple[tuple[str, str], ...] = ()
    fitted: bool = True
    exception: BaseException | None = None
    transient: bool = False


class Sheet:
    """One trial's outcomes at one share of the training rows, in columns so that millions fit in memory."""

    __slots__ = ("columns", "done", "errors")

    def __init__(self, n_splits: int) -> None:
        self.done = bytearray(n_splits)
        self.columns: dict[str, array[float]] = {}
        self.errors: dict[int, tuple[str, str]] = {}

    def add(self, outcome: Outcome) -> None:
        """Write an outcome into its split's row."""
        for name, value in outcome.values.items():
            if name not in self.columns:
                self.columns[name] = array("d", [math.nan]) * len(self.done)
            self.columns[name][outcome.split] = value
        if outcome.error:
            self.errors[outcome.split] = (outcome.cause or "fit", outcome.error)
        self.done[outcome.split] = 1

    def column(self, name: str, error_score: float = math.nan) -> tuple[float, ...]:
        """Return one value per split: NaN where it wasn't run, and `error_score` where an error left none."""
        values = list(self.columns.get(name, [math.nan] * len(self.done)))
        for split, (cause, _) in self.errors.items():
            if math.isnan(values[split]) and cause != "nan":
                values[split] = error_score
        return tuple(values)


@dataclass(slots=True, eq=False, repr=False)
class Trial:
    """One candidate and its scores.

    Attributes
    ----------
    number : int
        Its place in the order proposed.
    params : dict
        The parameter values.
    key : str
        A text that is equal for equal parameters.
    family : int
        Its own number, or that of the trial whose fits give this one for free.
    rounds : list of (float, int, float)
        After each round that it took part in: the share of rows, the folds scored, and their mean score.
    finished : float
        Seconds from the start of the search to its latest score.
    """

    number: int
    params: dict[str, Any]
    key: str
    family: int
    metric: str
    n_splits: int
    error_score: float = math.nan
    sheets: dict[float, Sheet] = field(default_factory=dict)
    rounds: list[tuple[float, int, float]] = field(default_factory=list)
    finished: float = 0.0

    def add(self, outcome: Outcome, fraction: float) -> None:
        """Record an outcome."""
        if fraction not in self.sheets:
            self.sheets[fraction] = Sheet(self.n_splits)
        self.sheets[fraction].add(outcome)

    def has(self, split: int, fraction: float) -> bool:
        """Tell whether a cell's outcome is known."""
        return fraction in self.sheets and bool(self.sheets[fraction].done[split])

    @property
    def fraction(self) -> float:
        """The largest share of the training rows that it was fitted on. `scores` are for this share."""
        return max(self.sheets, default=0.0)

    @property
    def sheet(self) -> Sheet:
        """Its outcomes at `fraction`."""
        return self.sheets[self.fraction] if self.sheets else Sheet(self.n_splits)

    @property
    def scores(self) -> tuple[float, ...]:
        """The selecting metric on each split, with NaN for a split that wasn't run."""
        return self.column(f"test_{self.metric}")

    def column(self, name: str) -> tuple[float, ...]:
        """Return `fit_time`, `score_time`, `test_<metric>` or `train_<metric>` for each split."""
        return self.sheet.column(name, 0.0 if name in ("fit_time", "score_time") else self.error_score)

    def mean(self, name: str) -> float:
        """Return the mean of a column over the splits that were run."""
        values = [value for value, done in zip(self.column(name), self.sheet.done, strict=True) if done]
        return sum(values) / len(values) if values else math.nan

    @property
    def mean_score(self) -> float:
        """The mean of `scores` over the splits that were run."""
        return self.mean(f"test_{self.metric}")

    @property
    def std_score(self) -> float:
        """The standard deviation of `scores` over the splits that were run."""
        mean = self.mean_score
        gaps = [score - mean for score, done in zip(self.scores, self.sheet.done, strict=True) if done]
        return math.sqrt(sum(gap * gap for gap in gaps) / len(gaps)) if gaps else math.nan

    @property
    def status(self) -> Literal["complete", "dropped", "failed"]:
        """Whether it has a score on all folds with all rows, was left before that, or failed on a fold."""
        sheet = self.sheet
        if sheet.errors:
            return "failed"
        return "complete" if self.fraction == 1 and all(sheet.done) else "dropped"

    @property
    def error(self) -> str | None:
        """Why it failed, on the first split where it did."""
        errors = self.sheet.errors
        return errors[min(errors)][1] if errors else None

    def __repr__(self) -> str:
        return f"Trial({self.params!r}, mean_score={self.mean_score:.4g}, status={self.status!r})"


def tied_for_best(trials: Iterable[Trial]) -> list[Trial]:
    """Return the complete trials with the highest score, in an order that doesn't depend on how they were listed."""
    scored = [(trial.mean_score, trial) for trial in trials if trial.status == "complete"]
    top = max((score for score, _ in scored), default=0.0)
    tied = [trial for score, trial in scored if math.isclose(score, top, rel_tol=1e-13)]
    return sorted(tied, key=lambda trial: (_order(trial.params), trial.key))


def _order(value: Any) -> tuple[Any, ...]:
    """Put any values in one order: small numbers first, and None, which mostly means no limit, last."""
    if is_number(value) or isinstance(value, bool):
        return 0, value
    if isinstance(value, str):
        return 1, value
    if isinstance(value, tuple | list):
        return 2, [_order(item) for item in value]
    if isinstance(value, dict):
        return 3, sorted((str(name), _order(item)) for name, item in value.items())
    if is_estimator(value):
        return 4, type(value).__name__, _order(value.get_params(deep=False))
    return (5,)


class Finding(NamedTuple):
    """Something about a result that deserves a look.

    Attributes
    ----------
    code : {"edge", "tie", "baseline", "failures"}
        The kind of finding.
    message : str
        One sentence, with what to do next.
    """

    code: str
    message: str


class Event(NamedTuple):
    """A moment in a search, as `tuner_event` sees it.

    Attributes
    ----------
    kind : {"start", "progress", "trial", "end"}
        "progress" comes about ten times a second, and "trial" when a trial has all its folds.
    search : int
        Tells apart the searches of one process.
    progress : bool or "auto"
        The search's `progress` option.
    metric : str
        The selecting metric.
    negated : bool
        Whether its scores are errors with their sign turned.
    n_trials, n_splits : int
        The size of the search.
    done, planned : int
        Fits so far, shared and stored ones included, and fits expected in all.
    failed : int
        Trials that have failed.
    best : float or None
        The best score of a complete trial.
    leading : float or None
        The best score on any single fold, which is all there is until a trial is complete.
    elapsed : float
        Seconds since the start.
    trial : Trial or None
        The subject of a "trial" event.
    """

    kind: str
    search: int
    progress: bool | str
    metric: str
    negated: bool
    n_trials: int
    n_splits: int
    done: int
    planned: int
    failed: int
    best: float | None
    leading: float | None
    elapsed: float
    trial: Trial | None = None
