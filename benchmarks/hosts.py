"""A scheduler, two workers and the driver, each in a network namespace of its own. Only the driver has the estimator.

python benchmarks/hosts.py      (on Linux, as root, with iproute2)
"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

HOSTS = {"scheduler": "10.77.0.1", "one": "10.77.0.2", "two": "10.77.0.3", "driver": "10.77.0.4"}
ADDRESS = f"tcp://{HOSTS['scheduler']}:8786"

ESTIMATOR = """
from sklearn.svm import SVC
WIDTH = 1
class Narrow(SVC):
    def fit(self, X, y): return super().fit(X[:, :WIDTH], y)
    def predict(self, X): return super().predict(X[:, :WIDTH])
"""
DRIVER = f"""
import os, distributed, only_here
from sklearn.datasets import load_digits
from tuner_core import Real, tune

only_here.WIDTH = 40
os.remove("only_here.py")  # the hosts share a disk

def search(**options):
    space = {{"C": Real(0.1, 100, log=True), "gamma": Real(1e-5, 0.01, log=True)}}
    return tune(only_here.Narrow(), space, *load_digits(return_X_y=True), **options)

with distributed.Client("{ADDRESS}", timeout=60) as client:
    client.wait_for_workers(2, timeout=60)
    there, here = search(backend={{"name": "dask", "address": "{ADDRESS}"}}), search(backend="serial")
    tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
assert there.to_frame(times=False).equals(here.to_frame(times=False)) and there.untuned_score == here.untuned_score
print(f"{{there.n_fits}} fits gave the table of a serial search. Tasks by worker: {{tasks}}")
"""


def namespace(host):
    return f"tuner-{os.getpid()}-{host}"


def ip(*words):
    subprocess.run(["ip", *words], check=True)


def connect(stack):
    """Join the hosts by a bridge, which has a namespace too, so that this machine's own network is left alone."""
    for host in ("switch", *HOSTS):
        ip("netns", "add", namespace(host))
        stack.callback(ip, "netns", "delete", namespace(host))
    switch = ["-n", namespace("switch"), "link"]
    ip(*switch, "add", "bridge0", "up", "type", "bridge")
    for host, address in HOSTS.items():
        ip(*switch, "add", host, "type", "veth", "peer", "name", "eth0", "netns", namespace(host))
        ip(*switch, "set", host, "master", "bridge0", "up")
        ip("-n", namespace(host), "address", "add", f"{address}/24", "dev", "eth0")
        for device in ("eth0", "lo"):
            ip("-n", namespace(host), "link", "set", device, "up")


def python_on(host, *arguments):
    return ["ip", "netns", "exec", namespace(host), sys.executable, *arguments]


def main():
    with ExitStack() as stack:
        connect(stack)
        theirs, ours = (Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2))
        for host in ("scheduler", "one", "two"):
            role = ["scheduler"] if host == "scheduler" else ["worker", ADDRESS, "--nthreads", "1"]
            options = ["--host", HOSTS[host], "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = python_on(host, "-m", "dask", *role, *options)
            process = stack.enter_context(subprocess.Popen(command, cwd=theirs, stderr=subprocess.DEVNULL))
            stack.callback(process.terminate)
        (ours / "only_here.py").write_text(ESTIMATOR)
        subprocess.run(python_on("driver", "-c", DRIVER), cwd=ours, check=True)


if __name__ == "__main__":
    main()
