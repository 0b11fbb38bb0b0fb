import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from models import Toy, X, Y
from tuner_core import Choice, Int, RandomizedSearchCV, Real, SearchCV, Space, Stage, trials_needed, tune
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
    stats.Normal(mu=3, sigma=2),
    10 ** stats.Uniform(a=-3, b=1),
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


@pytest.mark.parametrize("kind", [Real, Int])
@pytest.mark.parametrize("third", ["uniform", "log-uniform", "False", 1, 2, 0.1, None])
def test_log_is_true_or_false(kind, third):
    with pytest.raises(ValueError, match=rf"{kind.__name__}\(1, 9, log=True\)"):
        kind(1, 9, third)


def test_numpys_numbers_make_the_same_range():
    assert len(draw(Grid(), {"a": Int(np.uint8(1), np.uint8(255), np.True_)}, 999)) == 255


def test_a_bool_is_no_whole_number():
    assert Space([{"a": Int(0, 3)}, {"a": range(3)}, {"a": [True]}]).alternative_of({"a": True}) == 2


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ((1e-6, 1.0, "log-uniform"), r"Real\(1e-06, 1.0, log=True\)"),
        ([1, 64, "log-uniform", 2], r"Int\(1, 64, log=True\)"),
        ((0.0, 1.0, "uniform"), r"Real\(0.0, 1.0\)"),
        (type("Real", (), {"__module__": "skopt.space.space", "rvs": None})(), "from skopt"),
        ({"low": 0, "high": 1}, "For a range"),
        (iter([1, 2]), r"list\(...\)"),
        (Int(False, True), "finite numbers"),
        (Real(1e-300, 1e300, log=True), "wider"),
        (stats.randint(1, 5, loc=0.5), "loc must be whole"),
        (stats.poisson(3, loc=0.5), "loc must be whole"),
        (stats.uniform([0, 1], 2), "single numbers"),
        (stats.Normal(mu=[0, 1], sigma=1), "single numbers"),
        (stats.Uniform(a=2, b=1), "no values"),
        (stats.Uniform, "frozen"),
        (stats.uniform, "frozen"),
    ],
)
def test_what_could_be_misread_is_refused(values, message):
    with pytest.raises(ValueError, match=f"'a'.*{message}"):
        Space({"a": values})


@pytest.mark.parametrize("values", [(1, 9), (1, 2, "sqrt"), [0.1, 0.5, "uniform"]])
def test_values_that_resemble_a_range_stay_values(values):
    assert [one["a"] for one in draw(Grid(), {"a": values}, 9)] == list(values)


@pytest.mark.parametrize(
    "frozen",
    [
        stats.uniform(2, 3),
        stats.loguniform(1, 100, scale=3),
        stats.loguniform(1, 100, 5),
        stats.loguniform(a=1, b=100, loc=5, scale=2),
        stats.randint(1, 9, loc=10),
        stats.rv_discrete(name="uniform", values=([1, 5, 9], [0.2, 0.3, 0.5])),
        stats.rv_histogram(([1, 3], [0, 1, 2])),
    ],
)
def test_a_shifted_or_scaled_distribution_keeps_its_quantiles(frozen):
    shares = [0.07, 0.41, 0.93]
    assert [Space({"a": frozen}).decode([u])["a"] for u in shares] == pytest.approx(frozen.ppf(shares))


NEW = {
    "uniform": lambda: stats.Uniform(a=1, b=2),
    "normal": lambda: stats.Normal(mu=50, sigma=2),
    "made": lambda: stats.make_distribution(stats.loguniform)(a=0.1, b=10),
    "truncated": lambda: stats.truncate(stats.Normal(mu=3, sigma=2), 2, 5),
    "transformed": lambda: stats.exp(stats.Normal()),
    "mixture": lambda: stats.Mixture([stats.Uniform(a=2, b=2.9), stats.Uniform(a=7, b=8)]),
}
if hasattr(stats, "Binomial"):
    NEW["binomial"] = lambda: stats.Binomial(n=30, p=0.3)


@pytest.mark.parametrize("sampler", ["grid", "random", "lhs", "sobol", "bayes", "auto"])
@pytest.mark.parametrize("name", NEW)
def test_scipys_new_distributions(name, sampler, tmp_path):
    distribution = NEW[name]()
    options = {"stages": [Stage(sampler, 12), Stage(sampler, 4, narrow=True)], "store": tmp_path / "run.db"}
    first, again = (
        tune(Toy(), {"a": distribution}, X, Y, cv=2, test_size=None, backend="serial", **options) for _ in range(2)
    )
    values = [trial.params["a"] for trial in first.trials]
    assert len(values) >= 5
    assert {type(value) for value in values} == {int if name == "binomial" else float}
    assert np.all(distribution.pdf(values) > 0)
    assert again.n_fits == 0


@pytest.mark.parametrize("name", ["normal", "truncated"])
def test_a_copy_of_a_search_keeps_its_distribution(name):
    search = SearchCV(Toy(), {"a": NEW[name]()}, sampler="lhs", n_trials=3, cv=2)
    for copy in clone(search), pickle.loads(pickle.dumps(search)):
        assert copy.fit(X, Y).best_params_ == search.fit(X, Y).best_params_


def test_a_space_is_found_under_the_name_that_release_0_1_pickled_it_by():
    assert pickle.loads(b"ctuner_core.space\nSpace\n.") is Space
