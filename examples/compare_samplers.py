"""Grid, random and Latin hypercube search on the same folds and budget, over several seeds.

It uses bundled data, or a CSV file of numbers: python compare_samplers.py FILE TARGET_COLUMN
"""

import sys

import pandas as pd
from matplotlib import pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from tuner_core import Real, tune

if sys.argv[1:]:
    X = pd.read_csv(sys.argv[1])
    y = X.pop(sys.argv[2])
else:
    X, y = load_breast_cancer(return_X_y=True)

model = make_pipeline(StandardScaler(), SVC())
space = {"svc__C": Real(0.01, 1000, log=True), "svc__gamma": Real(1e-5, 1, log=True)}
samplers = {"grid": {"name": "grid", "points": 4}, "random": "random", "lhs": "lhs"}
figure, axes = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
rows = []
for ax, (name, sampler) in zip(axes, samplers.items(), strict=True):
    for seed in range(5):  # the seed fixes the hold-out and the folds, whatever the sampler
        result = tune(model, space, X, y, sampler=sampler, n_trials=16, cv=3, random_state=seed, backend="serial")
        rows.append({"sampler": name, "cv": result.cv_score, "test": result.test_score, "seconds": result.seconds})
    result.plot("coverage", ax=ax)
    ax.set_title(name, loc="left")

print(pd.DataFrame(rows).groupby("sampler", sort=False).agg(["mean", "std"]).round(4))
figure.savefig("coverage.png", dpi=80)
