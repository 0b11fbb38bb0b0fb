"""Checks for plugin authors. Each raises an AssertionError that names the broken rule."""

import importlib.util
import itertools
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn import datasets, ensemble, neighbors
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from tuner_core.config import Options
from tuner_core.model.building import configure
from tuner_core.prepare.problem import prepare
from tuner_core.protocols import Backend, Pool, Sampler, Shortcut
from tuner_core.records import Outcome, Trial
from tuner_core.sharing.plan import Plan, Sharing, Task
from tuner_core.space.dimensions import Int, Real
from tuner_core.space.space import Params, Space

__all__ = ["check_backend", "check_sampler", "check_shortcut"]

_SPACES: list[Any] = [
    {"x": Real(0, 1), "rate": Real(1e-4, 10, log=True)},
    {"depth": Int(1, 30), "kind": ["a", "b", None], "x": Real(-1, 1)},
    [{"model": ["linear"], "C": Real(0.01, 100, log=True)}, {"model": ["tree"], "depth": Int(1, 8)}],
    {"a": [1, 2, 3], "b": [(1, 1), (1, 2)]},
]


def _require(kept: Any, rule: str) -> None:
    if not kept:
        raise AssertionError(rule)


@contextmanager
def _must_not_raise(what: str) -> Iterator[None]:
    try:
        yield
    except AssertionError:
        raise
    except Exception as error:
        raise AssertionError(f"The {what} raises {type(error).__name__}: {error}") from error


def check_sampler(sampler: Sampler) -> None:
    """Run a sampler on several kinds of space, with complete, dropped and failed trials as its history.

    Parameters
    ----------
    sampler : Sampler
        An instance.

    Raises
    ------
    AssertionError
        If it ignores `rng` or keeps state, proposes too many or nothing, leaves the space, or raises.
    """
    for space in map(Space, _SPACES):
        history: list[Trial] = []
        with _must_not_raise("sampler"):
            for turn, n in enumerate((1, 7, 8, 8, 3)):
                batch = _batch(sampler, space, n, history, turn)
                _require(len(batch) <= n, f"The sampler proposes too many: more than n={n}.")
                _require(batch or history, "The sampler proposes nothing, although nothing has been tried.")
                for params in batch:
                    _require(params in space, f"The sampler leaves the space: it proposed {params!r}.")
                _require(
                    batch == _batch(sampler, space, n, history, turn),
                    "The sampler ignores rng or keeps state: the same rng and history gave another batch.",
                )
                new = {space.key(params): params for params in batch}
                for key in sorted(new.keys() - {trial.key for trial in history}):
                    history.append(_made_up_trial(len(history), new[key], space))
            # One that knows its own length, such as a grid, has no need of chance.
            if space.size == math.inf and not hasattr(sampler, "count"):
                batches = [_batch(sampler, space, 8, [], seed) for seed in range(3)]
                _require(batches[1:] != batches[:-1], "The sampler ignores rng: every seed gave the same batch.")


def _batch(sampler: Sampler, space: Space, n: int, history: Sequence[Trial], seed: int) -> list[Params]:
    return list(itertools.islice(sampler.propose(space, n, tuple(history), np.random.default_rng(seed)), n + 1))


def _made_up_trial(number: int, params: Params, space: Space) -> Trial:
    trial = Trial(number, params, space.key(params), number, "score", n_splits=2)
    score = -float(((space.encode(params) - 0.3) ** 2).sum())
    if number % 5 == 4:
        trial.add(Outcome(number, 0, error="ValueError: made up", cause="fit"), 1.0)
    else:
        for split in range(1 if number % 5 == 2 else 2):
            trial.add(Outcome(number, split, {"test_score": score}), 1.0)
    return trial


def check_backend(backend: Backend, timeout: float = 30) -> None:
    """Run the tasks of a small search on a backend, and compare its outcomes with those of this process.

    Parameters
    ----------
    backend : Backend
        An instance.
    timeout : float, default=30
        Seconds without news after which a task counts as lost.

    Raises
    ------
    AssertionError
        If it loses or repeats a task, changes a score, or raises.
    """
    X, y = datasets.load_iris(return_X_y=True)
    options = Options({"decisiontreeclassifier__max_depth": [1, 2, 3, -1]}, cv=3, test_size=None, share=False)
    problem, _ = prepare(make_pipeline(StandardScaler(), DecisionTreeClassifier()), X, y, options)
    sharing, space = Sharing(problem.job, problem.space), problem.space
    trials = [_made_up_trial(number, space.decode([u]), space) for number, u in enumerate((0.1, 0.3, 0.6, 0.9))]
    plan = Plan([sharing.candidate(trial) for trial in trials], range(3), lambda number, split: True)
    tasks = [Task(number, 1.0, plan.take(1, 1)) for number in range(plan.cells_left)]
    with problem.job.worker() as worker:
        expected = [outcome for task in tasks for outcome in worker.run(task)]
    with _must_not_raise("backend"), backend.open(problem.job) as pool:
        outcomes = _drain(pool, tasks, timeout)
    counts = Counter((outcome.trial, outcome.split) for outcome in outcomes)
    got = {(one.trial, one.split): (one.values.get("test_accuracy"), one.cause) for one in outcomes}
    for one in expected:
        cell = one.trial, one.split
        _require(counts[cell], f"The backend loses a task: trial {one.trial} got no outcome on split {one.split}.")
        _require(counts[cell] == 1, f"The backend repeats a task: trial {one.trial} got several on split {one.split}.")
        right = one.values.get("test_accuracy"), one.cause
        _require(got[cell] == right, f"The backend changes a score: (score, error) is {got[cell]}, not {right}.")


def _drain(pool: Pool, tasks: Sequence[Task], timeout: float) -> list[Outcome]:
    waiting, running, outcomes = list(tasks), set[int](), list[Outcome]()
    heard = time.monotonic()
    while waiting or running:
        while waiting and len(running) < pool.size:
            running.add(waiting[0].id)
            pool.submit(waiting.pop(0))
        for report in pool.collect():
            heard = time.monotonic()
            outcomes += report.outcomes
            running -= {report.task} if report.done else set()
        _require(time.monotonic() - heard < timeout, f"The backend loses a task: there was no news for {timeout} s.")
    return outcomes


def check_shortcut(shortcut: Shortcut, estimator: Any = None, X: Any = None, y: Any = None) -> None:
    """Compare what a shortcut derives from one fit with separate fits.

    Parameters
    ----------
    shortcut : Shortcut
        An instance.
    estimator : estimator, optional
        A model that it applies to. By default, all that it applies to among scikit-learn's ensembles and neighbours,
        and LightGBM and XGBoost if they are installed.
    X, y : array-like, optional
        By default, a small generated problem.

    Raises
    ------
    AssertionError
        If it changes a score or the fitted model, applies to nothing, or raises.
    """
    with _must_not_raise("shortcut"):
        models = [model for model in ([estimator] if estimator is not None else _models()) if shortcut.parameter(model)]
        _require(models, "The shortcut applies to no known model: pass an estimator that it applies to.")
        for model in models:
            make = datasets.make_classification if is_classifier(model) else datasets.make_regression
            _compare(shortcut, model, *(make(120, 6, random_state=0) if X is None else (X, y)))


def _compare(shortcut: Shortcut, model: Any, X: Any, y: Any) -> None:
    name, values = str(shortcut.parameter(model)), [12, 5, 2, 1]
    seed = {"random_state": 0} if "random_state" in model.get_params() else {}
    separate = {value: configure(model, {name: value, **seed}, 0).fit(X, y) for value in values}
    fitted = configure(model, {name: values[0], **seed}, 0).fit(X, y)
    for method in ("predict", "predict_proba", "decision_function"):
        if not hasattr(fitted, method):
            continue
        staged = shortcut.stages(fitted, X, method, values) if hasattr(shortcut, "stages") else None
        for value in values:
            right = getattr(separate[value], method)(X)
            shrunk = shortcut.shrink(fitted, value) if value < values[0] else fitted
            answers = {"shrink": None if shrunk is None else getattr(shrunk, method)(X)}
            answers["stages"] = staged(value) if staged else None
            for way, answer in answers.items():
                rule = f"The shortcut changes a score: by {way}, {method} of {model!r} with {name}={value} differs."
                _require(answer is None or _same(answer, right), rule)
        untouched = _same(getattr(fitted, method)(X), getattr(separate[values[0]], method)(X))
        _require(untouched, "The shortcut changes the fitted model, and so changes a score: work on a copy.")


def _same(answer: Any, right: Any) -> bool:
    if np.shape(answer) != np.shape(right):
        return False
    return bool(np.allclose(answer, right, 1e-12, 1e-12) if right.dtype.kind == "f" else np.all(answer == right))


def _models() -> Iterator[Any]:
    families = [(neighbors, "KNeighbors")]
    families += [(ensemble, name) for name in ("RandomForest", "ExtraTrees", "Bagging", "AdaBoost")]
    families += [(ensemble, name) for name in ("GradientBoosting", "HistGradientBoosting")]
    for library, name in (("lightgbm", "LGBM"), ("xgboost", "XGB")):
        if importlib.util.find_spec(library):
            families.append((importlib.import_module(library), name))
    for module, name in families:
        yield from (getattr(module, name + task)() for task in ("Classifier", "Regressor"))
