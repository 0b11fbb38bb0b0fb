import pytest
from sklearn.datasets import load_iris
from sklearn.svm import SVC

from tuner_core import Real, tune
from tuner_core.testing import check_sampler
from tuner_optuna import Optuna


@pytest.mark.parametrize("name", ["TPESampler", "RandomSampler"])
def test_follows_the_rules(name):
    check_sampler(Optuna(name))


def test_is_found_by_name_and_resumes(tmp_path):
    def search():
        space = {"C": Real(0.001, 100, log=True), "kernel": ["rbf", "sigmoid", "linear"]}
        options = {"sampler": {"name": "optuna", "n_startup_trials": 6}, "n_trials": 16, "backend": "serial"}
        return tune(SVC(), space, *load_iris(return_X_y=True), store=tmp_path / "run.db", **options)

    first, again = search(), search()
    assert len(first.trials) == 16
    assert first.cv_score > 0.9
    assert again.n_fits == 0
    assert again.to_frame().equals(first.to_frame())
