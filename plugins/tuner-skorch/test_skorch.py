import numpy as np
import pytest
import torch
from skorch import NeuralNetRegressor
from skorch.callbacks import EarlyStopping

from tuner_core import tune
from tuner_core.testing import check_adapter
from tuner_skorch import Skorch

rng = np.random.default_rng(0)
GROUPS = np.repeat(np.arange(40), 5)
X = rng.normal(size=(40, 8))[GROUPS].astype(np.float32)
Y = (X[:, :1] + rng.normal(0, 2, (40, 1))[GROUPS]).astype(np.float32)


def network(**params):
    layers = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
    return NeuralNetRegressor(layers, max_epochs=40, lr=0.05, verbose=0, **params)


@pytest.mark.parametrize("callbacks", [None, [EarlyStopping(patience=2)], [("stop", EarlyStopping(load_best=True))]])
def test_it_passes_the_check(callbacks):
    check_adapter(Skorch(), network(callbacks=callbacks), X, Y)


def test_a_network_stops_by_other_groups_and_is_refitted_on_all_rows():
    model = network(callbacks=[("stop", EarlyStopping(load_best=True))])
    result = tune(model, {"callbacks__stop__patience": [2, 3]}, X, Y, groups=GROUPS, cv=2, backend="serial")
    history = result.best_estimator.history
    assert len(history) == round(result.trials[result.best_index].mean("n_rounds")) < 30
    assert sum(history[-1, "batches", :, "train_batch_size"]) == len(X) - len(result.test_index)
    assert len(model.callbacks) == 1


def test_the_metric_follows_the_criterion():
    model = network(criterion=torch.nn.L1Loss).set_params(max_epochs=1)
    assert tune(model, {}, X, Y, cv=2, backend="serial").metric == "neg_mean_absolute_error"
