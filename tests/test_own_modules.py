"""Workers see the values that the driver's modules hold."""

import importlib
import sys

import numpy as np
from sklearn.dummy import DummyRegressor

from tuner_core import tune

SOURCE = """
DEFAULTS = {"k": 1}
CONFIG = DEFAULTS
REBOUND, CHANGED = [1], [1]

def score(model, X, y, rebound=REBOUND, changed=CHANGED):
    return int(f"{DEFAULTS['k']}{CONFIG['k']}{rebound[0]}{REBOUND[0]}{changed[0]}")
"""


def test_a_rebound_name_leaves_its_old_value_alone_and_a_changed_default_arrives(tmp_path, monkeypatch):
    (tmp_path / "rebinding.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("rebinding")
    try:
        module.CONFIG, module.REBOUND, module.CHANGED[0] = {"k": 2}, [3], 4
        X, backend = np.zeros((20, 1)), {"name": "joblib", "n_jobs": 2}
        result = tune(DummyRegressor(), {}, X, X[:, 0], scoring=module.score, backend=backend, test_size=None)
    finally:
        del sys.modules["rebinding"]
    assert result.cv_score == 12134
