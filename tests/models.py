"""Estimators and helpers for the tests. Worker processes import this module too."""

import ctypes
import os
import random
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import psutil
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin

from tuner_core import hookimpl

HERE = Path(__file__).parent
TWO_JOBS = {"name": "joblib", "n_jobs": 2}
X = np.random.default_rng(0).random((60, 3))
Y = np.arange(60) % 2


def note(path, text):
    if path:
        with open(path, "a") as file:
            print(text, file=file)


def notes(path):
    return Path(path).read_text().splitlines() if Path(path).exists() else []


class Awkward(Exception):
    """Can't be unpickled in the usual way."""

    def __init__(self, code, reason):
        super().__init__(f"{code}: {reason}")


class Toy(ClassifierMixin, BaseEstimator):
    """Scores best at a=3 and b=0.5, logs each fit, and misbehaves as `fault` says."""

    def __init__(self, a=0, b=0.5, fault=None, pause=0.0, log=None):
        self.a = a
        self.b = b
        self.fault = fault
        self.pause = pause
        self.log = log

    def fit(self, X, y=None):
        note(self.log, f"{os.getpid()} {self.a} {self.b} {self.fault} {len(X)}")
        time.sleep(600 if self.fault == "hang" else self.pause)
        if self.fault == "hold the GIL":
            ctypes.PyDLL(None).sleep(600)
        if self.fault == "exit":
            os._exit(7)
        if self.fault == "raise":
            raise ValueError(f"bad luck with {len(X)} rows")
        if self.fault == "awkward":
            raise Awkward(7, "no")
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.classes_[0])

    def score(self, X, y=None):
        return float(np.mean(np.asarray(X)[:, 0])) / 100 - (self.a - 3) ** 2 / 100 - (self.b - 0.5) ** 2


class Shift(TransformerMixin, BaseEstimator):
    """Adds to its input, in place if asked, and logs each call."""

    def __init__(self, by=0.0, copy=True, log=None):
        self.by = by
        self.copy = copy
        self.log = log

    def fit(self, X, y=None):
        note(self.log, "fit")
        self.fitted_ = True
        return self

    def transform(self, X):
        note(self.log, "transform")
        X = X.copy() if self.copy else X
        X += self.by
        return X


class Noisy(TransformerMixin, BaseEstimator):
    """Adds noise, drawn from a generator of its own or a global one, to all rows or only in `fit`."""

    def __init__(self, source="own"):
        self.source = source

    def fit(self, X, y=None):
        self.generator_ = np.random.default_rng(0)
        self.scale_ = np.random.random(np.shape(X)[1]) if self.source == "numpy in fit" else 1.0
        return self

    def transform(self, X):
        draw = {"own": self.generator_.random, "numpy": np.random.random, "python": random.random}.get(self.source)
        return X * self.scale_ * (1 + draw() if draw else 1)


class When:
    """Runs each action once, when that many fits are done."""

    def __init__(self, actions):
        self.actions = actions

    @hookimpl
    def tuner_event(self, event):
        for count in [count for count in self.actions if event.done >= count]:
            self.actions.pop(count)()


def sampler(propose):
    return type("Odd", (), {"propose": staticmethod(propose)})()


class Fickle(Toy):
    """Like `Toy`, but each fold has its own favourites, so that a race can drop the wrong candidate."""

    def score(self, X, y=None):
        fold = zlib.crc32(np.asarray(X).tobytes())
        return super().score(X, y) + 0.03 * np.sin(3 * self.a + fold) + 0.1 * np.sin(fold / 7)


def environment(**extra):
    # The path may say which checkout is being tested, so the processes that a test starts must keep it.
    folders = [str(HERE), os.environ.get("PYTHONPATH")]
    path = os.pathsep.join(filter(None, folders))
    return os.environ | {"PYTHONPATH": path} | {name: str(value) for name, value in extra.items()}


def start_python(code, cwd, **variables):
    """Start a script as a user would, without a `__main__` guard."""
    script = Path(cwd) / "script.py"
    script.write_text(code)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, script], cwd=cwd, env=environment(**variables), **pipes)


def run_python(code, cwd, **variables):
    process = start_python(code, cwd, **variables)
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)


def fitting_pids(log):
    """Return the other processes that have fitted. This one runs probes, whatever the backend."""
    return {int(line.split()[0]) for line in notes(log)} - {os.getpid()}


def only_in_workers(question):
    """Return a scorer that answers in workers. In the driver it fails, so that its probe proves nothing."""
    driver = os.getpid()

    def scorer(*_):
        assert os.getpid() != driver
        return float(question())

    return scorer


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
