"""Shared predictions stay in bounded memory, however many classes, outputs and sizes there are."""

import tracemalloc

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from xgboost import XGBClassifier, XGBModel, XGBRegressor

from comparing import against_scikit_learn, expecting_fallbacks
from tuner_core import GridSearchCV
from tuner_plugins.sharing import neighbours, reuse, svm_predictions
from tuner_plugins.sharing.trees import Forest

pytestmark = pytest.mark.filterwarnings("ignore")

N_CLASSES = 20
X = np.random.default_rng(0).normal(size=(2200, 2))
Y = np.arange(2200) % N_CLASSES
FOLD = [(np.arange(200), np.arange(200, 2200))]
ANSWER_BYTES = 2000 * N_CLASSES * 8  # one candidate's probabilities
SIZES = range(1, 25)
FOREST = ensemble.RandomForestClassifier(max_depth=2, random_state=0)
CASES = [
    (FOREST, "n_estimators"),
    (ensemble.GradientBoostingClassifier(max_depth=1, random_state=0), "n_estimators"),
    (ensemble.HistGradientBoostingClassifier(max_depth=1), "max_iter"),
    (LGBMClassifier(max_depth=1, verbose=-1, n_jobs=1), "n_estimators"),
    (XGBClassifier(max_depth=1, n_jobs=1), "n_estimators"),
    (XGBRegressor(max_depth=1, n_jobs=1), "n_estimators"),
    (KNeighborsClassifier(weights="distance"), "n_neighbors"),
]


@pytest.fixture(autouse=True)
def _room_for_three_answers(monkeypatch):
    for module in (reuse, neighbours, svm_predictions):
        monkeypatch.setattr(module, "MAX_PREDICTION_BYTES", 3 * ANSWER_BYTES)


def problem(model):
    """Return targets and a metric for which an answer has a column for each class."""
    if is_classifier(model):
        return Y, "neg_log_loss"
    return np.eye(N_CLASSES)[Y], "r2"


def peak_answers(model, grid, y, scoring):
    """Return a search's peak memory, counted in one candidate's probabilities."""
    search = GridSearchCV(model, grid, scoring=scoring, cv=FOLD, refit=False)
    tracemalloc.start()
    try:
        with expecting_fallbacks(0):
            search.fit(X, y)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return peak / ANSWER_BYTES


@pytest.mark.parametrize(("model", "name"), CASES, ids=lambda value: type(value).__name__)
@pytest.mark.slow
def test_many_sizes_are_predicted_a_few_at_a_time(model, name):
    y, scoring = problem(model)
    result = against_scikit_learn(model, {name: range(1, 8)}, X, y, scoring=scoring, cv=FOLD)
    assert result.n_fits == 1
    # XGBoost answers in 32 bits, so it takes twice the sizes to fill as much memory.
    sizes = range(1, 49) if isinstance(model, XGBModel) else SIZES
    assert peak_answers(model, {name: sizes}, y, scoring) < 20


def test_a_forest_keeps_only_labels_for_a_metric_of_labels(monkeypatch):
    passes = []
    real = Forest.predictions_by_size

    def predictions_by_size(self, fitted, rows, method, sizes):
        passes.append(len(rows.X))
        return real(self, fitted, rows, method, sizes)

    monkeypatch.setattr(Forest, "predictions_by_size", predictions_by_size)
    assert peak_answers(FOREST, {"n_estimators": SIZES}, Y, "accuracy") < 20
    assert passes.count(2000) == 1


def test_sizes_that_come_round_again_for_another_depth():
    model = ensemble.HistGradientBoostingClassifier()
    grid = {"max_iter": range(1, 6), "max_depth": [30, 20]}
    assert against_scikit_learn(model, grid, X, Y, scoring="neg_log_loss", cv=FOLD).n_fits == 1


def test_an_svm_votes_on_a_few_rows_at_a_time():
    grid = {"C": [0.1, 1, 10, 100]}
    against_scikit_learn(SVC(), grid, X, Y, scoring="accuracy", cv=FOLD)
    assert peak_answers(SVC(), grid, Y, "accuracy") < 20
