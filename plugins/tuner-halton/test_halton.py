from sklearn.datasets import load_iris
from sklearn.svm import SVC

from tuner_core import Real, tune
from tuner_core.testing import check_sampler
from tuner_halton import Halton


def test_follows_the_rules():
    check_sampler(Halton())


def test_is_found_by_name():
    result = tune(SVC(), {"C": Real(0.01, 100, log=True)}, *load_iris(return_X_y=True), sampler="halton", n_trials=8)
    assert len(result.trials) == 8
    assert result.test_score > 0.8
