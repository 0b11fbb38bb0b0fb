"""Workers and stores are checked by fitting in both places, whatever it is that the user's code depends on."""

import contextvars
import decimal
import itertools
import os
import sqlite3
import string
import time
from contextlib import closing, contextmanager

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import make_regression
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

from models import TWO_JOBS, Shift, Toy, When, X, Y, fitting_pids, notes, only_in_workers
from tuner_core import GridSearchCV, Report, WorkerError, hookimpl, load, tune
from tuner_core.probes.probe import Reading, figures_of
from tuner_plugins.backends.serial import Serial

ROWS, TARGETS = make_regression(80, 4, noise=5, random_state=0)
ONE_JOB = {"name": "auto", "n_jobs": 1}
PLACE = contextvars.ContextVar("place", default="driver")


class Elsewhere:
    """A backend whose workers run in this process, each with a `PLACE` of its own. They take tasks in turn."""

    def __init__(self, *places, fallback=None):
        self.places, self.fallback = places or ("worker",), fallback
        self.size, self.n_opened = len(self.places), 0

    @contextmanager
    def open(self, job):
        self.tasks, self.n_opened = [], self.n_opened + 1
        with job.worker() as first:
            self.workers = [(place, type(first)(job)) for place in self.places]
            yield self

    def submit(self, task):
        self.tasks.append(task)

    def collect(self):
        task = self.tasks.pop(0)
        self.workers.append(self.workers.pop(0))
        place, worker = self.workers[-1]
        token = PLACE.set(place)
        outcomes = list(worker.run(task))
        PLACE.reset(token)
        return [Report(task.id, outcomes, done=True)]


def there():
    return PLACE.get() != "driver"


def search(function, space=None, rows=ROWS, targets=TARGETS, last=None, **options):
    model = Pipeline([("step", FunctionTransformer(function)), ("last", Ridge() if last is None else last)])
    options = {"cv": 2, "refit": False, "sampler": "grid", "backend": "serial"} | options
    return tune(model, space or {"last__alpha": [1, 30]}, rows, targets, **options)


def assert_noticed(function, *arguments, **options):
    """See that workers are refused, and that a search which may fall back ends as a serial one does."""
    with pytest.raises(WorkerError, match=r'in workers.*\n.*backend="serial"'):
        search(function, *arguments, backend=Elsewhere(), **options)
    result = search(function, *arguments, backend=Elsewhere(fallback=Serial()), **options)
    expected = search(function, *arguments, **options)
    assert result.to_frame(times=False).equals(expected.to_frame(times=False))
    assert result.n_fits == expected.n_fits
    assert "Workers     not used" in repr(result)


def same(X):
    return X


def capped_there(X):
    return X.clip(-0.3, 0.3) if there() else X


def test_a_step_that_differs():
    assert_noticed(capped_there)


@pytest.mark.parametrize("place", range(5))
def test_any_one_object_in_the_space(place):
    functions = [np.tanh, np.abs, np.sin, np.cos]
    functions.insert(place, capped_there)
    assert_noticed(same, {"step__func": functions, "last__fit_intercept": [True, False]})


class Tuned(RegressorMixin, BaseEstimator):
    """Ridge regression, with a penalty that a function makes of the parameters."""

    def __init__(self, penalty=None, kind="a", size=1):
        self.penalty, self.kind, self.size = penalty, kind, size

    def fit(self, X, y):
        self.ridge_ = Ridge(alpha=self.penalty(self.kind, self.size)).fit(X, y)
        return self

    def predict(self, X):
        return self.ridge_.predict(X)


GRID = {"last__kind": ["a", "b", "c", "d"], "last__size": [1, 2, 4, 8]}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "penalty",
    [
        lambda kind, size: size + (kind == "c" and there()),
        lambda kind, size: min(size, 5) if there() else size,
        lambda kind, size: max(size, 2) if there() else size,
        lambda kind, size: {1: 1, 2: 2, 8: 8}[size] if there() else size,
        lambda kind, size: 1 / (size - 1) + (kind == "b" and there()),
        lambda kind, size: [1, 2, 3, 4, 5][size] if size != 2 or not there() else {}[size],
    ],
    ids=["a text", "a high number", "a low number", "a failure", "a text whose first trial fails", "a second failure"],
)
def test_a_value_that_only_some_candidates_have(penalty):
    assert_noticed(same, GRID, last=Tuned(penalty))


@pytest.mark.parametrize("place", ["first", "second"])
def test_a_scorer(place):
    def scorer(model, X, y):
        return model.score(X, y) - there()

    assert_noticed(same, scoring={"mine": scorer, "r2": "r2"} if place == "first" else {"r2": "r2", "mine": scorer})


def test_a_column_that_a_small_fit_ignores():
    def with_noise(X):
        return np.column_stack([X, np.arange(len(X)) % (2 + there())])

    assert_noticed(with_noise, {"last__max_depth": [1]}, last=DecisionTreeRegressor())


@pytest.mark.parametrize("rarity", ["an outlier", "a gap", "a category"])
def test_a_setting_that_acts_on_one_row_among_thousands(rarity):
    rows, targets = make_regression(6000, 2, random_state=0)
    table = pd.DataFrame(rows, columns=["size", "age"]).assign(city="big")
    table.loc[1234, "size"], table.loc[2345, "age"], table.loc[3456, "city"] = 50, np.nan, "small"

    def features(X):
        is_off = {rarity: there()}
        size = X["size"].clip(upper=20 + is_off.get("an outlier", 0))
        age = X["age"].fillna(int(is_off.get("a gap", 0)))
        return np.column_stack([size, age, X["city"].map({"big": 0, "small": 1 + is_off.get("a category", 0)})])

    assert_noticed(features, None, table, targets, test_size=None)


def test_a_candidate_that_needs_more_rows_than_the_sample_has():
    rows, targets = make_regression(1200, 2, random_state=0)

    def scorer(model, X, y):
        return model.score(X, y) - there()

    assert_noticed(same, {"last__n_neighbors": [400]}, rows, targets, last=KNeighborsRegressor(), scoring=scorer)


def test_an_error_that_only_workers_have_is_not_raised_as_the_models_own():
    assert_noticed(lambda X: X[99999] if there() else X, error_score="raise")


def test_a_setting_that_makes_only_the_drivers_small_fit_fail():
    rows, targets = make_regression(1200, 2, random_state=0)

    def needs_rows(model, X, y):
        assert there() or len(X) > 400
        return model.score(X, y) - there()

    assert_noticed(same, None, rows, targets, scoring=needs_rows)


@pytest.mark.filterwarnings("ignore")
def test_a_failure_in_workers_that_hides_behind_another_in_the_driver():
    rows, targets = make_regression(1200, 2, random_state=0)

    def scorer(model, X, y):
        if model[-1].alpha == 30:
            assert {False: len(X) > 400}[there()]
        return model.score(X, y)

    assert_noticed(same, None, rows, targets, scoring=scorer)


def test_a_difference_far_beyond_a_random_steps_own():
    def jittered(X):
        return capped_there(X) + np.random.default_rng().normal(0, 1e-4, X.shape)

    with pytest.raises(WorkerError):
        search(jittered, backend=Elsewhere())


def test_a_scorer_that_differs_on_a_slightly_random_model():
    def jittered(X):
        return X + np.random.default_rng().normal(0, 1e-4, X.shape)

    with pytest.raises(WorkerError):
        search(jittered, scoring=lambda *_: 1 + there(), backend=Elsewhere())


def test_observers_see_a_search_that_starts_again_as_another():
    events = []

    class Observer:
        @hookimpl
        def tuner_event(self, event):
            events.append((event.search, event.kind))

    backend = Elsewhere(fallback=Serial())
    search(same, {"step__func": [np.tanh, np.abs, capped_there]}, backend=backend, plugins=[Observer()])
    last = [kind for search, kind in events if search == events[-1][0] and kind != "progress"]
    assert last == ["start", "trial", "trial", "trial", "end"]
    assert [kind for _, kind in events if kind in ("start", "end")] == ["start", "end"] * 2


@pytest.mark.slow
def test_a_time_budget_doesnt_lose_what_waits_for_a_slow_last_candidate():
    tune(Toy(pause=0.3), {"a": range(4)}, X, Y, refit=False, backend=TWO_JOBS)  # so that both workers are up
    space = {"pause": [0, 0.001, 0.002, 600]}
    result = tune(Toy(), space, X, Y, cv=2, sampler="grid", time_budget=2.5, refit=False, backend=TWO_JOBS)
    assert [trial.status for trial in result.trials] == ["complete"] * 3


def test_a_random_column_that_is_dropped_again_hides_nothing():
    steps = [FunctionTransformer(lambda X: capped_there(X[:, :-1])), Ridge()]
    with pytest.raises(WorkerError):
        search(
            lambda X: np.c_[X, np.random.default_rng().random(len(X))],
            {"last__ridge__alpha": [1]},
            last=make_pipeline(*steps),
            backend=Elsewhere(),
        )


class Capped(Ridge):
    def fit(self, X, y):
        count = int(os.environ.get("MOST_ROWS", "400" if there() else "999"))
        return super().fit(X[:count], y[:count])


MANY = make_regression(1500, 2, noise=5, random_state=0)


def test_a_setting_that_acts_only_on_more_rows_than_the_sample_has(tmp_path, monkeypatch):
    assert_noticed(same, None, *MANY, last=Capped())
    search(same, None, *MANY, last=Capped(), store=tmp_path / "run.db")
    monkeypatch.setenv("MOST_ROWS", "500")
    assert search(same, None, *MANY, last=Capped(), store=tmp_path / "run.db").n_stored == 0


def test_a_patch_that_acts_only_on_more_trees_than_a_small_fit_has(monkeypatch):
    usual = RandomForestRegressor.predict
    monkeypatch.setattr(
        RandomForestRegressor, "predict", lambda self, X: usual(self, X) + (len(self) > 10 and there()), raising=False
    )
    assert_noticed(None, {"last__n_estimators": [12]}, last=RandomForestRegressor(), share=False)


def test_no_score_counts_before_the_last_candidate_is_checked():
    seen = When({1: lambda: pytest.fail("a score has counted")})
    model = Tuned(lambda kind, size: min(size, 5) if there() else size)
    with pytest.raises(WorkerError):
        search(same, {"last__size": range(1, 30)}, last=model, backend=Elsewhere(), plugins=[seen])


@pytest.mark.slow
def test_a_last_candidate_that_hangs_doesnt_hold_up_the_others():
    space = {"pause": [0, 0.01, 600]}
    result = tune(Toy(), space, X, Y, cv=2, sampler="grid", time_budget=12, refit=False, backend=ONE_JOB)
    assert [trial.status for trial in result.trials] == ["complete"] * 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_probes_dont_use_up_the_time_for_the_first_score(monkeypatch):
    monkeypatch.setattr("tuner_core.engine.time_budget._GRACE", 0)
    result = search(lambda X: time.sleep(0.2) or X, time_budget=1, backend=Elsewhere())
    assert result.best_params


def test_subsets_of_columns_need_few_probes(log):
    subsets = list(itertools.combinations("abcdefgh", 3))
    result = tune(Toy(log=log), {"fault": subsets}, X, Y, cv=2, sampler="grid", refit=False, backend=Elsewhere())
    assert len(notes(log)) - result.n_fits <= 2 * 4


def test_one_worker_among_several(tmp_path):
    options = {"space": {"last__alpha": [1]}, "cv": 9, "store": tmp_path / "run.db"}
    with pytest.raises(WorkerError) as caught:
        search(lambda X: X * (1 + (PLACE.get() == "odd")), backend=Elsewhere("a", "b", "c", "odd"), **options)
    assert caught.value.result.n_fits == load(options["store"]).n_fits > 0  # the work of the others is kept


def test_nothing_stays_in_the_store_from_workers_that_differ(tmp_path):
    with pytest.raises(WorkerError) as caught:
        search(same, {"step__func": [np.tanh, np.abs, capped_there]}, backend=Elsewhere(), store=tmp_path / "run.db")
    assert not caught.value.result.trials
    with closing(sqlite3.connect(tmp_path / "run.db")) as db:
        assert db.execute("SELECT count(*) FROM cells").fetchone() == (0,)


def test_a_fit_timeout_rules_out_this_process():
    with pytest.raises(WorkerError, match="drop fit_timeout"):
        search(capped_there, backend=Elsewhere(fallback=Serial()), fit_timeout=9)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "function",
    [
        lambda X: X + np.random.default_rng().normal(size=X.shape),
        lambda X: X * (1 + 1e-13 * there()),
        lambda X: X[:, ::-1] if there() else X,
        lambda X: X if there() else X[99999],
    ],
    ids=["unseeded", "last digits", "the order of columns", "it fails in the driver"],
)
def test_no_false_alarm(function):
    backend = Elsewhere()
    assert [trial.status for trial in search(function, backend=backend).trials] == ["complete"] * 2
    assert backend.n_opened == 1


def test_another_machines_rounding_is_no_alarm_even_if_a_fit_magnifies_it(monkeypatch):
    monkeypatch.setattr("tuner_core.worker.prober.arithmetic", there)
    assert search(lambda X: np.sin(1e15 * np.nextafter(X, 99 * there())), backend=Elsewhere()).n_fits == 4
    assert search(lambda X: X + 1e-4 * there(), backend=Elsewhere()).n_fits == 4
    assert_noticed(capped_there)


def test_an_unseeded_drop_in_is_checked_all_the_same_and_the_generator_is_left_alone():
    def grid_search(function):
        model = Pipeline([("step", FunctionTransformer(function)), ("last", RandomForestRegressor(3))])
        return GridSearchCV(model, {"last__max_depth": [1, 2]}, cv=2, backend=Elsewhere()).fit(ROWS, TARGETS)

    assert grid_search(same).best_score_ != grid_search(same).best_score_
    with pytest.raises(WorkerError):
        grid_search(capped_there)


def test_probes_are_few_and_small_and_not_counted(log):
    rows = np.random.default_rng(0).random((9000, 2))
    space = {"a": range(10), "fault": [None, "none", "other"]}
    options = {"cv": 5, "sampler": "grid", "test_size": None, "refit": False, "backend": Elsewhere()}
    result = tune(Toy(log=log), space, rows, np.arange(9000) % 2, **options)
    sizes = [int(line.split()[-1]) for line in notes(log)]
    assert result.n_fits == 150
    n_small = sum(size < 320 for size in sizes)
    assert n_small == 2 * 4  # each text and the far end of the numbers, in both places
    assert sizes.count(7200) == len(sizes) - n_small == 150 + 2 * 2  # a rehearsal and one whole cell, in both places


def test_an_own_step_is_fitted_on_one_fold_however_many_probes_follow_and_transforms_nothing(log, monkeypatch):
    monkeypatch.setattr("tuner_core.engine.probing._WHOLE_CELL_SECONDS", -9)
    space = {"ridge__solver": ["svd", "lsqr", "cholesky"]}
    tune(make_pipeline(Shift(log=log), Ridge()), space, *MANY, cv=2, refit=False, backend=Elsewhere())
    assert notes(log)[:3] == ["fit", "fit", "transform"]
    assert notes(log).count("fit") == 2 + 2 * (1 + 3)  # the folds, and in both places a rehearsal and three probes


def test_a_serial_search_without_a_store_has_no_probe(log):
    assert tune(Toy(log=log), {"a": [1, 2]}, X, Y, refit=False, backend="serial").n_fits == len(notes(log))


def test_the_driver_tries_no_candidate_that_has_killed_a_worker(log):
    with pytest.warns(Warning, match="failed"):
        result = tune(Toy(log=log), {"fault": ["exit", None]}, X, Y, cv="holdout", refit=False, backend=ONE_JOB)
    assert [trial.status for trial in result.trials] == ["failed", "complete"]
    assert [line.split()[3] for line in notes(log) if line.startswith(f"{os.getpid()} ")] == ["None"]


# With real processes

SETTINGS = """
import contextvars, functools, types
from decimal import Decimal
CAP = contextvars.ContextVar("cap", default=9.0)

@functools.cache
def settings():
    return types.SimpleNamespace(cap=9.0)

def features(X):
    cap = min(settings().cap, CAP.get(), float(Decimal(1) / Decimal("0.7")))
    return X.clip(-cap, cap)
"""


@pytest.mark.slow
@pytest.mark.parametrize("change", ["a cache", "a context variable", "a library's setting"])
def test_a_setting_that_workers_lack_gives_no_wrong_score(project, change, caplog):
    module = project(SETTINGS)
    with decimal.localcontext(prec=1 if change == "a library's setting" else 28):
        module.settings().cap = 0.3 if change == "a cache" else 9.0
        module.CAP.set(0.3 if change == "a context variable" else 9.0)
        result = search(module.features, backend=ONE_JOB)
        assert result.to_frame(times=False).equals(search(module.features).to_frame(times=False))
    assert "the output of the step 'step'" in result.fallback_note
    assert "run in this process" in caplog.text


@pytest.mark.slow
def test_the_drop_ins_fall_back_and_a_named_backend_raises(project, processes):
    module = project(SETTINGS)
    module.settings().cap = 0.3
    model = Pipeline([("step", FunctionTransformer(module.features)), ("last", Ridge())])
    there, here = (GridSearchCV(model, {"last__alpha": [1]}, n_jobs=count).fit(ROWS, TARGETS) for count in (2, 1))
    assert there.best_score_ == here.best_score_
    with pytest.raises(WorkerError, match="differs in workers"):
        search(module.features, backend=processes)


@pytest.mark.slow
def test_a_worker_in_which_a_fit_has_changed_a_library_is_replaced(log):
    def spoil():
        string.digits = ""
        return 0

    # Of two workers, only one might be spoilt. If the other then scored first, there would be no second try.
    one_worker = {"test_size": None, "backend": {"name": "joblib", "n_jobs": 1}}
    tune(Toy(), {}, X, Y, scoring=only_in_workers(spoil), **one_worker)
    result = tune(Toy(log=log), {}, X, Y, scoring=lambda *_: len(string.digits), **one_worker)
    assert result.cv_score == 10
    assert fitting_pids(log)


FIT_ONCE = """
import pathlib
from sklearn.base import BaseEstimator, TransformerMixin
KEPT = {}

class Center(TransformerMixin, BaseEstimator):
    def __init__(self, power=1, file=None):
        self.power, self.file = power, file

    def fit(self, X, y=None):
        self.n_rows_, self.mean_ = KEPT.setdefault(self.power, (len(X), X.mean()))
        if self.file:
            with open(self.file, "a") as log:
                print(self.power, self.n_rows_, file=log)
        return self

    def transform(self, X):
        return X * self.mean_
"""


@pytest.mark.parametrize("place", [pytest.param(TWO_JOBS, marks=pytest.mark.slow), "serial"], ids=["workers", "serial"])
def test_a_step_that_keeps_what_it_first_learns_never_learns_it_from_a_sample(project, place, store, log):
    module = project(FIT_ONCE)
    model = make_pipeline(module.Center(file=log), Ridge())
    for _ in ("search", "resume"):
        module.KEPT.clear()
        result = tune(model, {"center__power": [1, 2, 3]}, *MANY, cv=2, sampler="grid", backend=place, store=store)
        assert not result.fallback_note
    assert result.n_stored == 6
    assert {line.split()[1] for line in notes(log)} <= {"600", "1200"}


# The store


@pytest.fixture
def store(tmp_path):
    return tmp_path / "run.db"


def cap_by_variable(X):
    return X.clip(-9, float(os.environ.get("FEATURE_CAP", "9")))


@pytest.mark.parametrize("backend", ["serial", Elsewhere()], ids=["serial", "workers"])
def test_a_changed_variable_starts_another_run_and_each_can_be_resumed(store, monkeypatch, backend):
    first = search(cap_by_variable, store=store, backend=backend)
    monkeypatch.setenv("FEATURE_CAP", "0.3")
    second = search(cap_by_variable, store=store, backend=backend)
    assert (second.n_stored, second.cv_score) == (0, search(cap_by_variable).cv_score)
    assert "what a small fit gives" in second.store_changed[0]
    assert search(cap_by_variable, store=store).n_fits == 0
    monkeypatch.delenv("FEATURE_CAP")
    third = search(cap_by_variable, store=store)
    assert (third.n_fits, third.cv_score) == (0, first.cv_score)


def test_a_changed_file_that_one_object_reads_starts_another_run(store, tmp_path):
    def by_file(X):
        return X.clip(-9, float((tmp_path / "cap").read_text()))

    space = {"step__func": [np.tanh, by_file, np.abs]}
    (tmp_path / "cap").write_text("9")
    search(same, space, store=store)
    (tmp_path / "cap").write_text("0.3")
    assert search(same, space, store=store).to_frame(times=False).equals(search(same, space).to_frame(times=False))


@pytest.mark.filterwarnings("ignore")
def test_a_failure_that_has_been_mended_elsewhere_is_not_kept(store, monkeypatch):
    model = Tuned(lambda kind, size: size if size != 2 else float(os.environ["PENALTY"]))
    statuses = []
    for _ in range(2):
        statuses.append(search(same, {"last__size": [1, 2, 3]}, last=model, store=store).trials[1].status)
        monkeypatch.setenv("PENALTY", "2")
    assert statuses == ["failed", "complete"]


@pytest.mark.parametrize("other", [[30, 40], [np.inf, 30], np.array([30, 7])])
def test_the_space_may_lose_the_numbers_that_were_probed(store, other):
    search(same, {"last__size": [np.inf, 30, 90]}, last=Tuned(lambda _, size: min(size, 99)), store=store)
    again = search(same, {"last__size": other}, last=Tuned(lambda _, size: min(size, 99)), store=store)
    assert again.n_stored == 2 * len({np.inf, 30}.intersection(other))


def test_a_cell_doesnt_answer_if_its_probe_cant_be_run_again(store, monkeypatch):
    model = Tuned(lambda kind, size: float(os.environ.get("PENALTY", "1")) if kind == "b" else 1)
    search(same, {"step__func": [np.tanh, np.abs], "last__kind": ["a", "b"]}, last=model, store=store)
    monkeypatch.setenv("PENALTY", "99")
    narrower = {"step__func": [np.tanh], "last__kind": ["a", "b"]}
    result = search(same, narrower, last=model, store=store)
    assert result.n_stored == 2
    assert result.to_frame(times=False).equals(search(same, narrower, last=model).to_frame(times=False))


def test_an_unseeded_model_resumes(store):
    def noisy(X):
        return X + np.random.default_rng().normal(size=X.shape)

    assert [search(noisy, store=store).n_fits for _ in range(2)] == [4, 0]


# Readings


def differ(first, second):
    one, other = (Reading({"table": figures_of(table)}, 0) for table in (first, second))
    return one.distance(other, "table") > 1e-6


@given(st.integers(1, 300), st.integers(1, 40), st.integers(0, 9), st.integers(-2, 9))
def test_one_changed_cell_shows_and_rounding_or_the_order_of_columns_doesnt(n_rows, n_columns, seed, power):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(n_rows, n_columns)) * 10.0**power
    changed = table.copy()
    changed[rng.integers(n_rows), rng.integers(n_columns)] += 0.5 * 10.0**power
    assert differ(table, changed)
    assert not differ(table, table[:, rng.permutation(n_columns)] * (1 + 1e-12))
    assert not differ(table, sparse.csr_matrix(table))


def test_text_gaps_and_the_order_of_rows_show():
    table = pd.DataFrame({"city": ["a", "b", None], "size": [1.0, np.nan, 3]})
    others = [table.fillna({"city": "c"}), table.fillna({"size": 0}), table[::-1], table.replace("a", "A")]
    assert all(differ(table, other) for other in others)
    assert not differ(table, table.copy())
