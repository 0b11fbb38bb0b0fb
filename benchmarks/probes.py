"""What probes cost, and what it costs to send a large package to workers.

python benchmarks/probes.py DATA
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import wild
import workloads
from threadpoolctl import threadpool_limits

from tuner_core import GridSearchCV
from tuner_core.worker.prober import Prober

N_PROCESSES = 3  # two workers and the driver
N_MODULES = 300

SEARCH = """
import time
from sklearn.datasets import load_iris
from package.model import Model
from tuner_core import tune

for _ in range(3):
    start = time.perf_counter()
    result = tune(Model(), {"var_smoothing": [1e-9, 1e-3]}, *load_iris(return_X_y=True))
    assert result.fallback_note is None
    print(f"{time.perf_counter() - start:.2f} s", end="  ")
"""


def probe_share(work):
    """Return the CPU time of a search's probes in all processes, over that of the rest of it.

    A serial search with a store runs each probe once, where it can be timed.
    """
    seconds = []
    read = Prober.read

    def timed(*arguments):
        start = time.process_time()
        reading = read(*arguments)
        seconds.append(time.process_time() - start)
        return reading

    Prober.read = timed
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        search = GridSearchCV(work.estimator, work.space, scoring=work.scoring, store=Path(folder, "run.db"))
        start = time.process_time()
        search.fit(work.X, work.y)
        whole = time.process_time() - start
    Prober.read = read
    return len(seconds), N_PROCESSES * sum(seconds) / (whole - sum(seconds))


def probes():
    print("Probes, and their CPU time as a share of the search's, with two workers, five folds and a refit")
    shares = []
    for name, make in wild.WILD.items():
        count, share = min(probe_share(make()) for _ in range(3))
        shares.append(share)
        print(f"{name:20}{count:3}{share:8.1%}")
    print(f"{'median':23}{np.median(shares):8.1%}")


def large_package():
    functions = "".join(f"def step{number}(X, by={number}):\n    return X * by + SHIFT\n" for number in range(20))
    imports = "".join(f"from . import part{number}\n" for number in range(N_MODULES))
    model = "from sklearn.naive_bayes import GaussianNB\nclass Model(GaussianNB):\n    pass\n"
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "package")
        package.mkdir()
        for number in range(N_MODULES):
            (package / f"part{number}.py").write_text(f"SHIFT = {number}\n{functions}")
        (package / "__init__.py").write_text(imports)
        (package / "model.py").write_text(model)
        times = subprocess.check_output([sys.executable, "-c", SEARCH], cwd=folder, text=True)
    print(f"A package of {N_MODULES} modules with 20 functions each, in three searches: {times}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    workloads.DATA = parser.parse_args().data
    warnings.simplefilter("ignore")
    probes()
    large_package()
