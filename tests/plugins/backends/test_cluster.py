"""The dask backend, on real clusters on loopback."""

import asyncio
import os
import pickle
import socket
import sys
import threading
from contextlib import contextmanager

import psutil
import pytest
from distributed import Client, LocalCluster, Scheduler, SchedulerPlugin, SpecCluster, Worker
from distributed.core import Status
from distributed.deploy.spec import ProcessInterface
from sklearn.base import clone

from clusters import Cluster
from models import Toy, When, X, Y, fitting_pids, is_alive, notes, run_python, wait_for
from tuner_core import GridSearchCV, SearchCV, SearchError, hookimpl, tune

SPACE = {"a": range(8), "b": [0, 1]}
WARM = {"name": "dask", "idle_timeout": 300}  # these clusters' workers are threads here, and use this process's slots
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
QUIET = {"protocol": "tcp://", "processes": False, "memory_limit": None, "silence_logs": False}


@contextmanager
def cluster_of(n_workers, **options):
    options = {"threads_per_worker": 1, "scheduler_kwargs": {"dashboard": False}, **LOOPBACK, **QUIET, **options}
    with LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster) as client:
        yield cluster, client


def table(**options):
    return tune(Toy(pause=options.pop("pause", 0)), SPACE, X, Y, cv=2, **options).to_frame(times=False).to_csv()


def parents(log):
    return {psutil.Process(pid).ppid() for pid in fitting_pids(log)}


def test_an_unchanged_script_moves_to_a_cluster_that_lacks_its_modules(cluster, tmp_path, log):
    (tmp_path / "mine.py").write_text("from models import Toy\nclass Mine(Toy):\n    pass\n")
    (tmp_path / "where.toml").write_text(f'[backend]\nname = "dask"\naddress = "{cluster.address}"\nidle_timeout = 600')
    code = f"""
from mine import Mine
from models import X, Y
from tuner_core import GridSearchCV, tune

scoring = lambda model, X, y: model.score(X, y)
print(tune(Mine(log={log!r}), {SPACE}, X, Y, cv=2, scoring=scoring, refit=False).to_frame(times=False).to_csv())
print(GridSearchCV(Mine(log={log!r}), {SPACE}, cv=2, scoring=scoring, refit=False, n_jobs=-1).fit(X, Y).best_score_)
"""
    expected = f"{table(scoring=None, refit=False)}\n{GridSearchCV(Toy(), SPACE, cv=2).fit(X, Y).best_score_}\n"
    assert run_python(code, tmp_path, TUNER_CONFIG="where.toml").split("\n")[1:] == expected.split("\n")[1:]
    ours = {one.pid for worker in cluster.workers for one in psutil.Process(worker.pid).children(recursive=True)}
    assert sum(int(line.split()[0]) in ours for line in notes(log)) >= 64


def test_a_local_cluster_listens_on_loopback_only_and_is_closed():
    def listening():
        return {one.laddr for one in psutil.Process().net_connections() if one.status == "LISTEN"}

    before, during, environment = listening(), set(), dict(os.environ)
    look = When({1: lambda: during.update(listening())})
    tune(Toy(), SPACE, X, Y, backend={**WARM, "n_workers": 2}, plugins=[look])
    assert {address.ip for address in during - before} == {"127.0.0.1"}
    wait_for(lambda: listening() == before, 10)
    assert dict(os.environ) == environment


@pytest.mark.slow
def test_the_current_client_and_a_scheduler_file(cluster):
    with Client(cluster.address) as client:
        assert table(backend=WARM) == table()
        assert client.submit(abs, -1).result() == 1
    assert table(backend={**WARM, "scheduler_file": cluster.file}) == table()


def test_a_client_or_a_cluster_may_be_given_and_the_search_still_clones_and_pickles():
    with cluster_of(1) as (cluster, client):
        for backend in ({**WARM, "cluster": cluster}, client, {**WARM, "client": client}):
            before = cluster.workers[0].state.executed_count
            search = clone(SearchCV(Toy(), {"a": [1, 3]}, cv=2, backend=backend)).fit(X, Y)
            assert cluster.workers[0].state.executed_count > before
            assert pickle.loads(pickle.dumps(search)).best_params_ == {"a": 3}
    with pytest.raises(SearchError, match="Client is closed"):
        table(backend=client)


def test_resources_choose_the_workers_and_limit_the_fits(cluster, log):
    tune(Toy(log=log, pause=0.01), SPACE, X, Y, cv=2, refit=False, backend={**cluster.backend, "resources": {"GPU": 1}})
    assert parents(log) == {cluster.workers[1].pid}
    assert len(fitting_pids(log)) == 1
    with pytest.raises(SearchError, match=r"no usable workers with the resources \{'TPU'"):
        table(backend={**cluster.backend, "resources": {"TPU": 1}, "worker_timeout": 0.3})


@pytest.mark.parametrize("arguments", [{"resources": "GPU"}, {"resources": {"GPU": 0}}, {"client": 3}])
def test_wrong_arguments(arguments):
    with pytest.raises(ValueError, match=r"resources|dask Client"):
        table(backend={"name": "dask", **arguments})


@pytest.mark.parametrize("where", ["address", "scheduler_file"])
def test_an_unreachable_scheduler(where, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        place = f"tcp://127.0.0.1:{unused.getsockname()[1]}" if where == "address" else tmp_path / "none.json"
        with pytest.raises(SearchError, match="scheduler"):
            tune(Toy(), SPACE, X, Y, backend={"name": "dask", where: place, "connect_timeout": 0.3})


def test_a_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(SearchError, match=r"\[dask\]"):
        tune(Toy(), SPACE, X, Y, backend="dask")


@pytest.mark.slow
def test_a_library_that_the_workers_lack(cluster, tmp_path, monkeypatch, log):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "only_here.py").write_text("def choice(): pass")
    monkeypatch.syspath_prepend(folder)
    from only_here import choice

    with pytest.raises(SearchError, match=r"No module named 'only_here'.*must be installed"):
        tune(Toy(log=log), {"fault": [None, choice]}, X, Y, backend=cluster.backend)
    assert not notes(log)


@pytest.mark.parametrize(("module", "name"), [("sklearn", "scikit-learn"), ("tuner_core", "Tuner")])
def test_another_version_on_a_worker(cluster, monkeypatch, log, module, name):
    monkeypatch.setattr(f"{module}.__version__", "99.0")
    with pytest.raises(SearchError, match=f"It has {name} .* but this process has 99.0"):
        tune(Toy(log=log), SPACE, X, Y, backend=cluster.backend)
    assert not notes(log)


def test_a_worker_that_cant_be_set_up_is_an_error(tmp_path):
    with cluster_of(1) as (cluster, _), pytest.raises(SearchError, match=r"can't take part.*No such file"):
        cluster.workers[0].local_directory = str(tmp_path / "gone")
        table(backend=WARM)


def put(worker, status, client):
    client.run(lambda dask_worker: setattr(dask_worker, "status", status), workers=[worker.address])
    wait_for(lambda: client.scheduler_info()["workers"][worker.address]["status"] == status.name)


@pytest.mark.slow
def test_tasks_are_untied_and_outnumber_the_threads():
    class Watcher(SchedulerPlugin):
        most, tied = 0, False

        def transition(self, *details, **more):
            tasks = [one for one in cluster.scheduler.tasks.values() if one.prefix.name == "tuner"]
            self.most = max(self.most, len(tasks))
            self.tied |= any(one.worker_restrictions and not one.loose_restrictions for one in tasks)

    with cluster_of(1) as (cluster, _):
        cluster.scheduler.add_plugin(watcher := Watcher())
        tune(Toy(pause=0.5), {"a": [1, 2]}, X, Y, cv=2, refit=False, backend=WARM)
        wait_for(lambda: not cluster.scheduler.tasks, 10)
    assert (watcher.most > 1, watcher.tied) == (True, False)


@pytest.mark.slow
def test_an_adaptive_cluster_grows_from_nothing():
    with cluster_of(0) as (cluster, _):
        cluster.adapt(minimum=0, maximum=2, interval="100ms")
        sizes = set()
        look = When({count: lambda: sizes.add(len(cluster.workers)) for count in range(1, 40)})
        assert table(pause=0.12, backend=WARM, plugins=[look]) == table()
    assert 2 in sizes  # it shrinks again as the work runs out


def test_a_queue_wait_is_no_error_and_is_told(monkeypatch, caplog, capsys):
    class Queue:
        @hookimpl
        def tuner_event(self, event):
            if event.waiting and event.elapsed > 0.8 and not cluster.worker_spec:
                cluster.scale(1)

    monkeypatch.setattr("tuner_plugins.backends.dask_census._GRACE", 0.5)
    monkeypatch.setattr("tuner_plugins.progress._WAIT_SECONDS", 0.2)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with cluster_of(0) as (cluster, _):
        assert table(backend=WARM, plugins=[Queue()], progress=True) == table()
    assert "Waiting for workers" in caplog.text
    assert "waiting for workers" in capsys.readouterr().err


def test_a_busy_worker_holds_nothing_up():
    release = threading.Event()
    with cluster_of(2) as (cluster, client):
        cluster.workers[0].release = release
        other = client.submit(wait_to_be_released, workers=[cluster.workers[0].address])
        wait_for(lambda: cluster.workers[0].state.executing_count)
        try:
            assert table(backend=WARM) == table()
            assert not other.done()
        finally:
            release.set()


def wait_to_be_released():
    from distributed import get_worker

    get_worker().release.wait(100)


def test_a_worker_that_pauses_holds_nothing_up():
    with cluster_of(2) as (cluster, client):
        pause = When({3: lambda: put(cluster.workers[0], Status.paused, client)})
        assert table(pause=0.03, backend=WARM, plugins=[pause]) == table()
        put(cluster.workers[1], Status.paused, client)
        with pytest.raises(SearchError, match="no usable workers"):
            table(backend={**WARM, "worker_timeout": 0.3})


@pytest.mark.parametrize("backend", [WARM, "auto"], ids=["dask", "auto"])
def test_a_search_inside_the_only_thread_of_a_cluster(backend, log):
    with cluster_of(1) as (_, client):
        result = client.submit(tune, Toy(log=log), {"a": [1, 3]}, X, Y, refit=False, backend=backend).result(100)
    assert result.best_params == {"a": 3}
    assert bool(fitting_pids(log)) == (backend != "auto")


def test_an_asynchronous_client_is_refused(cluster):
    async def search():
        async with Client(cluster.address, asynchronous=True):
            table(backend="dask")

    with pytest.raises(ValueError, match="asynchronous"):
        asyncio.run(search())


def test_fitting_processes_end_soon_after_the_search(log):
    with cluster_of(1):
        tune(Toy(log=log), {}, X, Y, refit=False, backend={"name": "dask", "idle_timeout": 0.1})
        wait_for(lambda: not any(map(is_alive, fitting_pids(log))), 10)


@pytest.mark.slow
def test_a_worker_dies_with_the_data_and_others_join_and_then_the_scheduler_is_lost(tmp_path, caplog):
    class Turnover:
        @hookimpl
        def tuner_event(self, event):
            if event.done >= 9 and len(cluster.workers) == 1:
                cluster.workers[0].kill()
                cluster.add_worker("--no-nanny", "--preload", "import sklearn; sklearn.__version__ = '0.1'")
            if "It has scikit-learn 0.1" in caplog.text and len(cluster.workers) == 2:
                cluster.add_worker()

    with Cluster(tmp_path, 1) as cluster:
        assert table(pause=0.05, backend=cluster.backend, plugins=[Turnover()]) == table()
        assert len(cluster.workers) == 3
        cluster.workers[1].kill()
        wait_for(lambda: len(cluster.addresses(1)) == 1)
        with pytest.raises(SearchError, match="scheduler was lost") as caught:
            table(pause=0.3, backend=cluster.backend, plugins=[When({4: cluster.scheduler.kill})])
        assert caught.value.result.best_params


@pytest.mark.slow
def test_a_fixed_cluster_that_has_lost_its_workers_ends_the_search(monkeypatch):
    monkeypatch.setattr("tuner_plugins.backends.dask_census._GRACE", 1)
    with cluster_of(1) as (cluster, _), pytest.raises(SearchError, match="lost its workers") as caught:
        table(pause=0.3, backend=WARM, plugins=[When({4: lambda: cluster.scale(0)})])
    assert caught.value.result.best_params


class QueuedJob(ProcessInterface):
    """Two workers in one job, as dask-jobqueue starts them."""

    def __init__(self, scheduler, name):
        super().__init__()
        options = {"nthreads": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        self.workers = [Worker(scheduler, name=f"{name}-{number}", **options) for number in range(2)]

    async def start(self):
        await asyncio.gather(*self.workers)
        await super().start()


@pytest.mark.slow
def test_so_does_a_queue_whose_jobs_have_all_ended(monkeypatch):
    monkeypatch.setattr("tuner_plugins.backends.dask_census._GRACE", 1)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
    job = {"cls": QueuedJob, "options": {}, "group": ["-0", "-1"]}
    with (
        SpecCluster(scheduler={"cls": Scheduler, "options": options}, worker=job) as cluster,
        Client(cluster) as client,
    ):
        cluster.scale(1)
        client.wait_for_workers(2)
        assert table(backend=WARM) == table()
        (ended,) = cluster.workers.values()
        for worker in ended.workers:
            client.sync(worker.close)
        with pytest.raises(SearchError, match="lost its workers"):
            table(backend=WARM)


@pytest.mark.slow
def test_tls_through_dasks_own_settings(tmp_path):
    import dask
    from distributed.security import Security

    keys = Security.temporary()
    (tmp_path / "cert.pem").write_text(keys.tls_ca_file)
    (tmp_path / "key.pem").write_text(keys.tls_client_key)
    own = {"cert": str(tmp_path / "cert.pem"), "key": str(tmp_path / "key.pem")}
    settings = {"distributed.comm.tls.ca-file": own["cert"], "distributed.comm.tls.client": own}
    with cluster_of(1, protocol="tls://", security=keys) as (cluster, _), dask.config.set(settings):
        assert cluster.scheduler_address.startswith("tls://")
        assert table(backend={**WARM, "address": cluster.scheduler_address}) == table()
