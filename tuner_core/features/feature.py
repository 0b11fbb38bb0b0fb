"""What a feature may do at each moment of a search.

A model's *responses*, or finest predictions, are its probabilities, else its decision values, else its `predict`.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tuner_core.contracts.records import Finding, Line
from tuner_core.features.search import Search
from tuner_core.finish.holdout import Holdout
from tuner_core.finish.workers import Workers
from tuner_core.model.predictions import Array
from tuner_core.model.validation import Decision
from tuner_core.options.definitions import Options
from tuner_core.result import Result
from tuner_core.trials.trial import Limit, Trial


@dataclass
class Needs:
    """What the features ask of a search. Each may add to what the earlier ones have asked.

    Attributes
    ----------
    n_finalists : int
        How many trials, each from a fit of its own, must be complete at the end.
    keeps_responses : bool
        Whether the folds bring back their finest predictions, so that `Search.responses` seldom needs a fit.
    shares_work : bool
        False has every candidate fitted on its own.
    limits : list of Limit
        Bounds that a trial must keep in order to win.
    decision : Decision or None
        What gives the labels in place of the model's `predict`.
    """

    n_finalists: int = 1
    keeps_responses: bool = False
    shares_work: bool = True
    limits: list[Limit] = field(default_factory=list)
    decision: Decision | None = None


class FinalModel(NamedTuple):
    """The model that the user will get.

    Attributes
    ----------
    fit : callable
        Fits it, and returns it. This isn't called with `refit=False`, and may be called again for the test.
    responses : callable
        Returns its out-of-fold responses, as a list with an array for each of the winning trial's `splits`.
        A split's array covers the rows that its fold was scored on, which are `search.splits[split][1]`.
    """

    fit: Callable[[], Any]
    responses: Callable[[], list[Array]]


class Feature:
    """An optional part of a search. Each search makes its own, and calls its methods in this order. Override any.

    Attributes
    ----------
    order : int
        Features with lower numbers are called first. The limits have 10, the ensemble 20, the threshold 30,
        and the findings 40 to 95.
    serves_drop_ins : bool
        Whether `GridSearchCV` and `RandomizedSearchCV` call its `report`. They call nothing else.
    """

    order = 100
    serves_drop_ins = False

    def scorers(self, options: Options, chosen: Collection[str], offered: Collection[str]) -> Iterable[str]:
        """Return those of the `offered` scorers that must be recorded besides the `chosen` metrics."""
        return ()

    def prepare(self, search: Search, needs: Needs) -> None:
        """Before any fit, add to `needs`, or raise a ValueError that says why the search can't be run."""

    def watch(self, search: Search, trials: Sequence[Trial]) -> None:
        """Look at the trials after each batch."""

    def revise(self, search: Search, trials: Sequence[Trial]) -> bool:
        """Once the fits are over, correct a limit's `growth` if need be, and return whether any may have changed.

        For a limit on the model itself, such as on its size, `growth` holds for each trial the factor by which the
        final model exceeds the mean of the folds' models.
        A correction changes which trials can win, so this is called again until it returns False.
        """
        return False

    def use_workers(self, search: Search, result: Result, workers: Workers) -> None:
        """Have the workers fit a model to compare with the winner. This is called only if the winner will be tested."""

    def finalise(self, search: Search, result: Result, model: FinalModel) -> FinalModel:
        """Return the final model, given what the earlier features have made of the winner."""
        return model

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterable[Finding | Line]:
        """Return findings, and lines for the summary. `holdout` is None if nothing was tested."""
        return ()
