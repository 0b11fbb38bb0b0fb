"""Workers see the values that the driver's modules hold."""

import importlib
import sys

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor

from models import run_python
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


OPENING = """
import threading
WEIGHT, CONNECTION, SHARED = 1, None, {"lock": threading.Lock(), "shift": 0}
PENALTY, STRICT = None, False

def set_up(strict):
    global CONNECTION, STRICT
    CONNECTION, STRICT = threading.Lock(), strict

def score(model, X, y):
    return WEIGHT + SHARED["shift"] + 4 * STRICT + 4 * (PENALTY is not None)
"""


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ("WEIGHT, m.CONNECTION = 5, sqlite3.connect(':memory:')", "CONNECTION"),
        ("SHARED['shift'] = 4", "SHARED"),
        ("PENALTY = numpy.zeros(2**22)", "PENALTY"),
        ("PENALTY = m.SHARED['lock']", "PENALTY"),
        ("set_up(True)", "CONNECTION"),
    ],
)
def test_a_setting_that_cannot_arrive_is_never_dropped(tmp_path, change, name):
    (tmp_path / "opening.py").write_text(OPENING)
    code = f"""
import numpy, sqlite3, opening as m
from models import Toy, X, Y
from tuner_core import SearchError, tune
m.{change}
print(tune(Toy(), {{}}, X, Y, scoring=m.score).cv_score)
try:
    tune(Toy(), {{}}, X, Y, scoring=m.score, backend="joblib")
except SearchError as error:
    print(error)
"""
    score, refusal = run_python(code, tmp_path).splitlines()
    assert score == "5.0"
    assert f"opening.{name} has changed since import" in refusal
