"""The checks for plugin authors pass the built-ins, and catch plugins that break a rule."""

from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union

import tuner_plugins
from models import sampler
from optional import SMOTE, with_resampling
from tuner_core import Stage
from tuner_core.testing import (
    check_backend,
    check_decomposer,
    check_plan,
    check_sampler,
    check_scheduler,
    check_shortcut,
)
from tuner_plugins.backends.dask import Dask
from tuner_plugins.backends.serial import Serial
from tuner_plugins.sharing.pipelines import Pipeline
from tuner_plugins.sharing.trees import Forest


@pytest.mark.parametrize("factory", tuner_plugins.tuner_samplers().values())
def test_built_in_samplers_pass(factory):
    check_sampler(factory())


@pytest.mark.parametrize(("name", "factory"), tuner_plugins.tuner_shortcuts().items())
def test_built_in_shortcuts_pass(name, factory):
    if name.startswith("catboost"):
        pytest.importorskip("catboost")
    check_shortcut(factory())


@pytest.mark.slow
@pytest.mark.parametrize("factory", tuner_plugins.tuner_backends().values())
def test_built_in_backends_pass(factory):
    check_backend(Dask(n_workers=1) if factory is Dask else factory())


@pytest.mark.parametrize(
    ("points", "rule"),
    [
        (lambda n, d, rng: np.random.default_rng().random((n, d)), "ignores rng"),
        (lambda n, d, rng: np.random.default_rng(0).random((n, d)), "ignores rng"),
        (lambda n, d, rng: rng.random((n + 1, d)), "proposes too many"),
        (lambda n, d, rng: [], "proposes nothing"),
        (lambda n, d, rng: rng.random((n, 2)), "raises ValueError"),
    ],
)
def test_faulty_samplers_are_caught(points, rule):
    with pytest.raises(AssertionError, match=rule):
        check_sampler(sampler(lambda space, n, history, rng: map(space.decode, points(n, space.n_dims, rng))))


def test_a_sampler_that_leaves_the_space_is_caught():
    with pytest.raises(AssertionError, match="leaves the space"):
        check_sampler(sampler(lambda space, n, history, rng: [dict.fromkeys(space.dimensions, 99)]))


def rescored(report):
    for outcome in report.outcomes:
        outcome.values["test_accuracy"] = 1.0
    return [report]


@pytest.mark.parametrize(
    ("tamper", "rule"),
    [
        (lambda report: [] if report.task == 2 else [report], "loses a task"),
        (lambda report: [report._replace(outcomes=[])], "loses a task"),
        (lambda report: [report, report], "repeats a task"),
        (rescored, "changes a score"),
    ],
)
def test_faulty_backends_are_caught(tamper, rule):
    class Faulty:
        @contextmanager
        def open(self, job):
            with Serial().open(job) as pool:
                yield SimpleNamespace(size=1, submit=pool.submit, collect=lambda: chain(*map(tamper, pool.collect())))

    with pytest.raises(AssertionError, match=rule):
        check_backend(Faulty(), timeout=1)


@pytest.mark.slow
def test_a_backend_is_held_to_what_it_claims():
    class Boasting(Serial):
        survives_crashes = True

    class Deaf:
        def open(self, job):
            return Serial().open(replace(job, fit_timeout=None))

    with pytest.raises(AssertionError, match="mishandles a crash"):
        check_backend(Boasting())
    with pytest.raises(AssertionError, match="mishandles a timeout"):
        check_backend(Deaf())


def in_place(self, fitted, size):
    del fitted.estimators_[size:]
    return fitted


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ({"shrink": lambda self, fitted, size: fitted}, "changes a score of .*: by its model"),
        (
            {"predictions": lambda self, fitted, rows, *_: lambda size: fitted.predict(rows.X)},
            "changes a score of .*: by its predict",
        ),
        ({"shrink": in_place, "predictions_by_size": lambda *_: None}, "changes a score"),
        ({"fit": lambda self, *data: islice(Forest().fit(*data), 2)}, "yields too few"),
        ({"fit": lambda self, estimators, X, y, **params: [None for _ in estimators]}, "nothing but None"),
        ({"fit": lambda self, estimators, X, y, **ignored: Forest().fit(estimators, X, y)}, "changes a score"),
        ({"applies": lambda self, estimator: False}, "applies to no known model"),
    ],
)
def test_faulty_shortcuts_are_caught(fault, rule):
    with pytest.raises(AssertionError, match=rule):
        check_shortcut(type("Faulty", (Forest,), fault)())


@pytest.mark.parametrize("factory", tuner_plugins.tuner_schedulers().values())
def test_built_in_schedulers_pass(factory):
    check_scheduler(factory())


def test_a_scheduler_with_a_resource_is_told_how_many_units_there_are():
    check_scheduler(
        SimpleNamespace(
            resource="n_estimators",
            screen=lambda batch, evaluate, history, shape: evaluate(batch, [0], 1 / shape.n_units),
            finish=lambda candidates, evaluate, history, shape: evaluate(candidates, range(shape.n_splits)),
        )
    )


def finish_in_turn(candidates, evaluate, history, shape, turns=iter(range(99))):  # noqa: B008
    evaluate(candidates[:: (-1) ** next(turns)], range(shape.n_splits))


@pytest.mark.parametrize(
    ("finish", "rule"),
    [
        (lambda candidates, evaluate, history, shape: None, "finishes no candidate"),
        (lambda candidates, evaluate, history, shape: evaluate(candidates[:1], range(shape.n_splits)), "drops a"),
        (lambda candidates, evaluate, history, shape: evaluate(candidates, range(5)), "asks for the splits"),
        (lambda candidates, evaluate, history, shape: evaluate(candidates, [0], 2), "asks for the fraction"),
        (lambda candidates, evaluate, history, shape: history[99], "raises IndexError"),
        (
            lambda candidates, evaluate, history, shape: evaluate(history[: shape.n_trials], range(shape.n_splits)),
            "no cand",
        ),
        (finish_in_turn, "keeps state"),
    ],
)
def test_faulty_schedulers_are_caught(finish, rule):
    with pytest.raises(AssertionError, match=rule):
        check_scheduler(SimpleNamespace(screen=lambda batch, evaluate, *_: evaluate(batch, [0]), finish=finish))


def test_plans():
    def plan(*stages):
        return SimpleNamespace(stages=lambda space, n_trials: stages)

    check_plan(tuner_plugins.tuner_plans()["auto"]())
    with pytest.raises(AssertionError, match="spends too much: 9 for n_trials=1"):
        check_plan(plan(Stage("lhs", 9)))
    with pytest.raises(AssertionError, match="Unknown sampler 'lsh'"):
        check_plan(plan(Stage("lsh", 1)))
    with pytest.raises(AssertionError, match="not a class"):
        check_plan(SimpleNamespace)


COMPOSITES = {
    "pipeline": (make_pipeline(PCA(), LogisticRegression()), "pca__n_components"),
    "resampling_pipeline": (with_resampling(SMOTE(), LogisticRegression()), "smote__k_neighbors"),
    "feature_union": (make_pipeline(make_union(PCA()), LogisticRegression()), "featureunion__pca__n_components"),
    "column_transformer": (
        make_pipeline(make_column_transformer((PCA(), [0, 1, 2])), LogisticRegression()),
        "columntransformer__pca__n_components",
    ),
}


@pytest.mark.parametrize(("name", "factory"), tuner_plugins.tuner_decomposers().items())
def test_built_in_decomposers_pass(name, factory):
    model, parameter = COMPOSITES[name]
    check_decomposer(factory(), model, {parameter: [1, 2]})


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ({"parts": lambda self, *_: None}, "takes nothing apart"),
        (
            {"parts": lambda self, *given: [one._replace(inputs=("",)) for one in Pipeline().parts(*given)]},
            "parts diff",
        ),
        ({"assemble": lambda self, estimator, fitted: estimator}, "raises NotFittedError"),
    ],
)
def test_faulty_decomposers_are_caught(fault, rule):
    model, parameter = COMPOSITES["pipeline"]
    with pytest.raises(AssertionError, match=rule):
        check_decomposer(type("Faulty", (Pipeline,), fault)(), model, {parameter: [1, 2]})
