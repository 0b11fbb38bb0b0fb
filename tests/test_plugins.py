import sys
from contextlib import contextmanager
from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.model_selection import KFold

import tuner_plugins
from models import Toy, X, Y, run_python
from tuner_core import Real, hookimpl, tune
from tuner_core.cli import main
from tuner_core.testing import check_backend, check_sampler, check_shortcut
from tuner_plugins.backends.dask import Dask
from tuner_plugins.backends.serial import Serial
from tuner_plugins.shortcuts.forests import Forest

SPACE = {"b": Real(0, 1)}
CORNERS = """
from tuner_core import hookimpl

class Corners:
    def propose(self, space, n, history, rng):
        return [space.decode(u) for u in rng.beta(0.5, 0.5, (n, space.n_dims))]

@hookimpl
def tuner_samplers():
    return {"corners": Corners}
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lay a distribution out on the path, as pip would."""
    names = []

    def install(name, source):
        names.append(name)
        info = tmp_path / name / f"{name}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[tuner_core]\nmine = {name}\n")
        (tmp_path / name / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path / name)

    yield install
    for name in names:
        sys.modules.pop(name, None)


def test_a_sampler_package_works_on_a_cluster_that_lacks_it(install, cluster):
    install("corners", CORNERS)
    assert len(tune(Toy(), SPACE, X, Y, sampler="corners", n_trials=7, backend=cluster.backend).trials) == 7
    assert len(tune(Toy(), {"a": range(9)}, X, Y, sampler="corners").trials) == 9


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import missing_thing", "missing_thing"),
        (CORNERS.replace("tuner_samplers", "tuner_sampler"), "unknown hook 'tuner_sampler'"),
        (CORNERS.replace('{"corners": Corners}', "1 / 0"), "ZeroDivisionError"),
        (CORNERS.replace("@hookimpl", ""), "@hookimpl"),
    ],
)
def test_a_broken_plugin_spares_the_others_and_is_named(install, capsys, source, cause):
    install("shaky", source)
    assert tune(Toy(), {"a": [1]}, X, Y).best_params == {"a": 1}
    with pytest.raises(ValueError, match=f"Unknown sampler 'corners'.*lhs.*shaky.*{cause}"):
        tune(Toy(), SPACE, X, Y, sampler="corners")
    assert main(["plugins"]) == 0
    assert cause in capsys.readouterr().out


def test_a_clash_names_both_owners(install):
    install("first", CORNERS)
    install("second", CORNERS)
    with pytest.raises(ValueError, match="both first and second"):
        tune(Toy(), SPACE, X, Y, sampler="corners")


def test_every_hook_takes_a_plugin():
    events, serial = [], Serial()

    class FirstOnly:
        def screen(self, batch, evaluate, history, shape):
            evaluate(batch, [0])

        def finish(self, candidates, evaluate, history, shape):
            evaluate(candidates[:1], range(shape.n_splits))

    class Plugin:
        @hookimpl
        def tuner_spaces(self):
            return {"Toy": lambda model, n_rows, n_features: {"a": [n_features, n_rows]}}

        @hookimpl
        def tuner_schedulers(self):
            return {"first": FirstOnly}

        @hookimpl
        def tuner_splitters(self):
            return {"few": lambda count: KFold(count)}

        @hookimpl
        def tuner_scorers(self):
            return {"size": lambda: lambda model, X, y: model.a}

        @hookimpl
        def tuner_backends(self):
            return {"mine": lambda: serial}

        @hookimpl
        def tuner_event(self, event):
            events.append(event)

    options = {"scheduler": "first", "cv": {"name": "few", "count": 2}, "scoring": "size", "backend": "mine"}
    result = tune(Toy(), "auto", X, Y, plugins=[Plugin()], **options)
    assert [trial.status for trial in result.trials] == ["complete", "dropped"]
    assert (result.metric, result.cv_score) == ("size", 3)
    assert [event.kind for event in events if event.kind != "progress"] == ["start", "trial", "end"]
    assert (events[-1].done, events[-1].best) == (3, 3)


def sampler(propose):
    return type("Odd", (), {"propose": staticmethod(propose)})()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": sampler(lambda *_: 1 / 0)}, "sampler Odd failed with ZeroDivisionError"),
        ({"sampler": sampler(lambda *_: [{"b": 7}])}, "sampler Odd proposed {'b': 7}"),
        ({"sampler": sampler(lambda *_: None)}, "sampler Odd failed"),
        ({"sampler": object()}, "has no propose method"),
        (
            {"scheduler": SimpleNamespace(screen=lambda batch, run, *_: run(batch, [9]), finish=None)},
            "scheduler Simple",
        ),
    ],
)
def test_a_plugin_that_misbehaves_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        tune(Toy(), SPACE, X, Y, **options)


def test_a_sampler_that_repeats_itself_for_ever_ends_the_search():
    stuck = sampler(lambda *_: iter(lambda: {"b": 0.5}, None))
    assert len(tune(Toy(), SPACE, X, Y, sampler=stuck).trials) == 1


@pytest.mark.parametrize("factory", tuner_plugins.tuner_samplers().values())
def test_built_in_samplers_pass(factory):
    check_sampler(factory())


@pytest.mark.parametrize("factory", tuner_plugins.tuner_shortcuts().values())
def test_built_in_shortcuts_pass(factory):
    check_shortcut(factory())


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
        (lambda report: [report] * (report.task != 2), "loses a task"),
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


def in_place(self, fitted, value):
    fitted.estimators_ = fitted.estimators_[:value]
    return fitted


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ({"shrink": lambda self, fitted, value: fitted}, "changes a score: by shrink"),
        ({"stages": lambda self, fitted, X, *_: lambda value: fitted.predict(X)}, "changes a score: by stages"),
        ({"shrink": in_place}, "changes the fitted model"),
        ({"parameter": lambda self, estimator: None}, "applies to no known model"),
    ],
)
def test_faulty_shortcuts_are_caught(fault, rule):
    with pytest.raises(AssertionError, match=rule):
        check_shortcut(type("Faulty", (Forest,), fault)())


def test_a_search_imports_nothing_heavy(tmp_path):
    code = """
import sys
from sklearn.dummy import DummyClassifier
from tuner_core import tune
tune(DummyClassifier(), {}, [[0]] * 20, [0, 1] * 10)
print(sorted({"dask", "distributed", "matplotlib", "optuna", "jinja2", "lightgbm", "xgboost"} & sys.modules.keys()))
"""
    assert run_python(code, tmp_path) == "[]\n"
