"""Rules between parameters, steps, limits on other metrics, and trade-offs."""

import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer, recall_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from models import Toy, X, Y, notes
from tuner_core import Int, Real, SearchCV, Space, Stage, hookimpl, load, tune
from tuner_core.engine.final_fit import fit_final
from tuner_core.trials.evidence import compare_trials
from tuner_plugins.scorers import NegatedSize

QUICK = {"cv": 3, "refit": False}
SPACE = {"a": Real(0, 9), "b": Real(0, 1)}
SCORING = {"score": lambda model, X, y: model.score(X, y), "cost": lambda model, X, y: model.a}


@pytest.mark.parametrize("sampler", ["auto", "grid", "random", "lhs", "sobol", "bayes"])
def test_rejected_candidates_are_never_tried_and_cost_no_budget(sampler):
    stages = [Stage(sampler, 14), Stage(sampler, 3, narrow=True)]
    result = tune(Toy(), SPACE, X, Y, stages=stages, where=lambda one: one["a"] > 6 * one["b"], **QUICK)
    assert len(result.trials) == 17
    assert all(trial.params["a"] > 6 * trial.params["b"] for trial in result.trials)


def test_a_rule_shrinks_a_grid_and_spares_no_free_value():
    result = tune(Toy(), {"a": range(9), "b": range(9)}, X, Y, where=lambda one: one["a"] < one["b"], **QUICK)
    assert [trial.status for trial in result.trials] == ["complete"] * 36
    space = {"n_estimators": Int(1, 12), "max_features": Real(0.4, 1)}
    result = tune(RandomForestClassifier(), space, X, Y, n_trials=3, where=lambda one: one["n_estimators"] > 4, **QUICK)
    assert min(trial.params["n_estimators"] for trial in result.trials) > 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": lambda one: one["a"] < 0.001}, "rejects 2,000 of 2,000"),
        ({"where": lambda one: None, "space": {"a": [1, 2]}}, "rejects every candidate"),
        ({"where": lambda one: one["c"]}, "KeyError.*with .get"),
        ({"where": "a < b"}, "must be a function"),
        ({"space": {"a": Int(1, 9, step=0)}}, "positive number"),
        ({"space": {"a": Int(1, 9, step=0.5)}}, "whole number as step"),
        ({"space": {"a": Real(1, 9, log=True, step=1)}}, "drop log=True"),
        ({"limits": {"precison": {"min": 0.9}}}, "Did you mean 'precision'"),
        ({"limits": {"precision": 0.9}}, "must be like"),
        ({"limits": {"precision": {"min": 1, "max": 0}}}, "swap them"),
        ({"limits": {"neg_log_loss": {"max": 0.3}}}, "on 'log_loss' instead"),
        ({"limits": {"precision": {"min": 0}}, "refit": "ensemble"}, "might break limits"),
        ({"limits": {"log_loss": {"min": -0.3}}}, "give a positive max"),
        ({"scoring": partial(lambda y_true, y_pred, sample_weight=None: 0)}, "pass make_scorer"),
        ({"scoring": partial(f1_score, average="macro")}, "scoring=f1_score looks like"),
        ({"limits": {"size": {"max": 9}}}, "Did you mean 'model_size'"),
        ({"scoring": lambda true, predicted: 0}, "pass make_scorer"),
        ({"timeout": 9}, "time_budget"),
        ({"n_iter": 9}, "n_trials"),
        ({"n_jobs": 2}, "backend="),
        ({"seed": 2}, "random_state"),
    ],
)
def test_bad_input_is_refused_before_any_fit(options, message, log):
    options = {"space": SPACE} | options
    with pytest.raises(ValueError, match=message):
        tune(Toy(log=log), X=X, y=Y, **options)
    with pytest.raises(ValueError, match=message):
        SearchCV(Toy(log=log), **options).fit(X, Y)
    assert not notes(log)


@given(st.integers(-50, 50), st.integers(1, 30), st.integers(1, 9), st.floats(0, 1), st.sampled_from([Int, Real]))
def test_a_stepped_range_has_only_its_steps(low, count, step, u, kind):
    scale = (lambda number: number) if kind is Int else (lambda number: number / 10)
    span = kind(scale(low), scale(low + count * step + step - 1), step=scale(step))
    values = [scale(low + place * step) for place in range(count + 1)]
    assert list(Space({"a": span}).dimensions["a"].grid(5)) == values
    assert (span.size, span.decode(u) in values, scale(low + count * step + 1) in span) == (count + 1, True, False)
    assert span.decode(span.encode(values[-1])) == values[-1]


def test_steps_and_limits_in_a_config(tmp_path):
    text = "scoring = 'None'\nlimits = {fit_time = {max = 60}}\n[space]\na = {int = [0, 9], step = 3}"
    (tmp_path / "search.toml").write_text(text)
    result = tune(Toy(), None, X, Y, config=tmp_path / "search.toml")
    assert result.to_frame()[["a", "within_limits"]].values.tolist() == [[a, True] for a in (0, 3, 6, 9)]


@pytest.mark.parametrize("scheduler", ["auto", "race", "halving", "full"])
def test_only_a_trial_within_the_limits_wins(scheduler, tmp_path):
    options = {"scoring": SCORING, "limits": {"cost": {"max": 2}}, "scheduler": scheduler, "n_trials": 30, **QUICK}
    result = tune(Toy(), SPACE, X, Y, store=tmp_path / "run.db", **options)
    assert 1.9 < result.best_params["a"] <= 2
    assert result.to_frame()["rank"].idxmin() == result.best_index
    # The best lies on the bound, so trials straddle that. Of the space, three quarters are further out.
    assert sum(trial.excess > 0.1 for trial in result.trials[-16:]) <= 3
    assert repr(load(tmp_path / "run.db")) == repr(pickle.loads(pickle.dumps(result))) == repr(result)
    assert "cost at most 2" in repr(result)


def test_if_nothing_fits_the_error_names_the_nearest():
    with pytest.raises(ValueError, match=r"nearest, trial 1 \(a=3\), has cost 3, above 2") as caught:
        tune(Toy(), {"a": [5, 3, 4]}, X, Y, scoring=SCORING, limits={"cost": {"max": 2}})
    assert len(caught.value.result.trials) == 3


@pytest.mark.filterwarnings("ignore")
def test_a_limit_whose_metric_has_no_value_is_named_as_such():
    scoring = SCORING | {"cost": lambda model, X, y: np.nan}
    with pytest.raises(ValueError, match=r"has no value for cost\."):
        tune(Toy(), {"a": [5, 3]}, X, Y, scoring=scoring, limits={"cost": {"max": 2}})


def forests(limit, space=None, **options):
    model, limits = RandomForestClassifier(), {"model_size": {"max": limit}}
    options |= {"cv": 2, "limits": limits, "scoring": lambda model, X, y: model.n_estimators}
    return tune(model, space or {"n_estimators": [2, 10, 20]}, X, Y, **options)


def size_of(model):
    return -NegatedSize()(model, X)


def test_a_trial_whose_final_model_outgrows_a_size_limit_cant_win(backend, tmp_path):
    free = forests(1e9)
    sizes = -free.to_frame()["mean_test_neg_model_size"]
    limit = sizes[free.best_index] * 1.02
    result = forests(limit, backend=backend, store=tmp_path / "run.db")
    assert size_of(result.best_estimator) <= limit < size_of(free.best_estimator)
    assert (-result.to_frame()["mean_test_neg_model_size"]).tolist() == sizes.tolist()
    assert not load(tmp_path / "run.db").to_frame()["within_limits"][free.best_index]
    assert f"over limit  {size_of(free.best_estimator):,.0f}" in repr(result)
    assert forests(limit, refit=False).best_params == free.best_params
    with pytest.raises(ValueError, match=r"nearest, trial 0 .*has model_size"):
        forests(sizes[0] * 1.02)


@pytest.mark.parametrize("options", [{}, {"refit": "best-fold"}, {"sampler": "lhs", "scheduler": "race"}])
def test_a_sampled_search_ends_just_within_a_size_limit(options):
    result = forests(25_000, {"n_estimators": Int(1, 40), "max_features": Real(0.3, 1)}, **options)
    assert result.to_frame()["final_model_size"][result.best_index] == pytest.approx(size_of(result.best_estimator))
    assert 20_000 < size_of(result.best_estimator) <= 25_000
    assert "limits" not in [finding.code for finding in result.findings]


def test_few_final_models_are_fitted_however_many_trials_lie_near_the_limit(monkeypatch):
    fitted = []
    monkeypatch.setattr(
        "tuner_core.features.search.fit_final", lambda *given: fitted.append(given) or fit_final(*given)
    )
    result = forests(25_000, {"n_estimators": range(1, 25)})
    assert size_of(result.best_estimator) <= 25_000
    assert len(fitted) <= 6


def test_a_limit_on_your_own_cost_bounds_the_cost_as_it_is_shown(iris):
    cost = make_scorer(lambda true, predicted: np.mean(true != predicted), greater_is_better=False)
    options = {"scoring": {"k": lambda model, X, y: model.n_neighbors, "cost": cost}, "limits": {"cost": {"max": 0.2}}}
    assert tune(KNeighborsClassifier(), {"n_neighbors": [3, 95]}, *iris, **options).best_params == {"n_neighbors": 3}


def test_a_model_that_doesnt_grow_isnt_ruled_out_by_one_that_does():
    models = [KNeighborsClassifier(), LogisticRegression(max_iter=999)]
    limit = size_of(LogisticRegression(max_iter=999, random_state=0).fit(X, Y)) + 9
    result = tune(models, {}, X, Y, cv=2, limits={"model_size": {"max": limit}})
    assert isinstance(result.best_estimator, LogisticRegression)
    assert "model_size  model" in repr(result)


def test_a_metric_that_breaks_its_limit_in_the_test_is_a_finding():
    scoring = SCORING | {"cost": lambda model, X, y: len(X)}
    result = tune(Toy(), {}, X, Y, test=(X, Y), scoring=scoring, limits={"cost": {"max": len(X) / 2}})
    assert "limits" in [finding.code for finding in result.findings]


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=9, unique=True))
def test_the_pareto_front_is_the_trials_that_none_beats(points):
    scoring = {"a": lambda model, X, y: model.a, "b": lambda model, X, y: model.b}
    result = tune(Toy(), [{"a": [a], "b": [b]} for a, b in points], X, Y, scoring=scoring, cv=2, refit=False)
    unbeaten = [one for one in points if not any(min(np.subtract(other, one)) >= 0 for other in {*points} - {one})]
    assert [(trial.params["a"], trial.params["b"]) for trial in result.pareto()] == sorted(unbeaten, reverse=True)


def test_observers_hear_of_every_trial_once_and_last_of_the_result():
    class Observer:
        @hookimpl
        def tuner_event(self, event):
            events.append((event.kind, event.trial, event.result and event.result.test_score))

    events, space = [], [{"a": range(20)}, {"fault": ["raise"]}]
    with pytest.warns(Warning, match="failed"):
        result = tune(Toy(), space, X, Y, sampler="grid", scheduler="race", plugins=[Observer()])
    assert {trial.status for trial in result.trials} == {"complete", "dropped", "failed"}
    assert sorted((trial for kind, trial, _ in events if kind == "trial"), key=lambda one: one.number) == result.trials
    assert events[-1] == ("end", None, result.test_score)


def test_a_rule_may_reject_the_top_of_a_free_range():
    space = {"n_neighbors": Int(1, 50), "weights": ["uniform", "distance"], "p": [1, 2]}
    result = tune(KNeighborsClassifier(), space, X, Y, cv=2, where=lambda one: one["n_neighbors"] % 2, refit=False)
    assert result.best_params["n_neighbors"] % 2


def test_a_limit_on_recall_asks_which_text_label_is_positive():
    rows = np.random.default_rng(0).normal(size=(60, 2))
    labels = np.where(rows[:, 0] > 0, "left", "stayed")
    limits = {"recall": {"min": 0.5}}
    with pytest.raises(ValueError, match=r"which of \['left', 'stayed'\] is the positive class"):
        tune(GaussianNB(), {}, rows, labels, limits=limits)
    scoring = {"accuracy": "accuracy", "recall": make_scorer(recall_score, pos_label="left")}
    assert tune(GaussianNB(), {}, rows, labels, limits=limits, scoring=scoring).test_scores["recall"] > 0.5


@pytest.mark.filterwarnings("ignore")
def test_samplers_see_a_failed_trial_behind_those_outside_the_limits():
    def score(model, X, y):
        return model.a / (model.a != 9)

    with pytest.raises(ValueError, match="within the limits") as caught:
        tune(Toy(), {"a": [9, 3, 4]}, X, Y, scoring=SCORING | {"score": score}, limits={"cost": {"max": 2}})
    evidence = compare_trials(caught.value.result.trials)
    best_first = [evidence.trials[row].params["a"] for row in np.argsort(-evidence.scores)]
    assert best_first == [3, 4, 9]
