"""Workers on this machine, and joblib's backends."""

import multiprocessing
import os
import socket
import sys
import threading
import warnings

import joblib
import numpy as np
import psutil
import pytest
from distributed import Client
from joblib.parallel import BACKENDS
from sklearn import config_context, get_config, set_config
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info

from models import TWO_JOBS, Shift, Toy, X, Y, fitting_pids, is_alive, only_in_workers, run_python, wait_for
from optional import needs_linux
from tuner_core import GridSearchCV, SearchError, tune

pytestmark = pytest.mark.usefixtures("default_backend")

SPACE = {"a": range(8), "b": [0, 1]}
ONE_JOB = {"name": "joblib", "n_jobs": 1}


def ask_a_worker(question, X=X, backend=ONE_JOB):
    """Return the number that a function gives in a worker."""
    options = {"cv": "holdout", "test_size": None, "refit": False, "error_score": "raise", "backend": backend}
    return tune(Toy(), {}, X, np.arange(len(X)) % 2, scoring=only_in_workers(question), **options).cv_score


def mapped_bytes(pid=None):
    return sum(area.rss for area in psutil.Process(pid).memory_maps() if "#" in area.path)


def test_workers_have_the_drivers_settings_and_one_thread(backend):
    def score(model, X, y):
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}
        assert joblib.effective_n_jobs(-1) == 1
        return get_config()["working_memory"]

    with config_context(working_memory=77):
        assert tune(Toy(), {}, X, Y, scoring=score, backend=backend, test_size=None).cv_score == 77


def test_parallel_config_is_honoured(log):
    with joblib.parallel_config(n_jobs=1):
        tune(Toy(log=log, pause=0.002), SPACE, X, Y, backend="joblib", refit=False)
    assert len(fitting_pids(log)) == 1
    os.remove(log)
    with joblib.parallel_config(n_jobs=2):
        GridSearchCV(Toy(log=log), SPACE, refit=False).fit(X, Y)
    assert fitting_pids(log)


def test_workers_are_kept_and_nothing_of_one_search_reaches_the_next(tmp_path, monkeypatch):
    def leave_traces():
        os.environ["LEFT"], os.environ["KEPT"] = "1", "changed"
        os.chdir("/")
        sys.path.append("left")
        set_config(working_memory=7)
        np.seterr(all="raise")
        warnings.simplefilter("error")
        return os.getpid()

    def look():
        assert [os.environ.get(name) for name in ("LEFT", "KEPT", "OLD", "NEW")] == [None, "1", None, "1"]
        assert os.getcwd() == str(tmp_path)
        assert ("left" in sys.path, get_config()["working_memory"], np.geterr()["over"]) == (False, 1024, "warn")
        warnings.warn("no error", stacklevel=1)
        return os.getpid()

    monkeypatch.setenv("KEPT", "1")
    monkeypatch.setenv("OLD", "1")
    pid = ask_a_worker(leave_traces)
    monkeypatch.delenv("OLD")
    monkeypatch.setenv("NEW", "1")
    monkeypatch.chdir(tmp_path)
    with pytest.warns(UserWarning, match="no error"):
        assert ask_a_worker(look) == pid != os.getpid()


def test_an_unseeded_search_doesnt_go_on_with_an_earlier_seed():
    def draws():
        ask_a_worker(os.getpid)
        return GridSearchCV(Toy(), {}, scoring=lambda *_: np.random.random(), backend=ONE_JOB).fit(X, Y).best_score_

    assert draws() != draws()


@needs_linux
def test_large_arrays_are_mapped_not_copied_and_let_go_afterwards():
    big = np.ones((2000, 2000))
    assert ask_a_worker(mapped_bytes, big) >= 0.9 * big.nbytes
    pid = int(ask_a_worker(os.getpid, big))
    wait_for(lambda: mapped_bytes(pid) == 0, 10)


@pytest.mark.slow
def test_an_idle_worker_is_let_go_and_a_dead_one_replaced():
    first = int(ask_a_worker(os.getpid))
    psutil.Process(first).kill()
    second = int(ask_a_worker(os.getpid, backend={**ONE_JOB, "idle_timeout": 0.1}))
    assert second != first
    wait_for(lambda: not is_alive(second), 10)


@pytest.mark.slow
def test_a_script_is_protected_from_its_first_fit_and_leaves_nothing_behind(tmp_path, log):
    code = f"""
import os, pickle, socket, threading, time, joblib, numpy as np
from models import Toy, X, Y
from tuner_core import tune
os.dup2(1, 2)
socket.setdefaulttimeout(30)

DRIVER = os.getpid()

class Mine(Toy):
    def score(self, X, y):
        threading.Thread(target=time.sleep, args=[600], daemon=os.getpid() == DRIVER).start()
        return pickle.loads(pickle.dumps(self)).a

options = dict(cv="holdout", scoring=None, refit=False, backend=dict(name="auto", n_jobs=1))
print(*(one.status for one in tune(Mine(log={log!r}), dict(fault=["exit", None]), X, Y, **options).trials))
print(*joblib.Parallel(2)(joblib.delayed(len)(np.ones(10**6)) for _ in range(2)))
"""
    output = run_python(code, tmp_path, PYTHONWARNINGS="ignore::UserWarning:__main__,ignore::Warning:__main__")
    assert output == "failed complete\n1000000 1000000\n"  # and joblib's own copy of loky is undisturbed
    assert not any(map(is_alive, fitting_pids(log)))


@pytest.mark.slow
def test_a_search_may_outlast_the_main_thread_and_one_in_a_daemon_doesnt_hold_up_the_exit(tmp_path, log):
    code = f"""
import multiprocessing, threading
from models import *
from tuner_core import tune

def score():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(own)

def own():
    return 5

def last():
    threading.main_thread().join()
    wait_for(lambda: notes({log!r}))
    scoring = only_in_workers(score)
    print(tune(Toy(), {{}}, X, Y, scoring=scoring, cv="holdout", refit=False, backend={ONE_JOB}).cv_score)

threading.Thread(target=last).start()
hang = Toy(fault="hang", log={log!r}), {{}}, X, Y
threading.Thread(target=tune, args=hang, kwargs=dict(backend={ONE_JOB}), daemon=True).start()
"""
    assert run_python(code, tmp_path) == "5.0\n"
    assert not any(map(is_alive, fitting_pids(log)))


@pytest.mark.filterwarnings("ignore:.*fork")
@needs_linux
def test_a_copy_that_a_fit_has_forked_doesnt_answer():
    def fork():
        if not (pid := os.fork()):
            sys.exit(0)
        os.waitpid(pid, 0)
        return 1

    assert tune(Toy(), {}, X, Y, scoring=lambda *_: fork(), test_size=None, backend=ONE_JOB).cv_score == 1
    assert ask_a_worker(lambda: 2) == 2


def test_a_default_socket_timeout():
    socket.setdefaulttimeout(30)
    try:
        assert tune(Toy(pause=0.05), {"a": [1, 3]}, X, Y, cv=2, backend=TWO_JOBS).best_params == {"a": 3}
    finally:
        socket.setdefaulttimeout(None)


def test_auto_stays_here_only_if_the_search_cant_be_sent(log, caplog):
    lock = threading.Lock()

    def score(model, X, y):
        with lock:
            return model.a

    tune(Toy(log=log), {"a": [1]}, X, Y, refit=False)
    assert fitting_pids(log)
    options = {"scoring": score, "test_size": None}
    assert tune(Toy(), {"a": range(5)}, X, Y, **options).cv_score == 4
    assert "run in this process" in caplog.text
    for more in ({"backend": "joblib"}, {"fit_timeout": 9}):
        with pytest.raises(SearchError, match="picklable"):
            tune(Toy(), {"a": range(5)}, X, Y, **options, **more)


def stays_in_its_process():
    pids = []  # a worker has a copy
    tune(Toy(), {}, X, Y, scoring=lambda *_: pids.append(os.getpid()) or 1, cv=9, refit=False, backend="auto")
    return len(pids) >= 9


def test_inside_another_pools_worker_no_cores_are_claimed():
    assert not stays_in_its_process()
    assert ask_a_worker(stays_in_its_process)
    assert all(joblib.Parallel(2, backend="threading")(joblib.delayed(stays_in_its_process)() for _ in range(2)))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.slow
def test_a_fork_leaves_its_parents_workers_alone():
    pid = ask_a_worker(os.getpid)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(stays_in_its_process)
        assert pool.apply(pid_under_a_time_limit) not in (pid, pool.apply(os.getpid))
    assert ask_a_worker(os.getpid) == pid


def pid_under_a_time_limit():
    return tune(Toy(), {}, X, Y, scoring=only_in_workers(os.getpid), fit_timeout=99, test_size=None).cv_score


class OnDevice(Toy):
    def __init__(self, a=0, b=0.5, fault=None, pause=0.0, log=None, device="cpu"):
        super().__init__(a, b, fault, pause, log)
        self.device = device


@pytest.mark.parametrize(
    ("device", "space", "n_processes"), [("cpu", {}, 2), ("cuda:0", {}, 1), ("cpu", {"device": ["cpu", "GPU"]}, 1)]
)
def test_a_model_on_a_gpu_gets_one_process(device, space, n_processes, monkeypatch):
    sizes = []
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    monkeypatch.setattr("tuner_plugins.backends.local.local_pool", lambda job, size, seconds: sizes.append(size) / 0)
    space = {f"ondevice__{name}": values for name, values in space.items()}
    for backend in ("auto", TWO_JOBS):
        with pytest.raises(TypeError):
            tune(make_pipeline(Shift(), OnDevice(device=device)), space, X, Y, backend=backend)
    assert sizes == [n_processes, 2]


# joblib's backends


def forests(**options):
    grid = {"n_estimators": [2, 3, 5], "max_features": [1, 2]}
    search = GridSearchCV(RandomForestClassifier(random_state=0), grid, cv=3, **options).fit(X, Y)
    return list(search.cv_results_["mean_test_score"]), search.result_.n_fits


def test_the_threading_backend_pickles_nothing():
    lock, threads = threading.Lock(), set()

    def guarded(model, X, y):
        with lock:
            threads.add(threading.current_thread())
            return model.score(X, y)

    with joblib.parallel_config(backend="threading", n_jobs=2):
        assert forests(scoring=guarded) == forests(n_jobs=1)
        assert threads - {threading.main_thread()}
        in_threads = tune(Toy(), SPACE, X, Y, scoring=guarded).to_frame(times=False)
    assert in_threads.equals(tune(Toy(), SPACE, X, Y, scoring=guarded, backend="serial").to_frame(times=False))


def test_the_dask_backend_gets_the_fits_even_with_one_thread():
    here = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=1, threads_per_worker=1, processes=False, protocol="tcp://", **here) as client:
        with joblib.parallel_config(backend="dask"):
            assert forests() == forests(n_jobs=1)
        assert client.cluster.workers[0].state.executed_count > 0


def test_a_third_partys_backend_gets_the_fits_and_a_time_limit_is_refused():
    class Theirs(BACKENDS["threading"]):
        """Like Spark's, it shares no memory and returns its results together."""

        supports_sharedmem = supports_retrieve_callback = False
        n_calls = 0

        def submit(self, function, callback=None):
            Theirs.n_calls += 1
            return self._get_pool().apply_async(function, callback=callback)

        apply_async = submit

    with joblib.parallel_config(backend=Theirs(), n_jobs=2):
        assert forests() == forests(n_jobs=1)
        assert Theirs.n_calls > 1
        with pytest.raises(ValueError, match="can't enforce fit_timeout"):
            forests(fit_timeout=9)
