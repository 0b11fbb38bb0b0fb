"""Building on earlier searches, and reading their runs."""

import shutil

import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from models import HERE, Toy, X, Y, notes, sampler
from tuner_core import Real, SearchCV, SearchError, Stage, load, tune
from tuner_core.cli import main

QUICK = {"cv": 3, "refit": False}


def test_a_start_is_completed_first_even_if_partial_and_outside_the_space(backend):
    space, starts = {"a": Real(5, 9), "b": Real(0, 1)}, [{"a": 3}, {"a": 3}, {"a": 6, "b": 0.1, "pause": 0}]
    stages = [Stage("auto", 8), Stage("bayes", 4, narrow=True)]
    result = tune(Toy(), space, X, Y, start_from=starts, stages=stages, backend=backend, **QUICK)
    assert [trial.params for trial in result.trials[:2]] == [{"a": 3, "b": 0.5}, starts[2]]
    assert [trial.status for trial in result.trials[:2]] == ["complete"] * 2
    assert (result.best_params, len(result.trials)) == ({"a": 3, "b": 0.5}, 14)


def test_a_start_outside_the_space_can_be_shown(tmp_path):
    result = tune(Toy(), {"a": Real(1, 90, log=True)}, X, Y, n_trials=6, start_from=[{"a": 0, "fault": "none"}])
    result.report(tmp_path / "report.html")
    assert result.scales == {"a": "linear", "fault": "category"}


@pytest.mark.parametrize(("seed", "n_seen"), [(0, 10), (1, 1)])
def test_earlier_trials_reach_the_sampler_only_from_the_same_problem(seed, n_seen, tmp_path):
    first = tune(Toy(), {"a": Real(0, 2)}, X, Y, sampler="lhs", n_trials=10, store=tmp_path / "run.db", **QUICK)
    for source in (first, tmp_path / "run.db", load(tmp_path / "run.db")):
        seen = []
        spy = sampler(lambda space, n, history, rng, seen=seen: seen.append(len(history)) or [{"a": 1.0}])
        options = {"sampler": spy, "n_trials": 1, "random_state": seed, **QUICK}
        result = tune(Toy(), {"a": Real(0, 9)}, X, Y, start_from=[source], **options)
        assert (seen, len(result.trials), result.trials[0].params) == ([n_seen], 2, first.best_params)


def test_a_grid_stays_whole():
    first = tune(Toy(), {"a": [1, 2]}, X, Y, **QUICK)
    result = tune(Toy(), {"a": [1, 2, 3]}, X, Y, start_from=first, **QUICK)
    assert [trial.params["a"] for trial in result.trials] == [2, 1, 3]


def test_a_search_that_starts_from_its_own_store_resumes(tmp_path):
    def search(high):
        store = tmp_path / "run.db"
        return tune(Toy(), {"a": Real(0, high)}, X, Y, n_trials=12, store=store, start_from=[store], **QUICK)

    narrow, wide, again = search(2), search(9), search(9)
    assert wide.trials[0].params == narrow.best_params
    assert again.to_frame(times=False).equals(wide.to_frame(times=False))
    assert again.n_fits == 0


@pytest.mark.filterwarnings("ignore")
def test_tuples_and_models_come_back_from_a_store(tmp_path):
    models, store = [SVC(), KNeighborsClassifier()], tmp_path / "run.db"
    first = tune(models, [{"C": [1e-9]}, {"n_neighbors": [1, 2]}], X, X[:, 0] > 0.5, store=store, **QUICK)
    second = tune(models, [{"C": [1e-8]}, {"n_neighbors": [30]}], X, X[:, 0] > 0.5, start_from=store, **QUICK)
    assert (second.best_index, second.cv_score) == (0, first.cv_score)
    with pytest.raises(ValueError, match="isn't listed"):
        tune([SVC(), SVC(tol=1)], {"C": [1]}, X, Y, start_from=first)
    network = MLPClassifier(max_iter=2)
    tune(network, {"hidden_layer_sizes": [(2, 3)]}, X, Y, store=tmp_path / "net.db", **QUICK)
    result = tune(network, {"alpha": [1]}, X, Y, start_from=tmp_path / "net.db", **QUICK)
    assert result.trials[0].params == {"alpha": network.alpha, "hidden_layer_sizes": (2, 3)}


def test_search_cv_starts_from_a_fitted_search_and_from_a_config(tmp_path):
    first = SearchCV(Toy(), {"a": [3]}).fit(X, Y)
    assert clone(SearchCV(Toy(), {"a": [8]}, start_from=[first])).fit(X, Y).best_params_ == {"a": 3}
    (tmp_path / "search.toml").write_text("start_from = [{a = 3}]")
    assert SearchCV(Toy(), {"a": [8]}, config=tmp_path / "search.toml").fit(X, Y).best_params_ == {"a": 3}


@pytest.mark.parametrize(
    ("start", "message"),
    [({"aa": 1}, "refused .*'aa'"), (3, "takes dicts"), ({1: 2}, "names as its keys"), ("none.db", r"none\.db")],
)
def test_a_bad_start_is_refused_before_any_fit(start, message, log):
    with pytest.raises((ValueError, SearchError), match=message):
        tune(Toy(log=log), {"a": [1]}, X, Y, start_from=[start])
    assert not notes(log)


def test_every_run_can_be_loaded_shown_and_compared(tmp_path, capsys):
    store = str(tmp_path / "run.db")
    results = [tune(Toy(), {"a": [a]}, X, Y, store=store) for a in (1, 2)]
    assert [repr(load(store, run)) for run in (0, 1, -2)] == [repr(results[run]) for run in (0, 1, -2)]
    assert [main(["runs", store]), main(["show", store, "--run", "0"]), main(["show", store, "--run", "2"])] == [
        0,
        0,
        1,
    ]
    out, err = capsys.readouterr()
    assert [(line[0], line[-3:]) for line in out.splitlines()[1:3]] == [("0", "a=1"), ("1", "a=2")]
    assert repr(results[0]) in out
    assert "its runs are 0 to 1" in err


def test_the_runs_of_format_1_are_listed(tmp_path, capsys):
    store = shutil.copy(next((HERE / "data").glob("*.db")), tmp_path)
    assert main(["runs", str(store)]) == 0
    assert load(store, 0).trials
    assert capsys.readouterr().out.splitlines()[1].startswith("0 ")


def test_a_rule_neednt_cope_with_a_default_outside_the_space():
    first = tune(SVC(), {"C": [2]}, X, Y, **QUICK)
    space, options = {"C": [1, 2], "gamma": [0.1, 9]}, {"where": lambda p: p["C"] / p["gamma"] > 1, **QUICK}
    for start in (first, first.best_params, GridSearchCV(SVC(), {"C": [2]}).fit(X, Y)):
        result = tune(SVC(), space, X, Y, start_from=[start], **options)
        assert [trial.params["gamma"] for trial in result.trials] == ["scale", 0.1, 0.1]


def test_going_on_with_one_of_several_models():
    first = tune([SVC(), KNeighborsClassifier()], [{"C": [1]}, {"n_neighbors": [1]}], X, Y, **QUICK)
    model = first.best_params["model"]
    with pytest.raises(ValueError, match="in a list of one"):
        tune(model, {}, X, Y, start_from=[first])
    assert tune([model], {}, X, Y, start_from=[first], **QUICK).trials[0].mean_score == first.cv_score


def test_a_start_may_name_a_listed_model_that_gets_calibrated(iris):
    models = [SVC(), KNeighborsClassifier()]
    start = {"model": models[0], "model__C": 9}
    result = tune(models, [{"C": [1]}, {}], *iris, cv=2, scoring="neg_log_loss", start_from=[start], refit=False)
    assert result.trials[0].params["model__estimator__C"] == 9
