import itertools

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.datasets import make_classification, make_regression
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, MultiTaskLasso
from sklearn.model_selection import TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import all_estimators
from xgboost import XGBClassifier

from models import Fickle, Toy, X, Y, notes
from spellings import HAS_ALPHA
from tuner_core import Int, Real, SearchCV, Stage, tune
from tuner_plugins.spaces import BY_CLASS

ROWS, LABELS = make_classification(300, 6, class_sep=1.5, random_state=0)
SPACE = {"a": Real(0, 10), "b": Real(0, 1)}


def statuses(result):
    return [trial.status for trial in result.trials]


def round_sizes(result):
    rounds = sorted(step[:2] for trial in result.trials for step in trial.rounds)
    return [len(list(group)) for _, group in itertools.groupby(rounds)]


@pytest.mark.parametrize("order", [1, -1])
def test_halving_drops_nobody_when_all_tie(order):
    space = {"min_samples_leaf": list(range(20, 125, 4))[::order]}
    options = {"sampler": "grid", "test_size": None}
    tiny_start = {"name": "halving", "min_rows": 10}
    halving = tune(DecisionTreeClassifier(), space, ROWS, LABELS, scheduler=tiny_start, **options)
    assert round_sizes(halving)[:2] == [27, 27]
    assert halving.cv_score == tune(DecisionTreeClassifier(), space, ROWS, LABELS, **options).cv_score


def test_subsamples_hold_enough_of_each_class():
    y = (np.arange(300) % 30 == 0).astype(int)
    result = tune(SVC(), {"C": Real(0.1, 99)}, ROWS, y, sampler="lhs", n_trials=27, scheduler="halving")
    assert not any(trial.failures(fraction) for trial in result.trials for fraction in trial.fractions)


def test_the_last_round_is_a_plain_search(log):
    options = {"sampler": "random", "n_trials": 32, "refit": False, "test_size": None}
    result = tune(Toy(log=log), SPACE, ROWS, LABELS, scheduler={"name": "halving", "factor": 2}, **options)
    assert round_sizes(result) == [32, 16, 8, 4, 2]
    assert [line.split()[-1] for line in notes(log)[-10:]] == ["240"] * 10
    plain = tune(Toy(), SPACE, ROWS, LABELS, **options)
    # Toy's scores depend on the validation rows alone, so these are never subsampled.
    assert [trial.scores for trial in result.trials] == [trial.scores for trial in plain.trials]
    assert result.best_params == plain.best_params


def test_a_subsample_in_time_is_the_latest_rows_in_order():
    seen = set()

    class Spy(Toy):
        def fit(self, X, y):
            seen.add(tuple(X[:, 0]))
            return super().fit(X, y)

    times = np.arange(900.0)[:, None]
    SearchCV(Spy(), SPACE, sampler="lhs", n_trials=9, scheduler="halving", cv=TimeSeriesSplit(2)).fit(
        times, LABELS.repeat(3)
    )
    assert {(rows[0], rows[-1]) for rows in seen} == {(200, 299), (400, 599), (0, 299), (0, 599), (0, 899)}
    assert all((np.diff(rows) == 1).all() for rows in seen)


@pytest.mark.parametrize("scheduler", ["halving", "race"])
def test_the_winner_ranks_first_and_all_metrics_are_recorded(scheduler):
    options = {"sampler": "lhs", "n_trials": 20, "scoring": ["roc_auc", "accuracy"], "scheduler": scheduler}
    search = SearchCV(SVC(), {"C": Real(1e-3, 99, log=True)}, **options).fit(ROWS, LABELS)
    assert search.cv_results_["rank_test_roc_auc"][search.best_index_] == 1
    assert np.isfinite(search.cv_results_["split0_test_accuracy"]).all()
    assert set(search.cv_results_["status"]) == {"complete", "dropped"}


def test_failing_on_too_few_rows_is_forgiven():
    result = tune(KNeighborsClassifier(), {"n_neighbors": [1, 2, 3, 4, 150]}, ROWS, LABELS, scheduler="halving")
    assert result.trials[-1].status == "complete"


@pytest.mark.parametrize("scheduler", ["race", "rotate"])
def test_racing_saves_fits_and_sees_through_folds_that_disagree(scheduler):
    regrets, first_fold_regrets = [], []
    for seed in range(12):
        options = {"sampler": "random", "random_state": seed, "refit": False, "backend": "serial"}
        race, full = (tune(Fickle(), SPACE, X, Y, scheduler=name, **options) for name in (scheduler, "full"))
        assert race.n_fits * 2.5 < full.n_fits
        assert race.trials[race.best_index].scores == full.trials[race.best_index].scores
        regrets.append(full.cv_score - race.cv_score)
        first_fold_regrets.append(full.cv_score - max(full.trials, key=lambda trial: trial.scores[0]).mean_score)
    assert 0 <= np.mean(regrets) < np.mean(first_fold_regrets) / 3


@pytest.mark.filterwarnings("ignore")
def test_when_the_finalists_fail_others_take_their_place():
    def score(model, rows, y):
        return np.nan if model.a > 6 and rows[0, 0] == X[48, 0] else model.a

    splits = [(np.delete(np.arange(60), fold), fold) for fold in np.split(np.arange(60), 5)]
    result = tune(Toy(), {"a": range(10)}, X, Y, scoring=score, cv=splits, test_size=None, scheduler="race")
    assert result.best_params == {"a": 6}


@pytest.mark.filterwarnings("ignore")
def test_bayes_homes_in_and_avoids_failures():
    space = [{**SPACE, "fault": [None, "raise"]}, {"a": Int(20, 30)}]
    results = [tune(Toy(), space, X, Y, sampler=name, n_trials=40, cv=2) for name in ("bayes", "random")]
    assert results[0].cv_score > 0 > results[1].cv_score
    assert statuses(results[0])[20:].count("failed") <= 4


def test_a_fine_grid_follows_a_broad_search(log):
    stages = [Stage("random", n_trials=12), Stage("grid", narrow=True)]
    result = tune(Toy(log=log), {**SPACE, "fault": [None, "none"]}, X, Y, stages=stages, cv=2, refit=False)
    broad, fine = result.trials[:12], result.trials[12:]
    centre = max(broad, key=lambda trial: trial.mean_score)
    assert len(fine) in (24, 25)
    assert all(abs(trial.params["a"] - centre.params["a"]) < 1.51 for trial in fine)
    assert {trial.params["fault"] for trial in fine} == {centre.params["fault"]}
    assert result.cv_score > centre.mean_score
    assert len(notes(log)) == 2 * len({trial.key for trial in result.trials})


def test_naming_the_recommended_pair_gives_the_default_search(iris):
    space, options = {"n_estimators": Int(1, 12), "max_features": Real(0.1, 1)}, {"n_trials": 4, "cv": 2}
    default = tune(RandomForestClassifier(), space, *iris, **options)
    named = tune(RandomForestClassifier(), space, *iris, sampler="frugal", scheduler="rotate", **options)
    assert len(named.trials) > 4
    assert named.to_frame(times=False).equals(default.to_frame(times=False))


def test_a_small_space_is_searched_whole():
    assert statuses(tune(Toy(), {"a": range(6), "b": range(10)}, X, Y, cv=2)) == ["complete"] * 60


def test_free_values_cost_no_fits_and_dont_depend_on_sharing(iris):
    space = {"n_estimators": Int(1, 12), "max_features": Real(0.1, 1)}
    shared, plain = (tune(RandomForestClassifier(), space, *iris, n_trials=6, cv=2, share=on) for on in (True, False))
    assert shared.to_frame(times=False).equals(plain.to_frame(times=False))
    assert len({trial.family for trial in shared.trials}) == 6 < len(shared.trials)
    assert shared.n_fits <= 12 < plain.n_fits


@pytest.mark.parametrize(
    ("sampler", "scheduler"), [("auto", "auto"), ("bayes", "halving"), ("sobol", "race"), ("grid", "halving")]
)
def test_the_same_trials_on_every_backend_and_when_resumed(sampler, scheduler, processes, tmp_path):
    def search(**options):
        space = {"svc__C": Real(0.01, 99, log=True), "svc__gamma": Real(0.01, 9, log=True)}
        strategy = {"sampler": sampler, "scheduler": scheduler, "n_trials": 18, "cv": 3, "refit": False}
        return tune(make_pipeline(StandardScaler(), SVC()), space, ROWS, LABELS, **strategy, **options)

    serial, parallel = search(backend="serial"), search(backend=processes, store=tmp_path / "run.db")
    resumed = search(store=tmp_path / "run.db")
    assert serial.to_frame(times=False).equals(parallel.to_frame(times=False))
    assert serial.to_frame(times=False).equals(resumed.to_frame(times=False))
    assert (resumed.n_fits, resumed.best_params) == (0, serial.best_params)


KNOWN = [cls() for name, cls in all_estimators() if name in BY_CLASS] + [LGBMRegressor(verbose=-1), XGBClassifier()]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", KNOWN, ids=lambda model: type(model).__name__)
def test_automatic_spaces(model):
    make = make_classification if model.__sklearn_tags__().estimator_type == "classifier" else make_regression
    options = {"sampler": "lhs", "n_trials": 2, "cv": 2, "refit": False, "error_score": "raise", "backend": "serial"}
    result = tune(make_pipeline(StandardScaler(), model), "auto", *make(40, 4, random_state=0), **options)
    assert statuses(result) == ["complete"] * 2


def test_a_later_grid_completes_what_a_race_dropped():
    stages = [Stage("random", n_trials=9, scheduler="race"), Stage("grid")]
    result = tune(Toy(), {"a": range(12)}, X, Y, stages=stages)
    assert (statuses(result), result.n_fits) == (["complete"] * 12, 60)


def test_a_subclass_gets_only_the_ranges_that_it_has():
    result = tune(MultiTaskLasso(), "auto", *make_regression(40, 4, n_targets=2, random_state=0), n_trials=2)
    assert list(result.best_params) == ["alpha"]


@pytest.mark.parametrize(("given", "tuned"), [({}, "alpha" if HAS_ALPHA else "C"), ({"C": 2}, "C")])
def test_the_automatic_space_takes_the_penalty_that_the_model_can_be_given(given, tuned):
    build = BY_CLASS["LogisticRegression"]
    assert list(build(LogisticRegression(**given), 100, 4)) == [tuned]
