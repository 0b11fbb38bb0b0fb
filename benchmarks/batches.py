"""Do batches that follow the budget find a worse model than narrow ones, for the same number of trials?

python benchmarks/batches.py DATA [--trials 100] [--models kernel forest] [--seeds 3 4 5]
"""

import argparse
from pathlib import Path

import pandas as pd
import problems
import quality
import workloads
from tuners import ours

from tuner_plugins.samplers.frugal import Frugal


class Narrow(Frugal):
    """The start of `bayes`, and batches of four, or of a sixteenth of the trials so far. None overlap."""

    def propose(self, space, n, history, rng):
        n_tried = sum(not trial.is_free for trial in history)
        return Frugal(space.n_dims + 8, batch_size=max(4, n_tried // 16)).propose(space, n, history, rng)

    def propose_ahead(self, space, n, history, rng):
        return ()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--trials", type=int, help="by default, the recommended number")
    parser.add_argument("--models", nargs="+", default=["lightgbm", "kernel", "forest"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[3, 4, 5])
    args = parser.parse_args()
    workloads.DATA = args.data
    samplers = {"narrow": Narrow(), "wide": Frugal()}
    rows = [
        {"problem": name, "seed": seed, "tuner": tuner}
        | quality.measure(ours(sampler=sampler, scheduler="rotate", n_trials=args.trials), build(seed))
        for name, build in problems.PROBLEMS.items()
        if name.endswith(tuple(args.models))
        for seed in args.seeds
        for tuner, sampler in samplers.items()
    ]
    changes, shares = quality.compare(pd.DataFrame(rows), "narrow")
    print(changes["wide"].round(1).to_string(), end="\n\n")
    print(quality.summarise(changes, shares).round(2).loc[["wide"]].to_string())


if __name__ == "__main__":
    main()
