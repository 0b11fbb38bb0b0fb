from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.model_selection import ParameterGrid

from models import Toy, X, Y
from tuner_core import Choice, Int, RandomizedSearchCV, Real, Space, trials_needed, tune
from tuner_plugins.samplers.designs import Grid, LatinHypercube, Random, Sobol


def draw(sampler, spec, n, seed=0):
    return list(sampler.propose(Space(spec), n, (), np.random.default_rng(seed)))


DIMENSIONS = [
    Real(-1, 3),
    Real(1e-5, 10, log=True),
    Int(-3, 40),
    Int(1, 5000, log=True),
    range(100, 0, -7),
    np.logspace(-2, 2, 5),
    [1, 1.0, True, None, "a", (1, 2), Toy(), len],
    stats.norm(),
    stats.poisson(4),
    stats.randint(1, 9),
]


@given(st.lists(st.sampled_from(DIMENSIONS), min_size=2, max_size=2), st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_decoding_an_encoded_candidate_gives_it_back(dimensions, point):
    space = Space([{"a": dimensions[0], "b": dimensions[1]}, {"b": dimensions[0], "c": [1]}])
    params = space.decode(np.clip(point, 1e-6, 1))
    assert params in space
    again = space.decode(space.encode(params))
    for name, value in params.items():
        assert again[name] == (pytest.approx(value, rel=1e-3) if isinstance(value, float) else value)


def test_values_that_only_look_equal_stay_apart():
    closures = [lambda X, k=k: X + k for k in (1, 2)]
    assert Choice([1, 1.0, True, 1, np.int64(1), object(), object(), *closures, Toy(), Toy(), Toy(a=1)]).size == 9


def test_grid_is_scikit_learns():
    spec = [{"b": [2, 1], "a": ["x", "y"]}, {"c": range(3)}]
    assert draw(Grid(), spec, 99) == list(ParameterGrid(spec))


def test_grid_takes_points_of_a_continuous_range():
    assert [one["C"] for one in draw(Grid(), {"C": Real(0.01, 100, log=True)}, 99)] == [0.01, 0.1, 1, 10, 100]
    assert len(draw(Grid(points=3), {"a": Real(0, 1), "b": Int(1, 7)}, 99)) == 21


def test_lhs_has_one_point_in_every_stratum():
    points = draw(LatinHypercube(), {"a": Real(0, 1), "b": Int(0, 39), "c": Real(1, 2**20, log=True)}, 20)
    for strata in zip(*((int(p["a"] * 20), p["b"] // 2, int(np.log2(p["c"]))) for p in points), strict=True):
        assert sorted(strata) == list(range(20))


def test_each_alternative_is_equally_likely():
    counts = Counter(map(len, draw(Random(), [{"a": Real(0, 1)}, {"a": Real(0, 1), "b": range(1000)}], 2000)))
    assert 900 < counts[1] < 1100


@pytest.mark.parametrize("sampler", ["random", "lhs", "sobol", "bayes"])
@pytest.mark.parametrize(
    ("space", "n_trials", "expected"),
    [({"a": stats.randint(1, 21)}, 20, 20), ({"a": range(10), "b": range(10)}, 40, 40), ({"a": [1, 2, 3]}, 50, 3)],
)
def test_draws_are_distinct_and_end_with_the_space(sampler, space, n_trials, expected):
    result = tune(Toy(), space, X, Y, sampler=sampler, n_trials=n_trials, cv=2, test_size=None)
    assert len({str(trial.params) for trial in result.trials}) == len(result.trials) == expected


def test_unlikely_values_are_reached_too():
    assert len(draw(Random(), {"a": Int(1, 400, log=True)}, 400)) == 400


@pytest.mark.parametrize("sampler", [Grid(), Random(), LatinHypercube(), Sobol()])
def test_a_huge_space_is_never_expanded(sampler):
    assert len(draw(sampler, {"a": range(10**15), "b": Int(1, 10**15)}, 5)) == 5


def test_ten_lists_of_a_hundred_values():
    class Wide(Toy):
        def set_params(self, **params):
            return self

    space = {f"p{index}": list(range(100)) for index in range(10)}
    assert len(tune(Wide(), space, X, Y, sampler="random", n_trials=5).trials) == 5
    assert len(RandomizedSearchCV(Wide(), space, n_iter=5).fit(X, Y).cv_results_["params"]) == 5


def test_trials_needed():
    assert trials_needed() == 59
    assert trials_needed(top=0.5, confidence=0.75) == 2
    with pytest.raises(ValueError, match="between 0 and 1"):
        trials_needed(top=5)


@pytest.mark.parametrize("values", [[1, 5, 9], [0.5, 1.5, 2.5]])
@pytest.mark.parametrize("sampler", [Grid(), Random()])
def test_a_distribution_over_listed_values(sampler, values):
    drawn = draw(sampler, {"a": stats.rv_discrete(values=(values, [0.2, 0.3, 0.5]))}, 9)
    assert sorted(params["a"] for params in drawn) == values
