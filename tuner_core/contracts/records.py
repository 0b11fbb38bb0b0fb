"""The values that pass between the parts of a search."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from tuner_core.basics.pickling import public
from tuner_core.trials.trial import Trial


@public
@dataclass(frozen=True)
class Stage:
    """One part of a search in several parts.

    Parameters
    ----------
    sampler : str, mapping or Sampler, default="auto"
        Proposes this stage's candidates.
    n_trials : int, optional
        New candidates to try: by default the whole grid for "grid", else 60. `math.inf` goes on until the time is up.
    narrow : bool, default=False
        Search only the neighbourhood of the best trial so far.
    scheduler : str, mapping or Scheduler, optional
        By default, the search's own.
    patience : int, optional
        End this stage once so many candidates in a row have brought no clear gain. By default, the search's own.
    """

    sampler: Any = "auto"
    n_trials: float | None = None
    narrow: bool = False
    scheduler: Any = None
    patience: int | None = None


class ModelFacts(NamedTuple):
    """What a plan may know of the model that one alternative of the space is for.

    Attributes
    ----------
    own_values : dict
        What the model was given for the alternative's parameters, as far as it says.
    rounds, rate : str or None
        If it is a booster whose rounds needn't be searched: the names of those, and of its learning rate, in the space.
    curve : (int, int) or None
        The ends of a `BestRounds` for `rounds`. None if the model stops early by itself.
    """

    own_values: dict[str, Any]
    rounds: str | None = None
    rate: str | None = None
    curve: tuple[int, int] | None = None


class Facts(NamedTuple):
    """What a plan may know of a search.

    Attributes
    ----------
    n_rows : int
        Training rows in the largest fold.
    n_splits : int
        The number of folds.
    n_finalists : int
        The trials that should be complete at the end, as for an ensemble.
    has_limits : bool
        Whether some trials may be barred from winning.
    is_endless : bool
        Whether the last stage goes on until the time is up.
    models : callable
        Returns a `ModelFacts` for each alternative of the space.
    """

    n_rows: int
    n_splits: int
    n_finalists: int
    has_limits: bool
    is_endless: bool
    models: Callable[[], list[ModelFacts]]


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
    n_finalists : int
        The families that should be complete at the end, as for an ensemble. The search completes any that are missing.
    n_units : int or None
        The estimator's own value of the scheduler's `resource`, if it has one.
    """

    n_trials: int
    n_splits: int
    n_rows: int
    n_finalists: int = 1
    n_units: int | None = None


@public
class Finding(NamedTuple):
    """Something about a result that deserves a look.

    Attributes
    ----------
    code : str
        The kind of finding, such as "edge" or "baseline".
    message : str
        One sentence, with what to do next.
    """

    code: str
    message: str


@public
class Line(NamedTuple):
    """A line that a feature adds to the summary.

    Attributes
    ----------
    label : str
        A word, such as "Cost".
    text : str
        What follows it.
    """

    label: str
    text: str


class Event(NamedTuple):
    """A moment in a search, as `tuner_event` sees it.

    Attributes
    ----------
    kind : {"start", "progress", "trial", "end"}
        "progress" comes about ten times a second, and "trial" once for each trial: when it has all its folds, or else
        when the fits are over. "end" comes last, after the refit and the test, however the search ends.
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
    waiting : bool
        Whether the search has no worker just now, as when its jobs are in a cluster's queue.
    searching : bool
        False once the fits are over.
    result : Result or None
        In the "end" event, the search's result.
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
    waiting: bool = False
    searching: bool = True
    result: Any = None
