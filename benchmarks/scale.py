"""1.6 million idle fits: the wait for the first, the driver's memory, and the time per fit beside a tenth the size.

python benchmarks/scale.py [--backend joblib] [--store]
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from workloads import Idle

from tuner_core import hookimpl, tune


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="joblib")
    parser.add_argument("--store", action="store_true")
    args = parser.parse_args()
    runs = [measure(sizes, args) for sizes in ([1, 1, 1, 1], [2, 20, 20, 20], [20, 20, 20, 20])]
    for n_fits, per_fit, first in runs:
        print(f"{n_fits:>9,} fits: the first after {first:.2f} s, {per_fit * 1e6:,.0f} µs each")
    print(f"The first fit comes {runs[2][2] - runs[0][2]:.2f} s later than in a search of one candidate.")
    print(f"Time per fit is {runs[2][1] / runs[1][1]:.2f} times that of a tenth of the size.")
    print(f"The driver's peak memory is {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB.")


if __name__ == "__main__":
    main()
