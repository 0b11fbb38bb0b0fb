from importlib.util import find_spec

import numpy as np
import optuna
import pytest
from sklearn.base import BaseEstimator
from sklearn.datasets import load_iris
from sklearn.svm import SVC

from tuner_core import Real, Stage, tune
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
    assert again.to_frame(times=False).equals(first.to_frame(times=False))


class Bowl(BaseEstimator):
    fits = 0

    def __init__(self, a=0.0, b=0.0):
        self.a, self.b = a, b

    def fit(self, X, y=None):
        Bowl.fits += 1
        return self

    def score(self, X, y=None):
        return -((self.a - 0.8) ** 2) - (self.b - 0.3) ** 2


def search_bowl(**options):
    space = {"a": Real(0, 1), "b": Real(0, 1)}
    return tune(Bowl(), space, np.zeros((10, 1)), cv=2, test_size=None, backend="serial", **options)


@pytest.mark.parametrize("name", ["TPESampler", "GPSampler"])
def test_learns_and_repeats(name):
    if name == "GPSampler":
        pytest.importorskip("torch")
    first, again, blind = (
        [trial.mean_score for trial in search_bowl(sampler={"name": "optuna", "sampler": one}, n_trials=40).trials]
        for one in (name, name, "RandomSampler")
    )
    assert first == again
    assert np.median(first[20:]) > np.median(blind) / 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *[
            ({"sampler": name}, f"{name} needs a study of its own")
            for name in optuna.samplers.__all__
            if name.endswith("Sampler") and name not in ("TPESampler", "GPSampler", "RandomSampler")
        ],
        ({"sampler": "tpe"}, "Unknown Optuna sampler 'tpe'.*TPESampler"),
        ({"sampler": optuna.samplers.TPESampler()}, "Give one of these names"),
        ({"seed": 1}, "random_state"),
        ({"constraints_func": len}, "never be called"),
        ({"batch_size": 0}, "batch_size"),
        ({"n_startup": 3}, "n_startup"),
    ],
)
def test_is_refused_before_any_fit(arguments, message):
    Bowl.fits = 0
    with pytest.raises(ValueError, match=message):
        search_bowl(stages=[Stage("random", 2), Stage({"name": "optuna", **arguments}, 2)])
    assert Bowl.fits == 0


@pytest.mark.skipif(find_spec("torch") is not None, reason="PyTorch is installed")
def test_gp_says_at_once_what_it_lacks():
    with pytest.raises(ValueError, match="PyTorch"):
        Optuna("GPSampler")


@pytest.mark.filterwarnings("ignore")
def test_a_result_as_a_study(tmp_path):
    import optuna
    from optuna.visualization import matplotlib as plots
    from sklearn.datasets import load_diabetes
    from sklearn.linear_model import Ridge

    from tuner_optuna import to_study

    space = [{"alpha": Real(0.001, 10, log=True), "max_iter": [None, 50]}, {"solver": [("no", "such")]}]
    options = {"sampler": "random", "scheduler": "race", "n_trials": 12, "scoring": "neg_mean_absolute_error"}
    result = tune(Ridge(), space, *load_diabetes(return_X_y=True), backend="serial", **options)
    storage = f"sqlite:///{tmp_path}/study.db"
    to_study(result, storage=storage, study_name="ridge")
    study = optuna.load_study(study_name="ridge", storage=storage)
    assert (study.best_params, study.best_value) == (result.best_params, -result.cv_score)
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED", "FAIL"}
    assert plots.plot_slice(study, params=["alpha"]).get_xscale() == "log"


def test_a_study_holds_a_start_that_has_no_number_for_a_range():
    from tuner_optuna import to_study

    options = {"start_from": [{}], "sampler": "random", "n_trials": 2, "backend": "serial"}
    result = tune(SVC(), {"gamma": Real(0.1, 1, log=True)}, *load_iris(return_X_y=True), **options)
    assert to_study(result).trials[0].params == {"gamma": "scale"}
