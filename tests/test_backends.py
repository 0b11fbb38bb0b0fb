import os
import socket
import sys
import threading

import joblib
import numpy as np
import psutil
import pytest
from distributed import Client
from sklearn import config_context, get_config
from threadpoolctl import threadpool_info

from clusters import Cluster
from models import Toy, X, Y, fitting_pids, notes, run_python, wait_for
from tuner_core import GridSearchCV, SearchError, hookimpl, tune

SPACE = {"a": range(8), "b": [0, 1]}


class When:
    """Runs each action once, when that many fits are done."""

    def __init__(self, actions):
        self.actions = actions

    @hookimpl
    def tuner_event(self, event):
        for count in [count for count in self.actions if event.done >= count]:
            self.actions.pop(count)()


def test_an_unchanged_script_moves_to_a_cluster(cluster, tmp_path, log):
    code = f"""
from models import Toy, X, Y
from tuner_core import GridSearchCV, tune

class Mine(Toy):
    pass

scoring = lambda model, X, y: model.score(X, y)
print(tune(Mine(log={log!r}), {SPACE}, X, Y, scoring=scoring, refit=False).to_frame().to_csv())
print(GridSearchCV(Mine(log={log!r}), {SPACE}, scoring=scoring, refit=False).fit(X, Y).best_score_)
"""
    here = run_python(code, tmp_path)
    driver = fitting_pids(log)
    os.remove(log)
    for setting in (f'name = "dask"\naddress = "{cluster.address}"', 'name = "joblib"'):
        (tmp_path / "where.toml").write_text(f"[backend]\n{setting}\n")
        assert run_python(code, tmp_path, TUNER_CONFIG="where.toml") == here
        assert len(fitting_pids(log)) > len(driver)
        os.remove(log)


def test_workers_have_the_drivers_settings_and_one_thread(backend):
    def score(model, X, y):
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}
        assert joblib.effective_n_jobs(-1) == 1
        return get_config()["working_memory"]

    with config_context(working_memory=77):
        assert tune(Toy(), {}, X, Y, scoring=score, backend=backend, test_size=None).cv_score == 77


def test_parallel_config_is_honoured(log):
    with joblib.parallel_config(n_jobs=1):
        tune(Toy(log=log, pause=0.02), SPACE, X, Y, backend="joblib", refit=False)
    assert len(fitting_pids(log) - {os.getpid()}) == 1
    os.remove(log)
    with joblib.parallel_config(n_jobs=2):
        GridSearchCV(Toy(log=log), SPACE, refit=False).fit(X, Y)
    assert os.getpid() not in fitting_pids(log)


def test_auto_stays_here_for_a_small_search_and_moves_for_a_long_one(log):
    class Slow(Toy):
        def fit(self, X, y):
            self.pause = 0.2 if os.getpid() == driver else 0
            return super().fit(X, y)

    driver, auto = os.getpid(), {"name": "auto", "n_jobs": 2}
    tune(Toy(log=log), {"a": [1, 2]}, X, Y, backend=auto)
    assert fitting_pids(log) == {driver}
    result = tune(Slow(log=log), {"a": range(60)}, X, Y, backend=auto)
    assert len(fitting_pids(log)) > 1
    assert result.to_frame().equals(tune(Toy(), {"a": range(60)}, X, Y, backend="serial").to_frame())


def test_auto_stays_here_if_the_search_cant_be_sent():
    lock = threading.Lock()

    def score(model, X, y):
        with lock:
            return model.a

    options = {"scoring": score, "test_size": None}
    assert tune(Toy(pause=0.1), {"a": range(5)}, X, Y, backend={"name": "auto", "n_jobs": 2}, **options).cv_score == 4
    with pytest.raises(SearchError, match="picklable"):
        tune(Toy(), {"a": range(5)}, X, Y, backend="joblib", **options)


def test_a_local_cluster_listens_on_loopback_only_and_is_closed():
    def listening():
        return {one.laddr for one in psutil.Process().net_connections() if one.status == "LISTEN"}

    before, during, environment = listening(), set(), dict(os.environ)
    look = When({1: lambda: during.update(listening())})
    tune(Toy(), SPACE, X, Y, backend={"name": "dask", "n_workers": 2}, plugins=[look])
    assert {address.ip for address in during - before} == {"127.0.0.1"}
    wait_for(lambda: listening() == before, 10)
    assert dict(os.environ) == environment


def test_the_current_client_and_a_scheduler_file(cluster, log):
    before = cluster.addresses(2)
    with Client(cluster.address) as client, pytest.warns(Warning, match="exit code 7"):
        tune(Toy(log=log), {"fault": [None, "exit"]}, X, Y, cv=2, backend="dask", refit=False)
        assert client.submit(abs, -1).result() == 1
    by_file = tune(Toy(), SPACE, X, Y, backend={"name": "dask", "scheduler_file": cluster.file})
    assert by_file.best_params["a"] == 3
    assert cluster.addresses(2) == before


@pytest.mark.parametrize("where", ["address", "scheduler_file"])
def test_an_unreachable_scheduler(where, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        place = f"tcp://127.0.0.1:{unused.getsockname()[1]}" if where == "address" else tmp_path / "none.json"
        with pytest.raises(SearchError, match="scheduler"):
            tune(Toy(), SPACE, X, Y, backend={"name": "dask", where: place, "connect_timeout": 1})


def test_a_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(SearchError, match=r"\[dask\]"):
        tune(Toy(), SPACE, X, Y, backend="dask")


def test_a_module_that_the_workers_lack(cluster, tmp_path, monkeypatch, log):
    (tmp_path / "only_here.py").write_text("def choice(): pass")
    monkeypatch.syspath_prepend(tmp_path)
    from only_here import choice

    with pytest.raises(SearchError, match="No module named 'only_here'"):
        tune(Toy(log=log), {"fault": [None, choice]}, X, Y, backend=cluster.backend)
    assert not notes(log)


@pytest.mark.parametrize(("module", "name"), [("sklearn", "scikit-learn"), ("tuner_core", "Tuner")])
def test_another_version_on_a_worker(cluster, monkeypatch, log, module, name):
    monkeypatch.setattr(f"{module}.__version__", "99.0")
    with pytest.raises(SearchError, match=f"It has {name} .* but this process has 99.0"):
        tune(Toy(log=log), SPACE, X, Y, backend=cluster.backend)
    assert not notes(log)


def test_workers_die_and_join_and_then_the_cluster_is_lost(tmp_path):
    expected = tune(Toy(), SPACE, X, Y).to_frame()
    with Cluster(tmp_path, 1) as cluster:
        # The only worker holds the only copy of the data.
        turnover = When({10: cluster.workers[0].kill, 9: cluster.add_worker})
        result = tune(Toy(pause=0.05), SPACE, X, Y, backend=cluster.backend, plugins=[turnover])
        assert result.to_frame().equals(expected)

        impatient = {**cluster.backend, "worker_timeout": 3}
        with pytest.raises(SearchError, match="no usable workers for 3 s") as caught:
            tune(Toy(pause=0.05), SPACE, X, Y, backend=impatient, plugins=[When({15: cluster.workers[1].kill})])
        assert caught.value.result.best_params

        cluster.add_worker()
        with pytest.raises(SearchError, match="scheduler was lost") as caught:
            tune(Toy(pause=0.05), SPACE, X, Y, backend=cluster.backend, plugins=[When({15: cluster.scheduler.kill})])
        assert caught.value.result.best_params


def test_tls_through_dasks_own_settings(tmp_path):
    from distributed.security import Security

    keys = Security.temporary()
    (tmp_path / "cert.pem").write_text(keys.tls_ca_file)
    (tmp_path / "key.pem").write_text(keys.tls_client_key)
    settings = {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": tmp_path / "cert.pem"}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        for part in ("cert", "key"):
            settings[f"DASK_DISTRIBUTED__COMM__TLS__{role}__{part.upper()}"] = tmp_path / f"{part}.pem"
    with Cluster(
        tmp_path, 1, ["--protocol", "tls"], DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True, **settings
    ) as cluster:
        assert cluster.address.startswith("tls://")
        code = "from models import *; from tuner_core import tune\n"
        code += f"print(tune(Toy(), {SPACE}, X, Y, backend={cluster.backend}).n_fits)"
        assert run_python(code, tmp_path, **settings) == "80\n"


def test_large_arrays_are_mapped_not_copied():
    def score(model, X, y):
        return sum(area.rss for area in psutil.Process().memory_maps() if "(deleted)" in area.path or "#" in area.path)

    big = np.ones((2000, 2000))
    result = tune(Toy(), {}, big, np.arange(2000) % 2, scoring=score, backend="joblib", test_size=None, refit=False)
    assert result.cv_score >= 0.9 * big.nbytes


def test_a_worker_that_cant_be_set_up_is_an_error(tmp_path):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=1, processes=False, protocol="tcp://", **loopback) as client:
        client.cluster.workers[0].local_directory = str(tmp_path / "gone")
        with pytest.raises(SearchError, match=r"can't take part.*No such file"):
            tune(Toy(), SPACE, X, Y, backend="dask")


FEATURES = """
WIDTH = 1
class Settings:
    shift = 0
def scale(X): return X
def pick(X):
    import own_late
    return scale(X)[:, :WIDTH] * own_late.FACTOR + Settings.shift
"""


def test_workers_have_the_values_that_were_set_in_your_modules(tmp_path):
    (tmp_path / "own_features.py").write_text(FEATURES)
    (tmp_path / "own_late.py").write_text("FACTOR = 1")
    code = """
from pathlib import Path
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from models import Toy, X, Y
from tuner_core import SearchError, tune
import own_features, own_late

def score(backend):
    model = make_pipeline(FunctionTransformer(own_features.pick), Toy())
    return tune(model, {}, X, Y, scoring=lambda model, X, y: model[0].transform(X).sum(), backend=backend).cv_score

own_features.WIDTH, own_features.Settings.shift, own_late.FACTOR = 2, 5, 3
own_features.scale = lambda X: X / 7
assert score("joblib") == score("serial")
Path("own_features.py").write_text(Path("own_features.py").read_text().replace("+ Settings", "-  Settings"))
try:
    score("joblib")
except SearchError as error:
    print(error)
"""
    assert "own_features.pick is other code in a worker" in run_python(code, tmp_path)


LAZY = """
import sqlite3
AUTO = object()
SETTINGS, LIMITS = {"clip": AUTO}, {"k": 1}
is_open, db = False, None
def plain(model, X, y, limits=LIMITS): return limits["k"] + (SETTINGS["clip"] is AUTO)
def lazy(model, X, y):
    global is_open, db
    if not is_open: is_open, db = True, sqlite3.connect(":memory:")
    return db.execute("SELECT 5").fetchone()[0]
"""


def test_markers_defaults_and_lazy_loaders_in_your_modules(tmp_path):
    (tmp_path / "own_scores.py").write_text(LAZY)
    code = """
from models import Toy, X, Y
from tuner_core import tune
import own_scores
for scoring, own_scores.LIMITS["k"] in ((own_scores.plain, 7), (own_scores.lazy, 1)):
    print(*(tune(Toy(), {}, X, Y, scoring=scoring, backend=backend).cv_score for backend in ("serial", "joblib")))
"""
    assert run_python(code, tmp_path) == "8.0 8.0\n5.0 5.0\n"
