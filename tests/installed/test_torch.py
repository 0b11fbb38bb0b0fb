"""The same call repeats with PyTorch. These tests run only in CI, as it is a large download."""

import numpy as np
import pytest
import torch
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from skorch import NeuralNetClassifier

from models import TWO_JOBS, run_python
from tuner_core import GridSearchCV, tune

X, Y = make_classification(400, random_state=0)
X = X.astype(np.float32)


class Layers(torch.nn.Sequential):
    def __init__(self, width=8):
        layers = torch.nn.Linear(20, width), torch.nn.Dropout(0.3), torch.nn.Linear(width, 2), torch.nn.Softmax(1)
        super().__init__(*layers)


def network():
    return NeuralNetClassifier(Layers, max_epochs=3, verbose=0, iterator_train__shuffle=True)


def jittered(X):
    return X + torch.randn(X.shape).numpy()


def summary(model, space, **options):
    result = tune(model, space, X, Y, cv=2, scoring="neg_log_loss", **options)
    assert result.fallback_note is None
    return result.to_frame(times=False).to_csv(), result.test_score, result.untuned_score


def test_skorch_repeats_on_every_backend_and_resumes(tmp_path):
    space = {"lr": [0.01, 0.1], "module__width": [4, 8]}
    first = summary(network(), space, backend="serial", store=tmp_path / "run.db")
    assert summary(network(), space, backend="serial") == summary(network(), space, backend=TWO_JOBS) == first
    assert summary(network(), space, backend="serial", random_state=1) != first
    assert tune(network(), space, X, Y, cv=2, scoring="neg_log_loss", store=tmp_path / "run.db").n_fits == 0


def test_a_shared_step_that_draws_from_torch_changes_no_score():
    model = make_pipeline(FunctionTransformer(jittered), network())
    space = {"neuralnetclassifier__lr": [0.01, 0.1]}
    assert summary(model, space, backend="serial") == summary(model, space, backend="serial", share=False)


@pytest.mark.parametrize("backend", ["serial", TWO_JOBS], ids=["serial", "workers"])
def test_your_generator_and_threads_are_left_as_they_were(backend):
    torch.set_num_threads(2)
    state = torch.get_rng_state()
    result = tune(network(), {}, X, Y, cv=2, scoring=lambda *_: torch.get_num_threads(), backend=backend)
    assert result.cv_score == 1
    assert torch.get_rng_state().equal(state)
    assert torch.get_num_threads() == 2


def test_an_unseeded_drop_in_stays_unseeded_and_keeps_its_workers():
    first, second = (GridSearchCV(network(), {}, scoring="neg_log_loss", n_jobs=2).fit(X, Y) for _ in range(2))
    assert first.best_score_ != second.best_score_
    assert second.result_.fallback_note is None


LATE = """
import sys
from models import *
from tuner_core import tune

class Late(Toy):
    def fit(self, X, y):
        import torch
        self.b = torch.rand(1).item() + torch.get_num_threads()
        return super().fit(X, y)

tune(Toy(), {"a": [1, 2]}, X, Y, store="run.db")
assert "torch" not in sys.modules
scores = [tune(Late(), {}, X, Y, refit=False, backend=one).cv_score for one in ("serial", "serial", "joblib")]
print(len(set(scores)))
"""


def test_torch_is_not_imported_unasked_and_is_seeded_if_only_a_fit_imports_it(tmp_path):
    assert run_python(LATE, tmp_path) == "1\n"
