"""The estimator as it was given is scored beside the winner, and can't harm the search."""

import threading

import joblib
import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.metrics import accuracy_score
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier

from models import TWO_JOBS, Toy, X, Y, is_alive, notes
from tuner_core import tune
from tuner_core.api.load import load
from tuner_plugins.features import untuned

BIG_X, BIG_Y = make_classification(1500, n_informative=8, class_sep=1.5, random_state=0)


def test_it_is_scored_on_the_same_rows_with_the_weights_and_is_no_trial(backend):
    weights = np.random.default_rng(0).random(len(BIG_Y))
    model = DecisionTreeClassifier(max_depth=1, random_state=0)
    result = tune(model, {"max_depth": [5, 6]}, BIG_X, BIG_Y, sample_weight=weights, backend=backend)
    test = result.test_index
    train = np.setdiff1d(np.arange(len(BIG_Y)), test)
    predicted = model.fit(BIG_X[train], BIG_Y[train], sample_weight=weights[train]).predict(BIG_X[test])
    assert result.untuned_score == pytest.approx(accuracy_score(BIG_Y[test], predicted, sample_weight=weights[test]))
    assert 0 < result.gain_interval[0] < result.test_score - result.untuned_score < result.gain_interval[1]
    assert (len(result.trials), result.n_fits) == (2, 10)
    assert "untuned" not in [finding.code for finding in result.findings]


def test_a_finding_says_when_it_is_clearly_better_and_a_store_keeps_that(tmp_path):
    options = {"store": tmp_path / "run.db", "backend": "serial"}
    result = tune(DecisionTreeClassifier(), {"max_depth": [1]}, BIG_X, BIG_Y, **options)
    assert "untuned" in [finding.code for finding in result.findings]
    assert f"Untuned     {result.untuned_score:.4f} (the estimator as given; tuning gained -0." in repr(result)
    assert repr(load(options["store"])) == repr(result)


@pytest.mark.parametrize(
    ("fault", "where", "note"),
    [("raise", "serial", "couldn't be fitted"), ("exit", TWO_JOBS, "couldn't be fitted"), ("hang", "auto", "too slow")],
)
def test_a_fault_in_it_costs_nothing_but_its_score(fault, where, note, monkeypatch):
    monkeypatch.setattr(untuned, "_LEAST_SECONDS", 0.3)
    result = tune(Toy(fault=fault), {"fault": [None]}, X, Y, backend=where)
    assert result.untuned_score is None
    assert result.test_score is not None
    assert note in repr(result)


@pytest.mark.parametrize("where", ["serial", "threading"])
def test_where_a_fit_cant_be_stopped_it_is_waited_for_and_nothing_runs_on(where, monkeypatch):
    monkeypatch.setattr(untuned, "_LEAST_SECONDS", 0.05)
    before = set(threading.enumerate())
    with joblib.parallel_config(backend="threading", n_jobs=2):
        result = tune(Toy(pause=0.5), {"pause": [0]}, X, Y, backend="serial" if where == "serial" else "auto")
    assert result.untuned_score is not None
    assert not [one for one in set(threading.enumerate()) - before if one.name == "tuner"]


@pytest.mark.slow
def test_a_slow_fit_is_ended_with_its_process(processes, log, monkeypatch):
    monkeypatch.setattr(untuned, "_LEAST_SECONDS", 0.3)
    result = tune(Toy(fault="hang", log=log), {"fault": [None]}, X, Y, backend=processes)
    assert "too slow" in repr(result)
    (hung,) = [line for line in notes(log) if "hang" in line]
    assert not is_alive(int(hung.split()[0]))


def test_a_placeholder_has_no_untuned_line():
    result = tune(Pipeline([("model", "passthrough")]), {"model": [Toy()]}, X, Y)
    assert "Untuned" not in repr(result)
