"""How low a test error each tuner reaches, for how much CPU time.

python benchmarks/quality.py DATA [--problems unseen|rare] [--plot docs/images/quality.png]
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import problems
import workloads
from threadpoolctl import threadpool_limits
from tuners import OURS, PEERS

SETS = {"main": problems.PROBLEMS, "unseen": problems.UNSEEN, "rare": problems.RARE}
THRESHOLD = "Tuner, threshold"


def measure(tuner, problem):
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        start = time.process_time()
        model = tuner(problem)
        return {"cpu": time.process_time() - start, "error": problem.error(model)}


def collect(builders, seeds, tuners, cache):
    """Yield a row for each search. The tuners take turns, and one that the cache has is not run again."""
    cache.touch()
    for seed in seeds:
        for name, build in builders.items():
            for tuner in tuners:
                key = {"problem": name, "seed": seed, "tuner": tuner}
                kept = map(json.loads, cache.read_text().splitlines())
                row = next((row for row in kept if key.items() <= row.items()), None)
                if row is None:
                    row = key | measure((PEERS | OURS)[tuner], build(seed))
                    with cache.open("a") as file:
                        print(json.dumps(row), file=file)
                yield row


def compare(rows, reference):
    """Return, by problem and tuner, the percent change in error and the log of the share of CPU time."""
    errors, cpu = (rows.pivot(index=["problem", "seed"], columns="tuner", values=name) for name in ("error", "cpu"))
    changes = 100 * (errors.div(errors[reference], axis=0) - 1)
    shares = np.log(cpu.div(cpu[reference], axis=0))
    return (table.groupby("problem").mean()[rows["tuner"].unique()] for table in (changes, shares))


def summarise(changes, shares):
    """Return a row for each tuner. Standard errors are over problems, and the median's is from a bootstrap."""
    draws = np.random.default_rng(0).integers(len(changes), size=(2000, len(changes)))
    return pd.DataFrame(
        {
            "median %": changes.median(),
            "± median": np.median(changes.to_numpy()[draws], axis=1).std(axis=0),
            "mean %": changes.mean(),
            "± mean": changes.sem(),
            "wins": (changes < 0).sum(),
            "losses": (changes > 0).sum(),
            "CPU share": np.exp(shares.mean()),
            "± CPU": np.exp(shares.mean()) * shares.sem(),
        }
    )


def plot(table, path):
    from matplotlib.figure import Figure

    table = table.sort_values("median %", ascending=False)
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    errors, cpu = figure.subplots(1, 2, sharey=True)
    colours = ["tab:blue" if name in OURS else "tab:gray" for name in table.index]
    errors.barh(table.index, table["median %"], xerr=table["± median"], color=colours)
    errors.axvline(0, color="k", linewidth=0.8)
    errors.set_xlabel("Test error against Optuna's (median, %)")
    cpu.barh(table.index, table["CPU share"], xerr=table["± CPU"], color=colours)
    cpu.set_xlabel("Share of Optuna's CPU time")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--problems", choices=SETS, default="main", help='"rare" measures threshold=True')
    parser.add_argument("--seeds", type=int, nargs="+", default=[3, 4, 5])
    parser.add_argument("--tuners", nargs="+", choices=[*OURS, *PEERS], help="the first is the reference")
    parser.add_argument("--cache", type=Path, default=Path("quality.jsonl"), help="delete it to run everything again")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    workloads.DATA = args.data
    usual = ["Tuner", THRESHOLD] if args.problems == "rare" else [name for name in PEERS | OURS if name != THRESHOLD]
    tuners = args.tuners or usual
    rows = pd.DataFrame(collect(SETS[args.problems], args.seeds, tuners, args.cache))
    changes, shares = compare(rows, tuners[0])
    print(changes.round(1).to_string(), end="\n\n")
    if args.problems == "rare":
        print(changes.groupby(lambda name: name.rpartition("-")[2]).agg(["mean", "sem"]).round(1), end="\n\n")
    print(summarise(changes, shares).round(2).to_string())
    if args.plot:
        plot(summarise(changes, shares), args.plot)


if __name__ == "__main__":
    main()
