"""Call the features of a search at each of its moments, from before the first fit until after the test.

Features get a `Search`. Its members with a leading underscore are hidden from them, and are meant for this file.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from tuner_core.adapters.adapter import using_adapters
from tuner_core.contracts.records import Finding, Line
from tuner_core.features.feature import Feature, FinalModel, Needs
from tuner_core.features.search import Search
from tuner_core.finish.holdout import Holdout
from tuner_core.finish.retraining import Recipe
from tuner_core.finish.workers import CallOnWorker, Workers
from tuner_core.model.predictions import RESPONSE
from tuner_core.prepare.problem import Problem, plan_stages
from tuner_core.prepare.sharing_plugins import make_sharing
from tuner_core.prepare.splitting.layout import Dataset
from tuner_core.result import Result
from tuner_core.trials.trial import Trial


class FeatureRunner:
    """The features of one search.

    Attributes
    ----------
    problem : Problem
        The search, with what the features need of it once they are prepared.
    """

    def __init__(self, problem: Problem, test: Dataset | None = None) -> None:
        self.problem = problem
        self._test = test
        self._search = Search(problem)
        self._features: Sequence[Feature] = problem.features

    def prepare(self) -> Problem:
        """Let each feature refuse the search or add to it, and return the search that is to be run."""
        needs = Needs()
        with using_adapters(self.problem.job.adapters):
            for feature in self._features:
                with _named_in_errors(feature, may_refuse=True):
                    feature.prepare(self._search, needs)
            self.problem = _with_needs_met(self.problem, needs)
        self._search._problem = self.problem
        return self.problem

    def watch(self, trials: Sequence[Trial]) -> None:
        """Show each feature the trials so far."""
        for feature in self._features:
            with _named_in_errors(feature):
                feature.watch(self._search, trials)

    def revise(self, trials: Sequence[Trial]) -> bool:
        """Let the features correct their limits, up to the first that does. Return whether one did."""
        for feature in self._features:
            with _named_in_errors(feature):
                if feature.revise(self._search, trials):
                    return True
        return False

    def use_workers(self, result: Result, call_on_worker: CallOnWorker) -> None:
        """Lend the workers to each feature, if there will be a test."""
        if self._test is None or not self.problem.options.refit:
            return
        workers = Workers(self.problem, result, self._test, call_on_worker)
        for feature in self._features:
            with _named_in_errors(feature):
                feature.use_workers(self._search, result, workers)

    def final_model(self, result: Result, X: Any) -> FinalModel:
        """Return what the features make of the winner. `X` is the user's own, with the test rows."""
        data = self.problem.job.data
        search = self._search
        winner = result.trials[result.best_index]
        model = FinalModel(
            fit=lambda: search._refit_on(winner, data.copy()),
            responses=partial(search.responses, winner, winner.splits),
        )

        with search._with_predictions(result.out_of_fold):
            for feature in self._features:
                with _named_in_errors(feature):
                    model = feature.finalise(search, result, model)
        # The result lives on, so free the other trials' predictions, and have it use the user's X in place of a copy.
        result.out_of_fold.keep_only(winner, X)

        fit = partial(self._fit_and_keep_recipe, model, result)
        return model._replace(fit=fit)

    def _fit_and_keep_recipe(self, model: FinalModel, result: Result) -> Any:
        """Fit the final model, and leave its recipe in the result. If the test fits it again, that recipe stays."""
        fitted = model.fit()
        if result.recipe is None:
            result.recipe = Recipe.of(self.problem.job, self._search._refitted)
        return fitted

    def report(self, result: Result, holdout: Holdout | None = None) -> None:
        """Add the features' findings and lines to the result."""
        for feature in self._features:
            with _named_in_errors(feature):
                items = feature.report(self._search, result, holdout)
                if not items:  # A feature that only fills in the result may return None.
                    continue
                for item in items:
                    _add_to_result(item, result)


def _with_needs_met(problem: Problem, needs: Needs) -> Problem:
    """Return the search as the features need it to be."""
    kept_predictions = [RESPONSE] if needs.keeps_responses else []
    job = replace(problem.job, decision=needs.decision, kept_predictions=kept_predictions)

    sharing = problem.sharing
    if not needs.shares_work:
        sharing, _ = make_sharing(job, problem.space, False, problem.registry)
    stages = problem.stages
    if needs.n_finalists > 1:
        stages = plan_stages(job, problem.space, problem.options, problem.registry, needs.n_finalists)
    return replace(problem, job=job, sharing=sharing, stages=stages, limits=needs.limits, n_finalists=needs.n_finalists)


def _add_to_result(item: object, result: Result) -> None:
    if isinstance(item, Finding):
        result.findings.append(item)
    elif isinstance(item, Line):
        result.lines = [*result.lines, item]
    else:
        raise TypeError(f"report must yield a Finding or a Line, not {item!r:.60}.")


@contextmanager
def _named_in_errors(feature: Feature, may_refuse: bool = False) -> Iterator[None]:
    """Add the feature's name to an error that it raises. If it may refuse the search, a ValueError needs no name."""
    try:
        yield
    except Exception as error:
        is_refusal = may_refuse and isinstance(error, ValueError)
        if not is_refusal:
            error.add_note(f"In the feature {type(feature).__name__}, from {type(feature).__module__}.")
        raise
