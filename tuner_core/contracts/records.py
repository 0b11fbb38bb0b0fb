"""The plain values that plugins are given and return: stages, facts about a search, findings and events."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from tuner_core.basics.pickling import public
from tuner_core.trials.trial import Trial


@public
@dataclass(frozen=True)
class Stage:
    """A sampler and a scheduler, with a budget. The stages of a search run one after another.

    Parameters
    ----------
    sampler : str, mapping or Sampler, default="auto"
        Proposes this stage's candidates.
    n_trials : int, optional
        New candidates to try: by default the whole grid for "grid", else 60. `math.inf` goes on until the time is up.
    narrow : bool, default=False
        Search only the neighbourhood of the best trial so far.
    scheduler : str, mapping or Scheduler, optional
        Decides which folds and rows each of this stage's candidates gets. By default, the search's own.
    patience : int, optional
        End this stage once so many candidates in a row have brought no clear gain. By default, the search's own.
    """

    sampler: Any = "auto"
    n_trials: float | None = None
    narrow: bool = False
    scheduler: Any = None
    patience: int | None = None


class ModelFacts(NamedTuple):
    """What a plan may know of one model in a search.

    A space that is a list of dicts has an alternative for each dict, and each may be for another model.

    Attributes
    ----------
    own_values : dict
        The untuned model's value of each parameter that the alternative searches. Parameters that `get_params`
        doesn't list are missing, and so are steps that the space replaces.
    rounds, rate : str or None
        For a booster whose number of rounds can be found without searching it: the names that the space has for that
        number, and for the learning rate.
    curve : (int, int) or None
        The fewest and the most rounds to choose among. A sampler may propose `BestRounds(*curve)` for the parameter
        that `rounds` names. None if the model stops early by itself.
    """

    own_values: dict[str, Any]
    rounds: str | None = None
    rate: str | None = None
    curve: tuple[int, int] | None = None


class Facts(NamedTuple):
    """What a plan may know of a search. It is the argument of a plan's `for_search`.

    Attributes
    ----------
    n_rows : int
        The number of training rows in the largest fold.
    n_splits : int
        The number of folds.
    n_finalists : int
        How many trials should have been scored on all folds at the end. An ensemble needs several.
    has_limits : bool
        Whether the user has set `limits`, which may bar some trials from winning.
    is_endless : bool
        Whether `n_trials` is `math.inf`, so that the last stage goes on until `time_budget` is up.
    models : callable
        Takes no arguments, and returns a `ModelFacts` for each of `space.alternatives`.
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
        How many candidates the stage may try in all.
    n_splits : int
        The number of folds.
    n_rows : int
        The number of training rows in the smallest fold.
    n_finalists : int
        How many trials, no two of the same `family`, should have been scored on all folds at the end. An ensemble needs
        several. If the scheduler completes fewer, the search completes the most promising of the rest.
    n_units : int or None
        If the scheduler has a `resource`, such as "n_estimators": the estimator's own value of that parameter.
    """

    n_trials: int
    n_splits: int
    n_rows: int
    n_finalists: int = 1
    n_units: int | None = None


@public
class Finding(NamedTuple):
    """Something about a result that the user should look into. A feature yields it from `report`.

    Attributes
    ----------
    code : str
        The kind of finding, such as "edge" or "baseline".
    message : str
        One sentence that says what was noticed, and what to do next.
    """

    code: str
    message: str


@public
class Line(NamedTuple):
    """A line in the summary that `print(result)` shows. A feature yields it from `report`.

    Attributes
    ----------
    label : str
        The word with which the line begins, such as "Cost".
    text : str
        The rest of the line.
    """

    label: str
    text: str


class Event(NamedTuple):
    """The state of a search at one moment. It is the argument of the hook `tuner_event`.

    Attributes
    ----------
    kind : {"start", "progress", "trial", "end"}
        "start" comes first, and "progress" about ten times a second. "trial" comes once for each trial: when it has
        all its folds, or else when the fits are over. "end" comes last, after the refit and the test, however the
        search ends.
    search : int
        A number that tells this search apart from the others in the same process.
    progress : bool or "auto"
        The search's `progress` option, which says whether the user wants a progress bar.
    metric : str
        The name of the metric that selects the winner.
    negated : bool
        Whether that metric is an error with its sign turned, as "neg_mean_squared_error" is.
    n_trials, n_splits : int
        The numbers of trials and of folds in the search.
    done, planned : int
        The fits so far, and those expected in all. A fit counts even if it was shared, or read from a store.
    failed : int
        How many trials have failed.
    best : float or None
        The best mean score among the trials that have all their folds, and are within any limits.
    leading : float or None
        The best score on any single fold, which is all there is to show until a trial has all its folds.
    elapsed : float
        Seconds since the search began.
    trial : Trial or None
        In a "trial" event, the trial that it is about.
    waiting : bool
        Whether the search has no worker just now, as when its jobs are in a cluster's queue.
    searching : bool
        False once the search's fits are over, though the refit and the test may be still to come.
    result : Result or None
        In the "end" event, the search's result.
    is_cut_short : bool
        Whether an interrupt or an error has ended the fits.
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
    is_cut_short: bool = False
