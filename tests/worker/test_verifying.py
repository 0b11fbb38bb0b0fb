"""A search checks each shortcut against a plain fit, and ends with the right table whatever it finds."""

import sqlite3
from contextlib import closing, contextmanager

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Lasso
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from comparing import against_no_sharing, against_scikit_learn, offering
from models import Toy
from tuner_core import GridSearchCV, Report, SharedFit, tune
from tuner_plugins.sharing import linear
from tuner_plugins.sharing.growing import UncheckedTreeFitter
from tuner_plugins.sharing.kernels import Kernel
from tuner_plugins.sharing.trees import Forest

pytestmark = pytest.mark.filterwarnings("ignore")

X, Y = make_classification(400, 5, random_state=0)


@pytest.mark.parametrize("depths", [[3], [2, 3]])
def test_a_library_that_changes_its_ways(monkeypatch, caplog, depths):
    real = GradientBoostingClassifier._fit_stages

    def slower_with_more_rounds(self, *arguments, **options):
        self.learning_rate = 1 / self.n_estimators
        return real(self, *arguments, **options)

    monkeypatch.setattr(GradientBoostingClassifier, "_fit_stages", slower_with_more_rounds)
    grid = {"n_estimators": [2, 5, 9], "max_depth": depths}
    model = GradientBoostingClassifier(random_state=0)
    result = against_scikit_learn(model, grid, X, Y, scoring="neg_log_loss", fallbacks=1)
    assert (result.n_fits, result.n_shared) == (6 * len(depths), 0)
    (message,) = caplog.messages
    assert "shortcut 'gradient_boosting' (from tuner-framework) is dropped, as it disagrees" in message


def test_the_check_is_small_made_once_and_not_counted(monkeypatch):
    fits, real = [], RandomForestClassifier.fit
    monkeypatch.setattr(
        RandomForestClassifier, "fit", lambda self, X, y: fits.append((len(X), self.n_estimators)) or real(self, X, y)
    )
    grid = {"n_estimators": [10, 20], "min_samples_leaf": [1, 5]}
    search = GridSearchCV(RandomForestClassifier(), grid, refit=False).fit(X, Y)
    assert search.result_.n_fits == 10
    assert [fit for fit in fits if fit[0] != 320] == [(60, 1), (60, 2)]


def test_a_shortcut_that_saves_less_than_its_check_is_not_used(monkeypatch):
    fits, real = [], SVC.fit
    monkeypatch.setattr(SVC, "fit", lambda self, X, y: fits.append(self.kernel) or real(self, X, y))
    GridSearchCV(SVC(), {"C": [1, 10]}, refit=False).fit(X[:150], Y[:150])
    assert fits == ["rbf"] * 10
    once = [(np.arange(100), np.arange(100, 150))]
    assert GridSearchCV(RandomForestClassifier(), {"n_estimators": [2]}, cv=once).fit(X, Y).result_.n_shared == 0


class Scaled(Toy):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return (X[:, 0] > self.a / 4 + self.b).astype(int)


class Lying:
    """Answers for every `a` with the first, unless `b` is zero."""

    def parameters(self, estimator):
        return ["a"] if isinstance(estimator, Scaled) else []

    def fit(self, estimators, X, y):
        for estimator in estimators:
            yield SharedFit((estimators[0] if estimator.b else estimator).fit(X, y), estimator is estimators[0])


def test_a_wrong_shortcut_is_dropped_on_every_backend(backend):
    options = {"plugins": offering(Lying), "backend": backend, "scoring": "accuracy"}
    result = against_no_sharing(Scaled(b=0.1), {"a": [-2, 0, 2]}, X, Y, fallbacks=1, **options)
    assert (result.n_fits, result.n_shared) == (6, 0)


class AllAtOnce:
    """A pool in which every task of a round starts before any has reported."""

    size = 4

    @contextmanager
    def open(self, job):
        self.tasks = []
        with job.worker() as self.worker:
            yield self

    def submit(self, task):
        self.tasks.append(task)

    def collect(self):
        tasks, self.tasks = self.tasks, []
        return [Report(task.id, list(self.worker.run(task)), done=True) for task in tasks]


@pytest.mark.parametrize("values", [[0, 0.1], [0.1, 0]])
def test_one_failed_check_takes_back_what_other_workers_did(values, tmp_path):
    space, store = {"a": [-2, 0, 2], "b": values}, tmp_path / "run.db"
    options = {"sampler": "grid", "cv": 2, "scoring": "accuracy", "refit": False}
    result = tune(Scaled(), space, X, Y, plugins=offering(Lying), backend=AllAtOnce(), store=store, **options)
    assert (result.n_fits, result.n_shared) == (12, 0)
    assert result.to_frame(times=False).equals(
        tune(Scaled(), space, X, Y, share=False, **options).to_frame(times=False)
    )
    with closing(sqlite3.connect(store)) as database:
        assert database.execute("SELECT count(*) FROM cells").fetchone() == (12,)


def spoilt(monkeypatch, owner, name, spoil):
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: spoil(real(*given, **named), *given))


def test_each_kernel_has_its_own_check(monkeypatch):
    spoilt(monkeypatch, Kernel, "matrix", lambda matrix, kernel, _: matrix**9 if kernel.name == "rbf" else matrix)
    against_scikit_learn(SVC(), {"kernel": ["linear", "rbf"], "C": [1, 2]}, X, Y, scoring="roc_auc", fallbacks=1)


def test_the_check_has_enough_rows_for_a_gram_matrix(monkeypatch):
    spoilt(monkeypatch, linear, "enet_path", lambda path, *_: (path[0], path[1] / 2, *path[2:]))
    against_scikit_learn(Lasso(), {"alpha": [0.01, 0.02]}, np.tile(X, 8), X[:, 0] + Y, fallbacks=1)


def test_the_check_has_a_candidate_that_needs_its_own_tree(monkeypatch):
    spoilt(monkeypatch, UncheckedTreeFitter, "grow", lambda tree, *_: tree.fit(X, 1 - Y))
    against_scikit_learn(DecisionTreeClassifier(random_state=0), {"max_depth": [None, 20, 10, 1]}, X, Y, fallbacks=1)


@pytest.mark.parametrize("alphas", [[0.01, 0.02, 50], [0.01, 50]])
def test_a_lasso_without_coefficients_proves_nothing(monkeypatch, alphas):
    spoilt(monkeypatch, linear, "enet_path", lambda path, *_: (path[0], path[1] / 2, *path[2:]))
    against_scikit_learn(Lasso(), {"alpha": alphas}, X, X[:, 0] + Y, fallbacks=1)


def test_trees_without_a_split_prove_nothing(monkeypatch):
    spoilt(monkeypatch, Forest, "shrink", lambda _, __, fitted, size: fitted)
    monkeypatch.setattr(Forest, "predictions_by_size", lambda *_: None)
    forest = RandomForestRegressor(min_samples_leaf=40, max_features=1, bootstrap=False, random_state=0)
    against_scikit_learn(forest, {"n_estimators": [2, 4]}, X, Y, fallbacks=1)


def test_a_model_that_knows_only_its_training_rows_is_checked_on_those(monkeypatch):
    fits, real = [], SVC.fit
    monkeypatch.setattr(SVC, "fit", lambda self, X, y: fits.append((len(X), self.kernel)) or real(self, X, y))
    GridSearchCV(SVC(gamma=1e4), {"C": [1, 2]}, refit=False).fit(X, Y)
    assert [fit for fit in fits if fit[0] != 60] == [(320, "precomputed")] * 10


def test_plain_fits_on_sparse_rows_dont_vouch_for_a_gram_matrix(monkeypatch):
    spoilt(monkeypatch, linear, "enet_path", lambda path, *_: (path[0], path[1] / 2, *path[2:]))
    pipeline = Pipeline([("step", FunctionTransformer()), ("model", Lasso())])
    grid = {"step__func": [sparse.csr_matrix, None], "model__alpha": [0.01, 0.02]}
    against_scikit_learn(pipeline, grid, X, X[:, 0] + Y, fallbacks=1)


class Solved(Scaled):
    solver = property(lambda self: self.a)


class LyingAboutSolvers(Lying):
    def parameters(self, estimator):
        return ["a", "solver"]


def test_a_group_of_several_solvers_is_taken_back_whole():
    options = {"plugins": offering(LyingAboutSolvers), "backend": AllAtOnce(), "scoring": "accuracy"}
    result = against_no_sharing(Solved(), {"a": [-2, 0, 2], "b": [0, 0.1]}, X, Y, fallbacks=1, **options)
    assert result.n_shared == 0
