"""How well a search fills a large cluster, and how the driver copes with 1.6 million fits.

python benchmarks/scale.py [--parts clusters fits] [--backend joblib] [--store]
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from simulated import SPACE, Bowl, SimulatedCluster
from workloads import Idle

from tuner_core import hookimpl, tune

RACE = {"sampler": "lhs", "scheduler": "race"}
# The options, the workers, the range of a fit's seconds, and the number of seeds.
SEARCHES = {
    "The default plan": ({}, 64, (0.3, 3), 25),
    "The default plan, n_trials=1000": ({"n_trials": 1000}, 64, (0.3, 3), 9),
    "lhs with race, 1,000 trials": (RACE | {"n_trials": 1000}, 64, (0.3, 3), 9),
    "lhs with race, 20,000 trials": (RACE | {"n_trials": 20_000}, 1000, (3, 30), 1),
}


def clusters(args):
    print("The time of the fits that the result uses, over that of the search on simulated workers")
    print(f"{'':34}{'workers':>8}{'fits of':>14}{'speed-up':>10}{'lowest':>8}{'at work':>9}")
    X = np.random.default_rng(0).random((50, 2))
    for name, (options, size, seconds, n_seeds) in SEARCHES.items():
        speed_ups, at_work = [], []
        for seed in range(n_seeds):
            cluster = SimulatedCluster(size, *seconds)
            given = {"backend": cluster, "test_size": None, "refit": False, "progress": False}
            speed_ups.append(cluster.speed_up(tune(Bowl(), SPACE, X, X[:, 0], random_state=seed, **given, **options)))
            at_work.append(cluster.busy_seconds / cluster.seconds)
        figures = f"{np.median(speed_ups):10.1f}{min(speed_ups):8.1f}{np.median(at_work):9.0f}"
        print(f"{name:34}{size:8}{'{} to {} s'.format(*seconds):>14}{figures}", flush=True)


class Wide(Idle):
    def __init__(self, a=0, b=0, c=0, d=0):
        self.a, self.b, self.c, self.d = a, b, c, d


class FirstFit:
    seconds = None

    @hookimpl
    def tuner_event(self, event):
        if event.done and self.seconds is None:
            self.seconds = event.elapsed


def measure(sizes, args):
    X, y = np.zeros((100, 2)), np.arange(100) % 2
    space, first = dict(zip("abcd", map(range, sizes), strict=True)), FirstFit()
    with tempfile.TemporaryDirectory() as folder:
        options = {"backend": args.backend, "store": Path(folder, "run.db") if args.store else None}
        start = time.perf_counter()
        result = tune(Wide(), space, X, y, sampler="grid", cv=10, plugins=[first], progress=False, **options)
        return result.n_fits, (time.perf_counter() - start) / result.n_fits, first.seconds


def fits(args):
    runs = [measure(sizes, args) for sizes in ([1, 1, 1, 1], [2, 20, 20, 20], [20, 20, 20, 20])]
    print("The first search also starts the workers.")
    for n_fits, per_fit, first in runs:
        print(f"{n_fits:>9,} fits: the first after {first:.2f} s, {per_fit * 1e6:,.0f} µs each")
    print(f"Time per fit is {runs[2][1] / runs[1][1]:.2f} times that of a tenth of the size.")
    print(f"The driver's peak memory is {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB.")


def main():
    parts = {"fits": fits, "clusters": clusters}  # in this order, so that the peak of memory is that of the first
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--backend", default="joblib")
    parser.add_argument("--store", action="store_true")
    args = parser.parse_args()
    for name in args.parts:
        parts[name](args)
        print()


if __name__ == "__main__":
    main()
