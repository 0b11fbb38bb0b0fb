import re
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

from models import HERE, Toy, X, Y, notes, run_python
from tuner_core import SearchError, tune
from tuner_core.fingerprints.digest import fingerprint
from tuner_core.loading import load


@pytest.fixture
def store(tmp_path):
    return tmp_path / "run.db"


def search(store, model=None, space=None, X=X, **options):
    options = {"cv": 3, "backend": "serial", **options}
    return tune(model or Toy(), space or {"a": [1, 2, 3]}, X, Y, store=store, **options)


def test_the_same_call_fits_nothing_and_a_wider_one_only_what_is_new(store):
    first, again = search(store), search(store, X=np.asfortranarray(X))
    assert (first.n_fits, again.n_fits, again.n_stored) == (9, 0, 9)
    assert again.to_frame().equals(first.to_frame())
    assert search(store, space={"a": np.arange(5)}).n_fits == 6
    random = {"space": {"b": range(999)}, "sampler": "random"}
    assert [search(store, n_trials=n, **random).n_fits for n in (4, 6)] == [12, 6]


@pytest.mark.parametrize("sampler", ["lhs", "sobol", "bayes", "auto"])
def test_a_larger_budget_reuses_every_matching_cell(store, sampler, log):
    for n_trials in (12, 20):
        search(store, Toy(log=log), {"b": range(999)}, sampler=sampler, n_trials=n_trials, refit=False)
    assert max(map(notes(log).count, notes(log))) <= 3


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"X": X + (X.max() == X)}, "data"),
        ({"cv": 2}, "folds"),
        ({"model": Toy(b=0.4)}, "estimator"),
        ({"scoring": "accuracy"}, "scoring"),
    ],
)
def test_another_problem_is_another_run(store, change, named):
    search(store, test_size=None)
    other = search(store, test_size=None, **change)
    assert other.n_stored == 0
    assert f"differ in: {named}" in repr(other)
    assert search(store, test_size=None).n_fits == 0


def test_another_library_version_is_another_run(store, monkeypatch):
    search(store)
    monkeypatch.setattr("importlib.metadata.version", lambda name: "99")
    assert search(store).store_changed == ["library versions"]


SCRIPT = """
from models import Toy, X, Y
from tuner_core import tune

CALLS, BONUS = [], {bonus}

def helper():
    return {helper}

class Mine(Toy):
    fits = 0

    def fit(self, X, y):
        CALLS.append(1)
        Mine.fits += 1
        return super().fit(X, y)

    def score(self, X, y):
        return super().score(X, y) + {method}

for _ in range(2):
    scoring = lambda model, X, y: model.score(X, y) + helper() + BONUS
    print(tune(Mine(), {{"a": [1, 2]}}, X, Y, scoring=scoring, store="run.db", backend="serial").n_fits)
"""


def test_changed_source_is_another_run_but_a_counter_is_not(tmp_path):
    def fits(**changes):
        return run_python(SCRIPT.format(**{"bonus": 0, "helper": 0, "method": 0} | changes), tmp_path).split()

    assert [fits(), fits()] == [["10", "0"], ["0", "0"]]
    for part in ("bonus", "helper", "method"):
        assert fits(**{part: 1}) == ["10", "0"]


def test_fingerprints_see_every_value_and_nothing_else():
    frame = pd.DataFrame({"a": ["x", "y"] * 999, "b": pd.Categorical(["u", "v"] * 999), "c": 1.0})
    assert fingerprint(frame) == fingerprint(frame.copy())
    variants = [frame, frame.rename(columns={"a": "z"}), frame.astype({"b": str}), frame.iloc[::-1]]
    variants += [frame.assign(a=frame["a"].mask(frame.index == 999, "z")), SVC(), SVC(C=1), SVC(C=2.0)]
    assert len(set(map(fingerprint, variants))) == len(variants)


def test_processes_share_a_file(store, tmp_path):
    code = "from models import *; from tuner_core import tune; import os\n"
    code += f"tune(Toy(b=int(os.environ['B'])), {{'a': range(50)}}, X, Y, store={str(store)!r}, backend='serial')"
    folders = [tmp_path / str(index) for index in range(3)]
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda folder: folder.mkdir() or run_python(code, folder, B=folder.name), folders))
    assert sqlite3.connect(store).execute("SELECT count(*) FROM cells").fetchone() == (750,)


def run_sql(path, statement):
    db = sqlite3.connect(path, isolation_level=None)
    db.execute(statement)
    db.close()


@pytest.mark.parametrize("kind", ["text", "foreign", "corrupt", "newer"])
def test_a_file_that_isnt_ours_to_write_is_refused_untouched(store, kind):
    if kind == "text":
        store.write_text("my notes\n" * 99)
    elif kind == "foreign":
        run_sql(store, "CREATE TABLE mine (x)")
    else:
        search(store)
        run_sql(store, f"PRAGMA user_version = {99 if kind == 'newer' else 1}")
        if kind == "corrupt":
            store.write_bytes(store.read_bytes()[:8192].ljust(store.stat().st_size, b"x"))
    before = store.read_bytes()
    with pytest.raises(ValueError, match={"text": "not a Tuner store", "foreign": "not a Tuner store"}.get(kind, kind)):
        search(store)
    assert store.read_bytes() == before
    assert list(store.parent.iterdir()) == [store]


def test_a_full_disk_gives_the_result_so_far(tmp_path):
    code = """
import resource
from models import *
from tuner_core import SearchError, tune
resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, resource.RLIM_INFINITY))
call = lambda: tune(Toy(), {"a": range(60)}, X, Y, store="run.db", backend="serial")
try:
    call()
except SearchError as error:
    assert "disk is full" in str(error) and 0 < len(error.result.trials) < 60
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    print(error.result.n_fits + call().n_fits)
"""
    assert run_python(code, tmp_path) == "301\n"  # one outcome never reached the disk


@pytest.mark.filterwarnings("ignore")
def test_a_stored_run_reads_back_as_it_ended(store):
    space = {"a": range(9), "fault": [None, "raise"]}
    search(store, space=space)
    result = search(store, space=space, scheduler="race")
    assert repr(load(store)) == repr(result)
    assert load(store).to_frame().equals(result.to_frame())


def test_a_file_of_format_1_opens_whole(store):
    shutil.copy(HERE / "data" / "format-1.db", store)
    result = load(store)
    assert result.best_params == {"C": 1, "kernel": "linear"}
    assert [trial.status for trial in result.trials] == ["failed", "failed", "complete", "complete"]
    assert result.test_interval[0] < result.test_score <= result.test_interval[1]
    search(store)
    assert sqlite3.connect(store).execute("SELECT count(*) FROM cells").fetchone() == (12 + 9,)


def test_a_missing_folder(tmp_path):
    with pytest.raises(SearchError, match="folder"):
        search(tmp_path / "nowhere" / "run.db")


READS = {
    "an index": "def f(X): X[:, N] = 0",
    "a mask": "def f(X): X[X > N] = 0",
    "a stored value": "def f(X, i): X[i] = N",
    "a name that is also an attribute": "def f(self): self.N = N",
    "a dict with defaults": "D = {'k': N}\ndef f(): return D.setdefault('j', 0) + D['k']",
    "a closure": "def make(n):\n    def g(X): X[:, n] = 0\n    return g\nf = make([N])",
    "a class's array": "class f: W = np.ones(2) * N",
    "a class's default": "class f:\n    k = N\n    def fit(self): self.k = self.k * 2",
    "a pattern": "P = re.compile('a' * N)\ndef f(): return P",
    "a mask of an array": "f = np.ma.array([1, 2], mask=[N == 1, 0])",
    "an order of categories": "f = pd.Series(pd.Categorical(['a'], ordered=N == 1))",
}


@pytest.mark.parametrize("source", READS.values(), ids=READS)
def test_fingerprints_follow_what_code_reads(source):
    def digest(value):
        scope = {"__name__": "mine", "N": value, "np": np, "pd": pd, "re": re}
        re.purge()
        exec(source, scope)
        return fingerprint(scope["f"]), scope

    (first, _), (again, _), (other, _) = map(digest, (1, 1, 2))
    assert first == again != other


def test_fingerprints_follow_an_import_within_a_function(tmp_path, monkeypatch):
    def score():
        from my_helpers import value

        return value

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_helpers.py").write_text("value = 1")
    before = fingerprint(score)
    (tmp_path / "my_helpers.py").write_text("value = 2")
    assert fingerprint(score) != before
