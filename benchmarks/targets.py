"""Print the figures for large tables and raced grids, each with its standard error over the tables or searches.

python benchmarks/targets.py [DATA]

With DATA, Tuner is measured afresh, which takes about an hour. The peers' runs are always read from runs.csv.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import runs
import workloads
from large_problems import PEER_BUDGET

PEERS = "optuna", "flaml", "autogluon"
N_DRAWS = 2000


def read_record():
    """Return the latest error and cost of each run, by table and seed."""
    keys = ["run", "table", "seed"]
    rows = pd.read_csv(runs.RECORD, names=[*keys, "error", "cost"])
    return rows.drop_duplicates(keys, keep="last").set_index(keys).sort_index()


def geometric_mean(values, axis=None):
    return np.exp(np.log(values).mean(axis=axis))


def show(label, values, average, style):
    """Print an average over the tables, with its standard error from a bootstrap."""
    of_tables = average if average is geometric_mean else np.mean
    by_table = values.dropna().groupby("table").agg(of_tables).to_numpy()
    draws = np.random.default_rng(0).choice(by_table, (N_DRAWS, len(by_table)))
    error = average(draws, axis=1).std()
    figure = format(average(by_table), style)
    print(f"{label:<66}{figure:>7} ± {error:<6{style.lstrip('+')}} over {len(by_table)}")


def show_cost(label, record, run):
    show(f"{label}: untuned fits", record.loc[run, "cost"], geometric_mean, ".1f")


def show_share(label, record, run, other):
    shares = record.loc[run, "cost"] / record.loc[other, "cost"]
    show(f"{label}: share of the CPU of {other}", shares, geometric_mean, ".2f")


def show_change(label, record, run, other):
    changes = 100 * (record.loc[run, "error"] / record.loc[other, "error"] - 1)
    show(f"{label}: median % change in error from {other}", changes, np.median, "+.2f")


def show_table(record):
    for run in "defaults", "ensemble":
        show_cost(run, record, run)
        for other in "0.2/defaults", "optuna", "flaml":
            show_change(run, record, run, other)
    show_cost("0.2/defaults", record, "0.2/defaults")
    show_change("three boosters", record, "three_boosters", "autogluon")
    show_share("three boosters", record, "three_boosters", "autogluon")
    show("all cores: share of the peers' wall time", record.loc["wall", "cost"] / PEER_BUDGET, geometric_mean, ".2f")

    for run in *runs.OTHER_RUNS, "small":
        show_change(run, record, run, f"0.2/{run}")
        show_share(run, record, run, f"0.2/{run}")

    raced = record.loc["raced"]
    show("raced grids: times scikit-learn's speed", 1 / raced["cost"], geometric_mean, ".2f")
    show("raced grids: % with the same winner", 100.0 * (raced["error"] == 0), np.mean, ".0f")
    show("raced grids: mean regret", raced["error"], np.mean, ".3f")
    show("whole grids: times scikit-learn's speed", 1 / record.loc["whole", "cost"], geometric_mean, ".2f")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    if data := parser.parse_args().data:
        workloads.DATA = data
        for run in runs.MEASURES:
            if run not in PEERS:
                runs.record(run)
    show_table(read_record())


if __name__ == "__main__":
    main()
