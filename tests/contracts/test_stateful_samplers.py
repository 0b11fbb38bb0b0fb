import numpy as np
import pytest
from cmaes import CMA
from sklearn.base import BaseEstimator

from models import X, Y
from tuner_core import Real, StatefulSampler, tune
from tuner_core.testing import check_sampler

SPACE = {"a": Real(-5, 5), "b": Real(-5, 5)}


class Bowl(BaseEstimator):
    def __init__(self, a=0, b=0):
        self.a = a
        self.b = b

    def fit(self, X, y):
        if self.a < -2:
            raise ValueError("too far out")
        return self

    def score(self, X, y):
        return -((self.a - 3) ** 2) - (self.b + 1) ** 2


class Cma(StatefulSampler):
    def generations(self, n_dims, seed):
        optimiser = CMA(np.full(n_dims, 0.5), 0.25, bounds=np.tile([0.0, 1.0], (n_dims, 1)), seed=seed)
        while not optimiser.should_stop():
            points = [optimiser.ask() for _ in range(optimiser.population_size)]
            scores = yield points
            optimiser.tell(list(zip(points, -scores, strict=True)))


def search(space=SPACE, **options):
    return tune(Bowl(), space, X, Y, cv=2, **{"sampler": Cma(), "n_trials": 150} | options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("scheduler", ["full", "race"])
def test_it_learns_and_resumes(scheduler, tmp_path):
    options = {"scheduler": scheduler, "store": tmp_path / "run.db"}
    search(n_trials=40, **options)
    resumed = search(**options)
    assert resumed.n_stored >= 40
    assert resumed.to_frame(times=False).equals(search(scheduler=scheduler).to_frame(times=False))
    assert resumed.cv_score > -1e-3 > search(sampler="random").cv_score


def test_it_obeys_where_and_ends_with_a_small_space():
    result = search({"a": [1, 2, 3], "b": [-1, 0]}, where=lambda one: one["a"] < 3)
    assert result.best_params == {"a": 2, "b": -1}


def test_the_check_passes_it_and_guides_one_that_keeps_its_state():
    class Unseeded(Cma):
        def generations(self, n_dims, seed):
            return super().generations(n_dims, None)

    check_sampler(Cma())
    with pytest.raises(AssertionError, match="StatefulSampler"):
        check_sampler(Unseeded())
