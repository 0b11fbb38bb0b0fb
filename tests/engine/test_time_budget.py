import math

import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline

from models import Shift, Toy, X, Y
from tuner_core import Real, Stage, tune
from tuner_core.engine import time_budget


@pytest.mark.parametrize("scheduler", ["full", "halving", "race"])
def test_a_time_budget_ends_with_a_refitted_winner(scheduler):
    pipeline = make_pipeline(Shift(), Toy(pause=0.03))
    options = {"sampler": "random", "n_trials": 10_000, "scheduler": scheduler, "backend": "serial", "cv": 3}
    result = tune(pipeline, {"toy__a": Real(0, 9)}, X.repeat(9, axis=0), Y.repeat(9), time_budget=2, **options)
    assert result.stopped == "time"
    assert result.best_estimator[-1].a == result.best_params["toy__a"]


def test_a_time_budget_kills_a_hang_and_without_a_score_is_an_error(monkeypatch):
    monkeypatch.setattr(time_budget, "_GRACE", 1)
    with pytest.raises(ValueError, match="time_budget") as caught:
        tune(Toy(fault="hang"), {"a": [1]}, X, Y, time_budget=2, backend="auto")
    assert caught.value.result.stopped == "time"


@pytest.mark.slow
def test_a_huge_value_leaves_time_for_the_small_ones(iris):
    result = tune(
        RandomForestClassifier(), {"n_estimators": [2, 4, 10**5]}, *iris, cv=2, time_budget=10, backend="auto"
    )
    assert [trial.status for trial in result.trials] == ["complete"] * 2


@pytest.mark.parametrize("where", ["auto", "serial"])
def test_without_a_complete_trial_the_leader_is_refitted_and_a_finding_says_so(where, monkeypatch):
    monkeypatch.setattr(time_budget, "_GRACE", 60)  # for a busy machine
    with pytest.warns(UserWarning, match="leader after . of 10 folds"):
        result = tune(Toy(pause=0.3), {"a": Real(0, 9)}, X, Y, cv=10, time_budget=0.2, backend=where)
    assert "time" in [finding.code for finding in result.findings]
    assert result.best_estimator.a == result.best_params["a"]
    assert math.isfinite(result.cv_score + result.test_score)


@pytest.mark.parametrize("options", [{}, {"sampler": "sobol", "scheduler": "halving"}, {"sampler": "lhs"}])
@pytest.mark.slow
def test_endless_trials_use_all_the_time(options):
    result = tune(Toy(), {"a": Real(0, 9)}, X, Y, n_trials=math.inf, time_budget=1.5, backend="serial", **options)
    assert result.stopped == "time"
    assert result.seconds > 1
    assert "left over" not in repr(result)


def test_endless_trials_complete_a_finite_space_and_end():
    result = tune(Toy(), {"a": range(70)}, X, Y, n_trials=math.inf, time_budget=200, backend="serial")
    assert [trial.status for trial in result.trials] == ["complete"] * 70
    assert "left over; the whole space was searched" in repr(result)


def test_the_summary_says_how_to_use_time_that_was_left_over():
    assert "left over; n_trials=math.inf" in repr(
        tune(Toy(), {"a": Real(0, 9)}, X, Y, time_budget=200, backend="serial")
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_trials": math.inf}, "set time_budget"),
        ({"stages": [Stage("random", math.inf), Stage("grid")], "time_budget": 1}, "must be the last"),
    ],
)
def test_a_search_that_could_not_end_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        tune(Toy(), {"a": Real(0, 9)}, X, Y, **options)
