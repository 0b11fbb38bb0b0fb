"""The epochs that halving trains a skorch network for, beside Optuna with a pruner. Both counts include the refit.

python benchmarks/epochs.py DATA
"""

import argparse
import warnings
from pathlib import Path

import large_problems
import numpy as np
import optuna
import torch
import workloads
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from skorch import NeuralNetClassifier
from skorch.callbacks import Callback

from tuner_core import Int, Real, tune

TRIALS, EPOCHS, ROWS = 40, 27, 3000
SPACE = {
    "lr": Real(1e-4, 0.1, log=True),
    "module__width": Int(8, 128, log=True),
    "optimizer__weight_decay": Real(1e-6, 0.1, log=True),
}


class Counter(Callback):
    epochs = 0

    def on_epoch_end(self, net, **arguments):
        Counter.epochs += 1


class Network(torch.nn.Sequential):
    def __init__(self, n_inputs, width=32):
        super().__init__(torch.nn.Linear(n_inputs, width), torch.nn.ReLU(), torch.nn.Linear(width, 2))


def network(problem, **params):
    options = {"criterion": torch.nn.CrossEntropyLoss, "optimizer": torch.optim.Adam, "batch_size": 256}
    options |= {"max_epochs": EPOCHS, "train_split": None, "verbose": 0, "callbacks": [Counter()]}
    return NeuralNetClassifier(Network, module__n_inputs=problem.X.shape[1], **options, **params)


def by_halving(problem):
    options = {"scheduler": {"name": "halving", "resource": "max_epochs"}, "n_trials": TRIALS, "backend": "serial"}
    options |= {"scoring": problem.scoring, "test_size": None, "random_state": problem.seed}
    return tune(network(problem), SPACE, problem.X, problem.y, **options).best_estimator


def by_optuna(problem):
    X, X_val, y, y_val = train_test_split(problem.X, problem.y, test_size=0.2, random_state=problem.seed)
    validation = problem._replace(X_test=X_val, y_test=y_val)

    def objective(trial):
        params = {
            name: (trial.suggest_int if isinstance(one, Int) else trial.suggest_float)(
                name, one.low, one.high, log=True
            )
            for name, one in SPACE.items()
        }
        model = network(problem, **params)
        for epoch in range(EPOCHS):
            error = validation.error(model.partial_fit(X, y, epochs=1))
            trial.report(error, epoch)
            if trial.should_prune():
                raise optuna.TrialPruned
        return error

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=problem.seed))
    study.optimize(objective, n_trials=TRIALS)
    return network(problem, **study.best_params).fit(problem.X, problem.y)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    workloads.DATA = parser.parse_args().data
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    torch.set_num_threads(1)
    for table in "letter", "adult", "bank":
        problem = large_problems.LARGE[table](11)
        scale = StandardScaler().fit(problem.X[:ROWS]).transform
        X, X_test = (np.nan_to_num(scale(one)) for one in (problem.X[:ROWS], problem.X_test))
        problem = problem._replace(X=X, y=problem.y[:ROWS], X_test=X_test)
        for search in by_halving, by_optuna:
            Counter.epochs = 0
            torch.manual_seed(0)
            error = problem.error(search(problem))
            print(f"{table:8}{search.__name__:12}{Counter.epochs:5} epochs, log loss {error:.4f}", flush=True)


if __name__ == "__main__":
    main()
