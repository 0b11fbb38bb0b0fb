"""A real dask cluster on loopback, started from the command line."""

import json
import subprocess
import sys

from distributed import Client

from models import environment, wait_for

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# Left to its defaults, an idle cluster takes a tenth of a core to watch itself.
QUIET = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "30s",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL": "5s",
    "DASK_DISTRIBUTED__SCHEDULER__ACTIVE_MEMORY_MANAGER__INTERVAL": "10s",
}


class Cluster:
    def __init__(self, folder, n_workers=2, scheduler_options=(), **variables):
        self.file, self.variables, self.workers = folder / "scheduler.json", variables, []
        self.scheduler = self._start("scheduler", "--port", "0", *scheduler_options)
        wait_for(lambda: self.file.exists() and self.file.read_text().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]
        self.backend = {"name": "dask", "address": self.address}
        for _ in range(n_workers):
            self.add_worker()

    def _start(self, *arguments, **variables):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK, "--scheduler-file", self.file]
        env = environment(**QUIET | self.variables | variables)
        return subprocess.Popen(command, env=env, cwd=self.file.parent, stderr=subprocess.DEVNULL)

    def add_worker(self, *options, **variables):
        self.workers.append(self._start("worker", *(options or ["--no-nanny", "--nthreads", "1"]), **variables))

    def addresses(self, count):
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=90)
            return set(client.nthreads())

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()
