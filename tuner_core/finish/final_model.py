"""Decide what the model that the user keeps is made of: the winner or an ensemble, and a threshold."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from tuner_core.finish import findings
from tuner_core.finish.ensemble import Member, average, pick_members
from tuner_core.finish.judging import Judge
from tuner_core.model.responses import RESPONSE, Array
from tuner_core.prepare.problem import Problem
from tuner_core.process.generators import seeded_generators
from tuner_core.result_fields import ResultFields
from tuner_core.values import as_text

_LARGE_GAIN = 0.03  # of the score, which is worth a finding however much the folds differ


def choose_final_model(problem: Problem, result: ResultFields, X: Any) -> list[Member]:
    """Fill in the ensemble and the threshold, and return the members to refit. There are none without an ensemble."""
    winner, members = result.trials[result.best_index], []
    if problem.options.refit == "ensemble" or problem.threshold:
        # Averages and made-up labels draw warnings from metrics, which no model of the user's has caused.
        with problem.job.settings(), seeded_generators(problem.job.seed), warnings.catch_warnings(action="ignore"):
            members = _choose(problem, result, Judge(problem, winner.splits))
    result.out_of_fold.keep_only(winner, X)
    return members


def _choose(problem: Problem, result: ResultFields, judge: Judge) -> list[Member]:
    winner = result.trials[result.best_index]
    members = _ensemble(problem, result, judge) if problem.options.refit == "ensemble" else []

    def winners() -> list[Array]:
        return [result.out_of_fold.on_fold(winner, split, RESPONSE).values for split in judge.splits]

    responses = partial(average, members) if len(members) > 1 else winners
    if problem.threshold == "tune":
        own = result.out_of_fold.threshold = judge.threshold(winners()).value
        result.threshold = judge.threshold(responses()).value if len(members) > 1 else own
        result.threshold_class = as_text(judge.classes[1])
    elif problem.threshold == "advise" and len(judge.splits) > 1:
        with suppress(Exception):  # advice isn't worth losing the search for
            _advise(result, judge, responses)
    return members


def _ensemble(problem: Problem, result: ResultFields, judge: Judge) -> list[Member]:
    members = pick_members(problem, result, judge)
    score = judge.score(average(members)) if len(members) > 1 else math.nan
    # The winner's own labels may be better than those that its probabilities give.
    if not (score > result.cv_score or (judge.goes_by_brier and len(members) > 1)):
        members, score = [Member(result.trials[result.best_index], [])], result.cv_score
    result.members = [(member.weight, result.trials.index(member.trial)) for member in members]
    result.ensemble_cv_score = score
    return members


def _advise(result: ResultFields, judge: Judge, responses: Callable[[], list[Array]]) -> None:
    """Add a finding if a threshold would gain enough. A store keeps the answer, which saves fits on resume."""
    winner = result.trials[result.best_index]
    before = result.cv_score if result.ensemble_cv_score is None else result.ensemble_cv_score
    model = f"{winner.key} {before}"
    if not result.advice or result.advice[0] != model:
        threshold, score = judge.threshold(responses())
        gains = judge.scores_at(threshold, responses()) - np.take(winner.scores, judge.splits)
        enough = min(gains.std(ddof=1) / math.sqrt(len(gains)), _LARGE_GAIN * abs(before))
        result.advice = model, score if score - before > enough else None
    if result.advice[1] is not None:
        result.findings.append(findings.threshold_would_gain(result, before, result.advice[1]))
