"""Kill drivers, fitting processes and dask workers at random. Every search must still end with the right table.

python benchmarks/chaos.py [--searches 50] [--seed 0]
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from tuner_core import Real, tune

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from clusters import Cluster

STRATEGIES = [("auto", "auto"), ("random", "full"), ("lhs", "halving"), ("sobol", "race"), ("bayes", "race")]


class SlowSVC(SVC):
    pause = 0.04

    def fit(self, X, y):
        time.sleep(self.pause if "--drive" in sys.argv else 0)
        return super().fit(X, y)


def table(seed, **options):
    sampler, scheduler = STRATEGIES[seed % len(STRATEGIES)]
    model = SlowSVC() if seed % 3 else make_pipeline(StandardScaler(), SlowSVC())
    prefix = "" if seed % 3 else "slowsvc__"
    space = {prefix + name: Real(0.01, 10, log=True) for name in ("C", "gamma")}
    options |= {"sampler": sampler, "scheduler": scheduler, "n_trials": 24, "cv": 3, "progress": False}
    result = tune(model, space, *make_classification(300, random_state=seed), random_state=seed, **options)
    return result.to_frame(times=False).to_csv() + repr((result.best_params, result.test_score))


def under_fire(seed, store, cluster, rng, kills):
    """Run a search to its end, with two kills at random moments while it fits."""
    command = [sys.executable, __file__, "--drive", str(seed), store, cluster.address if cluster else ""]

    def start():
        return psutil.Popen(command, stdout=subprocess.PIPE, text=True)

    def stored():
        return Path(store).stat().st_mtime_ns if Path(store).exists() else 0

    driver = start()
    for _ in range(2):
        for _ in range(rng.randint(4, 8)):  # let it write to the store a few times
            before = stored()
            while driver.poll() is None and stored() == before:
                time.sleep(0.02)
        if driver.poll() is not None:
            break
        victim = rng.choice(["driver", "fitting process", "dask worker"][: 3 if cluster else 2])
        with suppress(psutil.NoSuchProcess, IndexError):
            if victim == "driver":
                driver.kill()
                driver.communicate()
                driver = start()
            elif victim == "dask worker":
                worker = cluster.workers.pop(rng.randrange(2))
                worker.kill()
                worker.wait()
                cluster.add_worker()
            else:
                parents = [psutil.Process(one.pid) for one in cluster.workers] if cluster else [driver]
                children = [child for parent in parents for child in parent.children()]
                rng.choice([child for child in children if "--process-name" in child.cmdline()]).kill()
            kills[victim] += 1
    return driver.communicate(timeout=120)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--drive", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.drive:
        seed, store, address = args.drive
        backend = {"name": "dask", "address": address} if address else {"name": "joblib", "n_jobs": 2}
        print(table(int(seed), store=store, backend=backend), end="")
        return
    rng, kills = random.Random(args.seed), Counter()
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        for seed in range(args.seed, args.seed + args.searches):
            got = under_fire(seed, f"{folder}/{seed}.db", cluster if seed % 2 else None, rng, kills)
            assert got == table(seed, backend="serial"), f"search {seed} ended with another table"
    print(f"{args.searches} searches ended with the table of an unbroken run. Killed: {dict(kills)}")


if __name__ == "__main__":
    main()
