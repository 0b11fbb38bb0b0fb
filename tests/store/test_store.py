import os
import shutil
import sqlite3
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from models import HERE, Toy, X, Y, notes, run_python, start_python, wait_for
from optional import needs_linux
from tuner_core import SearchError, tune
from tuner_core.api.load import load
from tuner_core.store.encoding import encode_outcome
from tuner_core.trials.outcomes import Outcome


@pytest.fixture
def store(tmp_path):
    return tmp_path / "run.db"


def search(store, model=None, space=None, X=X, **options):
    options = {"cv": 3, "backend": "serial", **options}
    return tune(model or Toy(), space or {"a": [1, 2, 3]}, X, Y, store=store, **options)


def test_the_same_call_fits_nothing_and_a_wider_one_only_what_is_new(store):
    first, again = search(store), search(store, X=np.asfortranarray(X))
    assert (first.n_fits, again.n_fits, again.n_stored) == (9, 0, 9)
    assert again.to_frame(times=False).equals(first.to_frame(times=False))
    assert search(store, space={"a": np.arange(5)}).n_fits == 6
    random = {"space": {"b": range(999)}, "sampler": "random"}
    assert [search(store, n_trials=n, **random).n_fits for n in (4, 6)] == [12, 6]


@pytest.mark.parametrize("sampler", ["lhs", "sobol", "bayes", "auto"])
def test_a_larger_budget_reuses_every_matching_cell(store, sampler, log):
    # 12 and 20 of only 24 values must overlap, whatever the sampler.
    options = {"sampler": sampler, "refit": False, "scheduler": "full"}
    first, larger = (search(store, Toy(log=log), {"b": range(24)}, n_trials=n, **options) for n in (12, 20))
    shared = {trial.key for trial in first.trials} & {trial.key for trial in larger.trials}
    assert larger.n_stored == 3 * len(shared) >= 24
    n_probes = 2 + 2 + 1  # both ends of the first search, those again, and the far end of the second
    assert 0 <= len(notes(log)) - 3 * (12 + 20 - len(shared)) <= n_probes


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


@pytest.mark.slow
def test_changed_source_is_another_run_but_a_counter_is_not(tmp_path):
    def fits(**changes):
        return run_python(SCRIPT.format(**{"bonus": 0, "helper": 0, "method": 0} | changes), tmp_path).split()

    assert [fits(), fits()] == [["10", "0"], ["0", "0"]]
    for part in ("bonus", "helper", "method"):
        assert fits(**{part: 1}) == ["10", "0"]


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_full_disk_gives_the_result_so_far(tmp_path):
    code = """
import resource
from models import *
from tuner_core import SearchError, tune
resource.setrlimit(resource.RLIMIT_FSIZE, (45_000, resource.RLIM_INFINITY))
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
    assert load(store).to_frame(times=False).equals(result.to_frame(times=False))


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


def test_a_fault_of_the_machine_is_shown_but_tried_again(store):
    search(store)
    spoilt = encode_outcome(Outcome(0, 0, {"fit_time": 0, "score_time": 0}, "MemoryError", "fit", transient=True), None)
    run_sql(store, f"UPDATE cells SET outcome = '{spoilt}' WHERE key = 'a=3' AND split = 0")
    assert load(store).trials[2].status == "failed"
    again = search(store)
    assert (again.n_fits, again.best_params) == (1, {"a": 3})
    assert search(store).n_fits == 0


def test_objects_in_the_space_are_compared_by_their_code(store):
    scope = {"__name__": "__main__", "FACTOR": 1}
    exec("def scale(X): return X * FACTOR", scope)
    model = Pipeline([("step", "passthrough"), ("toy", Toy())])
    assert search(store, model, {"step": [FunctionTransformer(scope["scale"])]}).n_stored == 0
    wider = {"step": [StandardScaler(), FunctionTransformer(scope["scale"])]}
    assert search(store, model, wider).n_stored == 3
    scope["FACTOR"] = 2
    result = search(store, model, wider)
    assert (result.n_stored, result.n_fits) == (3, 3)
    assert [trial.key for trial in load(store).trials] == [trial.key for trial in result.trials]


def test_the_file_alone_holds_the_work_and_can_be_read_meanwhile(store, tmp_path, log):
    space = {"a": range(40)}
    code = f"""
from models import *
from tuner_core import tune
space = [{space}, {{"fault": ["hang"]}}]
tune(Toy(log={log!r}), space, X, Y, cv=3, sampler="grid", scheduler="full", store="run.db", backend="serial")
"""
    with start_python(code, tmp_path) as process:
        try:
            wait_for(lambda: any("hang" in line for line in notes(log)))
            n_fits = len(notes(log)) - 3  # without the three probes, of which the last hangs
            assert load(store).n_stored == n_fits > 0
        finally:
            process.kill()
    copy = shutil.copy(store, tmp_path / "copy.db")
    assert search(copy, Toy(log=log), space).n_stored == n_fits


@pytest.mark.parametrize("left", ["finished", "in WAL mode", "with its log"])
@needs_linux
def test_a_store_opens_in_a_read_only_folder(store, left):
    search(store)
    code = """
import os
from tuner_core.api.load import load
if os.getuid() == 0:  # nothing is read-only for root
    os.setuid(65534)
path = os.environ["STORE"]
assert not os.access(os.path.dirname(path), os.W_OK)
print(load(path).trials[0].params)
"""
    with tempfile.TemporaryDirectory() as folder, closing(sqlite3.connect(store, isolation_level=None)) as db:
        if left != "finished":
            db.execute("PRAGMA journal_mode = WAL")
        db.execute("""UPDATE trials SET params = '{"a":7}' """)
        if left == "in WAL mode":
            db.close()
        for file in {store, *store.parent.glob("*-wal")}:
            os.chmod(shutil.copy(file, folder), 0o444)
        os.chmod(folder, 0o555)
        assert run_python(code, store.parent, STORE=Path(folder, store.name)) == "{'a': 7}\n"


def test_a_store_in_wal_mode_becomes_one_file(store):
    search(store)
    run_sql(store, "PRAGMA journal_mode = WAL")
    assert search(store).n_fits == 0
    with closing(sqlite3.connect(store)) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("delete",)
