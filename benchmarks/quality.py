"""How good a winner each tuner finds, for how much CPU time.

python benchmarks/quality.py DATA [--unseen] [--plot docs/images/quality.png]
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import workloads
from sklearn.base import clone, is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from threadpoolctl import threadpool_limits
from tuners import OURS, PEERS, cv_score


def measure(tuner, work, seed):
    """Run one search on 80% of the rows, then score its winner afresh."""
    classes = is_classifier(work.estimator)
    X, X_test, y, y_test = train_test_split(
        work.X, work.y, test_size=0.2, random_state=seed, stratify=work.y if classes else None
    )
    work = work._replace(X=X, y=y)
    folds = (StratifiedKFold if classes else KFold)(5, shuffle=True, random_state=seed)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        start = time.process_time()
        params = tuner(work, folds, seed)
        cpu = time.process_time() - start
        model = clone(work.estimator).set_params(**params).fit(X, y)
        test = get_scorer(work.scoring)(model, X_test, y_test)
        return {"cpu": cpu, "cv": cv_score(work, folds, params), "test": test}


def collect(tasks, seeds, tuners, cache, reuse_ours):
    """Yield a row for each search, taking the peers' from the cache where it has them."""
    cache.touch()
    kept = {(row["task"], row["seed"], row["tuner"]): row for row in map(json.loads, cache.read_text().splitlines())}
    for seed in seeds:
        for task, build in tasks.items():
            work = build()
            for name in tuners:
                row = kept.get((task, seed, name))
                if row is None or (name in OURS and not reuse_ours):
                    row = {"task": task, "seed": seed, "tuner": name, **measure((PEERS | OURS)[name], work, seed)}
                    with cache.open("a") as file:
                        print(json.dumps(row), file=file)
                yield row


def summarise(rows):
    table = rows.groupby("tuner", sort=False).agg(
        cpu=("cpu", lambda cpu: np.exp(np.log(cpu).mean())), cv=("cv", "mean"), test=("test", "mean")
    )
    if "Tuner" in table.index:
        table["cpu / Tuner's"] = table["cpu"] / table.loc["Tuner", "cpu"]
        scores = rows.pivot(index=["task", "seed"], columns="tuner", values="cv")
        gaps = scores.sub(scores["Tuner"], axis=0)
        table["cv - Tuner's"], table["standard error"] = gaps.mean(), gaps.sem()
    return table


def plot(table, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    ax = figure.subplots()
    for name, row in table.iterrows():
        ax.scatter(row["cpu"], row["cv"], s=60, color="tab:blue" if name in OURS else "tab:gray")
        ax.annotate(name, (row["cpu"], row["cv"]), xytext=(7, -3), textcoords="offset points")
    ax.set(xlabel="CPU seconds per search (geometric mean)", ylabel="Mean CV score of the winner")
    ax.margins(0.25, 0.1)
    ax.set_xlim(left=0)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--unseen", action="store_true", help="use the tasks that the plan was not designed on")
    parser.add_argument("--seeds", type=int, nargs="+", default=[5, 6, 7, 8, 9])
    parser.add_argument("--tuners", nargs="+", default=[*OURS, *PEERS], choices=[*OURS, *PEERS])
    parser.add_argument("--cache", type=Path, default=Path("quality.jsonl"), help="results kept between runs")
    parser.add_argument("--reuse-ours", action="store_true", help="take Tuner's results from the cache too")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    workloads.DATA = args.data
    tasks = workloads.UNSEEN if args.unseen else workloads.TASKS
    rows = pd.DataFrame(collect(tasks, args.seeds, args.tuners, args.cache, args.reuse_ours))
    print(rows.pivot_table(index="task", columns="tuner", values="cv", sort=False).round(4).to_string(), end="\n\n")
    print(summarise(rows).round(4).to_string())
    if args.plot:
        plot(summarise(rows), args.plot)


if __name__ == "__main__":
    main()
