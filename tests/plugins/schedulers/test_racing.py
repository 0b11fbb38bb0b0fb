"""Racing by the losses of single rows, and halving over a parameter."""

import numpy as np
import pytest
from sklearn import model_selection
from sklearn.datasets import load_wine, make_classification, make_regression
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from models import Toy, notes
from tuner_core import GridSearchCV, RandomizedSearchCV, tune

X, Y = make_classification(1500, 6, n_informative=4, weights=[0.7], random_state=0)
NUMBERS = make_regression(1500, 5, noise=30, random_state=0)
DEPTHS = {"max_depth": [1, 2, 3, 5, 7, 50, 60]}
TREE = DecisionTreeClassifier(random_state=0)
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "scoring",
    ["accuracy", "balanced_accuracy", "f1", "roc_auc", "neg_log_loss", "r2", "neg_root_mean_squared_error", None],
)
def test_the_losses_of_rows_tell_how_far_a_score_moves(scoring):
    is_regression = scoring in ("r2", "neg_root_mean_squared_error")
    rows, y = make_regression(12_000, 2, noise=30, random_state=0)
    model, y = (Ridge(), y) if is_regression else (DecisionTreeClassifier(max_depth=2, min_samples_leaf=99), y > 20)
    cv = [(np.arange(10_000, 12_000), scored) for scored in np.split(np.arange(10_000), 25)]
    (trial,) = tune(model, {}, rows, y, cv=cv, test_size=None, scoring=scoring, scheduler="race", refit=False).trials
    told = np.sqrt(np.mean([32 * np.var(trial.row_losses(split), ddof=1) for split in range(25)]))
    assert 0.6 < told / trial.std_score < 1.6


def test_a_drop_in_races_to_the_same_winner_and_leaves_the_other_scores_out():
    theirs = model_selection.GridSearchCV(TREE, DEPTHS).fit(X, Y)
    ours = GridSearchCV(TREE, DEPTHS, scheduler="race").fit(X, Y)
    assert (ours.best_params_, ours.best_score_) == (theirs.best_params_, theirs.best_score_)
    own, full = (
        np.array([one.cv_results_[f"split{split}_test_score"] for split in range(5)]) for one in (ours, theirs)
    )
    is_known = ~np.isnan(own)
    np.testing.assert_array_equal(own[is_known], full[is_known])
    assert is_known[0].all()
    assert is_known[:, -1].sum() == 1  # it errs on every row as the one before it does
    assert is_known.mean() < 0.6
    assert ours.cv_results_["rank_test_score"][ours.best_index_] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [({"scheduler": "halving"}, "SearchCV"), ({"scheduler": "race", "refit": max}, "one metric")],
)
def test_a_drop_in_refuses_what_it_cant_race(options, message):
    with pytest.raises(ValueError, match=message):
        RandomizedSearchCV(TREE, DEPTHS, n_iter=2, **options).fit(X, Y)


def test_a_race_is_the_same_on_workers_and_after_a_plain_search_in_its_store(backend, tmp_path):
    def search(**options):
        return tune(KNeighborsClassifier(), {"n_neighbors": [1, 5, 9, 199]}, X, Y, sampler="grid", **options)

    expected = search(scheduler="race").to_frame(times=False)
    search(store=tmp_path / "run.db")
    assert search(scheduler="race", store=tmp_path / "run.db", backend=backend).to_frame(times=False).equals(expected)
    resumed = search(scheduler="race", store=tmp_path / "run.db")
    assert resumed.n_fits == 0
    assert resumed.to_frame(times=False).equals(expected)


def test_rows_in_groups_say_nothing_one_by_one():
    result = tune(TREE, DEPTHS, X, Y, groups=np.arange(1500) // 10, sampler="grid", scheduler="race")
    assert result.trials[0].row_losses(0) is None
    assert sum(trial.status == "complete" for trial in result.trials) >= 2


def test_halving_over_a_parameter_gives_all_rows_and_ends_at_its_own_value(log, backend):
    halving = {"name": "halving", "resource": "a"}
    options = {"cv": 2, "sampler": "grid", "scheduler": halving, "backend": backend}
    result = tune(Toy(a=9, log=log), {"b": np.linspace(0, 1, 27)}, X[:250], Y[:250], **options)
    assert result.best_params == {"b": 0.5}
    assert result.best_estimator.a == 9
    assert "some on fewer a," in repr(result)
    if backend == "serial":
        fits = [(line.split()[1], line.split()[-1]) for line in notes(log)]
        assert [fits.count((epochs, "100")) for epochs in "139"] == [27, 9, 3 + 1]


@pytest.mark.parametrize(
    ("name", "message"), [("b", "out of the space"), ("aa", "Did you mean 'a'"), ("pause", "whole")]
)
def test_a_wrong_resource_is_refused(name, message):
    with pytest.raises(ValueError, match=message):
        tune(Toy(a=9), {"b": [0, 1]}, X, Y, scheduler={"name": "halving", "resource": name})


def test_candidates_that_tie_on_an_easy_fold_all_go_on():
    X, y = load_wine(return_X_y=True)
    grid = {"svc__C": [0.1, 0.3, 1, 10, 100], "svc__gamma": [0.001, 0.01, 0.03, 0.1]}
    folds = model_selection.StratifiedKFold(10, shuffle=True, random_state=0)
    model = make_pipeline(StandardScaler(), SVC())
    raced = GridSearchCV(model, grid, cv=folds, scheduler="race").fit(X, y)
    assert raced.best_score_ >= GridSearchCV(model, grid, cv=folds).fit(X, y).best_score_ - 0.006
