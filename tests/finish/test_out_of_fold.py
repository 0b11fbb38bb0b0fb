import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict

from models import Toy, notes
from spellings import penalties
from tuner_core import SearchCV, tune
from tuner_core.engine import history

X, CODES = load_iris(return_X_y=True)
Y = np.array(["a", "b", "c"])[CODES]
CV = KFold(3, shuffle=True, random_state=1)
SPACE = penalties(0.01, 0.1)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_they_equal_scikit_learns_and_leave_out_the_test_rows(method):
    result = tune(LogisticRegression(), SPACE, pd.DataFrame(X, np.arange(150)[::-1]), Y, cv=CV)
    rows = np.setdiff1d(np.arange(150), result.test_index)
    expected = cross_val_predict(LogisticRegression(**result.best_params), X[rows], Y[rows], cv=CV, method=method)
    table = result.oof_predictions(method=method)
    assert table.index.tolist() == rows.tolist()
    if method == "predict":
        assert table.tolist() == expected.tolist()
    else:
        assert table.columns.tolist() == ["a", "b", "c"]
        np.testing.assert_allclose(table, expected, atol=1e-8)


def test_they_come_from_workers_and_survive_a_pickle(backend):
    search = SearchCV(LogisticRegression(), SPACE, cv=CV, scoring="neg_log_loss", backend=backend).fit(X, Y)
    result = pickle.loads(pickle.dumps(search)).result_
    expected = cross_val_predict(search.best_estimator_, X, Y, cv=CV, method="predict_proba")
    np.testing.assert_allclose(result.oof_predictions("predict_proba"), expected, atol=1e-8)
    with pytest.raises(ValueError, match="before you pickle it"):
        result.oof_predictions("decision_function")


def test_they_cost_no_fit_unless_the_search_was_resumed(tmp_path, log):
    options = {"scoring": "accuracy", "store": tmp_path / "run.db", "backend": "serial"}
    costs = []
    for _ in range(2):
        result = tune(Toy(log=log), {"a": [1, 2]}, X, Y, **options)
        before = len(notes(log))
        assert len(result.oof_predictions()) == len(result.oof_predictions()) == 120
        costs.append(len(notes(log)) - before)
    assert costs == [0, 5]


def test_memory_is_bounded_and_the_ensemble_does_not_depend_on_it(monkeypatch):
    def search():
        space = {"alpha": np.logspace(-2, 3, 40)}
        result = tune(Ridge(), space, X[:, 1:], X[:, 0], refit="ensemble", backend="serial")
        return result.members, result.oof_predictions().tolist()

    expected, sizes, add = search(), [], history.KeptPredictions.add

    def watched(self, *arguments):
        add(self, *arguments)
        sizes.append(sum(one["predict"].nbytes for trial in self.by_trial.values() for one in trial.values()))

    monkeypatch.setattr(history, "PREDICTIONS_MEMORY", 20_000)
    monkeypatch.setattr(history.KeptPredictions, "add", watched)
    assert search() == expected
    assert max(sizes) < 20_000 < 40 * 120 * 8


def test_a_result_holds_no_copy_of_the_rows():
    seen = []

    def score(model, X, y):
        seen.append(weakref.ref(X.base if X.base is not None else X))
        return 0.0

    result = tune(Toy(), {}, X, Y, scoring=score, backend="serial")
    gc.collect()
    assert not any(reference() is not None for reference in seen)
    assert len(result.oof_predictions()) == 120


def test_rows_that_changed_since_are_noticed():
    changed = X.copy()
    result = tune(LogisticRegression(), SPACE, changed, Y)
    changed[:] = 0
    with pytest.warns(UserWarning, match="X or the model has changed"):
        result.oof_predictions("predict_proba")


def test_forward_folds_leave_out_the_earliest_rows_and_several_outputs_are_columns():
    table = tune(Ridge(), {}, X[:, 2:], X[:, :2], cv="time_series").oof_predictions()
    assert table.shape == (100, 2)
    assert table.index.tolist() == list(range(20, 120))


@pytest.mark.parametrize(("method", "message"), [("proba", "method must be"), ("predict_proba", "Ridge has no")])
def test_a_wrong_method_is_named(method, message):
    with pytest.raises(ValueError, match=message):
        tune(Ridge(), {}, X, CODES).oof_predictions(method)
