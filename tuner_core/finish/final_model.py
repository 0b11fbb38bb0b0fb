"""Decide what the model that the user keeps is made of: the winner or an ensemble, and a threshold."""

import math
import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from tuner_core.finish import findings
from tuner_core.finish.ensemble import Member, average, pick_members
from tuner_core.finish.judging import Judge
from tuner_core.model.responses import RESPONSE, Array
from tuner_core.prepare.problem import Problem
from tuner_core.process.generators import seeded_generators
from tuner_core.result_fields import ResultFields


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

    def responses() -> list[Array]:
        if len(members) > 1:
            return average(members)
        return [result.out_of_fold.on_fold(winner, split, RESPONSE).values for split in judge.splits]

    if problem.threshold == "tune":
        result.threshold = judge.threshold(responses()).value
    elif problem.threshold == "advise" and len(judge.splits) > 1:
        with suppress(Exception):  # advice isn't worth losing the search for
            _advise(result, judge, responses())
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


def _advise(result: ResultFields, judge: Judge, responses: list[Array]) -> None:
    """Add a finding if a threshold gains more than the folds differ in that."""
    threshold, score = judge.threshold(responses)
    before = result.cv_score if result.ensemble_cv_score is None else result.ensemble_cv_score
    winners = np.take(result.trials[result.best_index].scores, judge.splits)
    gains = judge.scores_at(threshold, responses) - winners
    if score - before > gains.std(ddof=1) / math.sqrt(len(gains)):
        result.findings.append(findings.threshold_would_gain(result, before, score))
