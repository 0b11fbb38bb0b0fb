"""What the plots and the report claim."""

import itertools

import numpy as np
import pytest
from matplotlib import pyplot
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.svm import SVC

from models import Toy, X, Y
from spellings import penalties
from tuner_core import Int, Real, load, tune
from tuner_core.views.plots import final_model


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def points(figure, label):
    return np.vstack([one.get_offsets() for one in figure.axes[0].collections if one.get_label() == label])


def test_the_choice_of_model_gets_its_due(iris):
    spaces = [{"C": Real(1, 9), "tol": Real(1e-4, 1e-3)}, {"random_state": Int(0, 99), "constant": Int(0, 2)}]
    result = tune([SVC(), DummyClassifier()], spaces, *iris, sampler="random", n_trials=24, cv=2, refit=False)
    ax = result.plot("importance").axes[0]
    assert (ax.get_yticklabels()[-1].get_text(), ax.patches[-1].get_width() > 0.9) == ("model", True)


def test_a_trial_dropped_after_an_easy_fold_is_not_drawn_above_the_winner(tmp_path):
    class Uneven(Toy):
        def score(self, X, y):
            return super().score(X, y) + 5 * np.mean(X[:, 1])

    result = tune(Uneven(), {"a": Real(0, 6)}, X, Y, refit=False, store=tmp_path / "run.db")
    assert max(trial.mean_score for trial in result.trials) > result.cv_score + 0.1
    assert points(result.plot(), "dropped")[:, 1].max() < result.cv_score + 0.005
    assert points(result.plot("rounds"), "dropped")[:, 1].max() < result.cv_score + 0.005
    assert points(load(tmp_path / "run.db").plot("rounds"), "dropped")[:, 1].max() < result.cv_score + 0.005


def test_nor_is_one_that_beat_the_winner_on_its_only_fold():
    class FirstGoesOn:
        def screen(self, candidates, evaluate, history, shape):
            evaluate(candidates, [0])

        def finish(self, candidates, evaluate, history, shape):
            evaluate(candidates[:1], [0, 1])

    def score(model, X, y):
        return 0.25 if model.a == 2 else float(X[0, 0] > 0)

    options = {"sampler": "grid", "scheduler": FirstGoesOn(), "cv": KFold(2), "test_size": None, "refit": False}
    result = tune(Toy(), {"a": [1, 2]}, np.arange(len(Y))[:, None], Y, scoring=score, **options)
    assert [(trial.status, trial.scores[0]) for trial in result.trials] == [("complete", 0), ("dropped", 0.25)]
    for kind in ("history", "rounds"):
        assert points(result.plot(kind), "dropped")[:, 1].max() == result.cv_score


def test_a_start_without_a_number_leaves_the_axis_as_the_space_has_it():
    space = {"max_samples": Real(0.1, 1, log=True), "max_depth": Int(1, 5)}
    result = tune(RandomForestClassifier(2), space, X, Y, n_trials=6, cv=2, start_from=[{"max_depth": 3}])
    assert result.trials[0].params["max_samples"] is None
    ax = result.plot("curve", params="max_samples").axes[0]
    assert (ax.get_xscale(), ax.get_xticklabels()[-1].get_text()) == ("log", "None")
    assert points(ax.figure, "complete")[:, 0].max() == ax.get_xticks()[-1] > 1


def test_log_ranges_that_no_trial_has_together_or_at_all():
    space = [{name: Real(0.1, 1, log=True)} for name in ("a", "b", "pause")]
    result = tune(Toy(), space, X, Y, start_from=[{"a": 0.5}, {"b": 0.5}], n_trials=1, cv=2)
    assert result.plot("coverage", params=["a", "b"]).axes[0].get_xscale() == "log"
    assert len(result.plot("curve").axes) == 3


def test_free_values_are_explained_and_not_drawn():
    space = {"n_estimators": Int(4, 9), "max_features": Real(0.4, 1)}
    result = tune(RandomForestClassifier(), space, X, Y, n_trials=8, cv=2, refit=False)
    assert len(result.trials) > 12
    assert f": {len(result.trials)} trials" in repr(result)
    assert "8 were proposed" in repr(result)
    assert sum(len(points(result.plot(), status)) for status in ("complete", "dropped")) == 8


@pytest.mark.parametrize("high", [0.013, 0.05, 0.3])
def test_labels_on_a_short_log_axis_are_apart(high):
    result = tune(Toy(), {name: Real(0.01, high, log=True) for name in "ab"}, X, Y, sampler="lhs", n_trials=9)
    (figure := result.plot("curve")).canvas.draw()
    low, high = (ax := figure.axes[0]).get_xlim()
    labels = [one for one in ax.get_xticklabels(which="both") if one.get_text() and low < one.get_position()[0] < high]
    assert len(labels) >= 2
    assert not any(a.get_window_extent().overlaps(b.get_window_extent()) for a, b in itertools.combinations(labels, 2))


def test_a_few_trials_that_show_nothing_are_no_edge():
    noise = [0.012, -0.01, 0.008, -0.011, 0.003]
    folds = itertools.cycle(noise)
    result = tune(Toy(), {"a": range(2, 6)}, X, Y, scoring=lambda model, X, y: model.a * next(folds), refit=False)
    assert result.best_params == {"a": 5}
    assert not result.findings


def test_every_metric_can_be_read_and_drawn():
    scoring, y = ["accuracy", "neg_log_loss"], X[:, 0] > 0.5
    result = tune(LogisticRegression(), penalties(0.1, 1, 10), X, y, scoring=scoring)
    losses = -result.to_frame()["mean_test_neg_log_loss"]
    assert f"log_loss: {losses[result.best_index]:.4g} in CV" in repr(result)
    assert points(result.plot("history", metric="log_loss"), "complete")[:, 1].tolist() == losses.tolist()
    assert points(result.plot("tradeoff"), "complete")[:, 0].tolist() == losses.tolist()
    with pytest.raises(ValueError, match="Unknown metric 'f1'"):
        result.plot(metric="f1")


@pytest.mark.parametrize(("model", "n_panels"), [(LogisticRegression(), 3), (SVC(), 2)])
def test_the_report_has_curves_from_the_test_rows(model, n_panels, tmp_path):
    result = tune(model, {"tol": [1e-3]}, X, X[:, 0] + X[:, 1] / 9 > 0.6, scoring="roc_auc", store=tmp_path / "run.db")
    axes = final_model.curves(load(tmp_path / "run.db")).axes
    assert len(axes) == n_panels
    assert f"AUC = {result.test_score:.2f}" in axes[0].get_legend().get_texts()[0].get_text()
    result.report(tmp_path / "report.html")
    assert "calibration curves" in (tmp_path / "report.html").read_text()
