import sys
from types import SimpleNamespace

import pytest
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline

from models import Shift, Toy, X, Y, notes, run_python, sampler
from tuner_core import Real, Stage, hookimpl, tune
from tuner_core.cli import main
from tuner_plugins.backends.serial import Serial
from tuner_plugins.sharing import pipelines as sharing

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
    assert [event.kind for event in events if event.kind != "progress"] == ["start", "trial", "trial", "end"]
    assert (events[-1].done, events[-1].best) == (3, 3)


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


def test_a_plan_by_name():
    class BroadThenFine:
        def __init__(self, fine=3):
            self.fine = fine

        def stages(self, space, n_trials):
            return [Stage("lhs", n_trials, scheduler="race"), Stage("random", self.fine, narrow=True)]

    class Plugin:
        @hookimpl
        def tuner_plans(self):
            return {"two": BroadThenFine}

    planned = tune(Toy(), SPACE, X, Y, plan={"name": "two", "fine": 2}, n_trials=9, plugins=[Plugin()])
    by_hand = tune(Toy(), SPACE, X, Y, stages=BroadThenFine(2).stages(None, 9))
    assert len(planned.trials) == 11
    assert planned.to_frame(times=False).equals(by_hand.to_frame(times=False))
    with pytest.raises(ValueError, match="but not both"):
        tune(Toy(), SPACE, X, Y, plan=BroadThenFine(), sampler="lhs")
    with pytest.raises(ValueError, match=r"plan SimpleNamespace failed.*Stage objects"):
        tune(Toy(), SPACE, X, Y, plan=SimpleNamespace(stages=lambda space, n_trials: ["lhs"]))


def test_a_decomposer_by_name_which_is_skipped_if_it_fails(log, caplog):
    class Chain(Pipeline):
        pass

    class Links(sharing.Pipeline):
        def parts(self, estimator, fit_params):
            return super().parts(Pipeline(estimator.steps), fit_params) if isinstance(estimator, Chain) else None

    class Plugin:
        @hookimpl
        def tuner_decomposers(self):
            return {"chain": Links}

    chain = Chain([("shift", Shift(log=log)), ("model", Toy())])
    tune(chain, {"model__a": [1, 2]}, X, Y, cv=2, refit=False, plugins=[Plugin()])
    assert notes(log).count("fit") == 2

    Links.assemble = lambda *_: 1 / 0
    result = tune(chain, {"model__a": [1, 2]}, X, Y, scoring=lambda model, X, y: model[-1].a, plugins=[Plugin()])
    assert result.cv_score == 2
    assert caplog.messages == ["The decomposer Links is skipped, as it failed with ZeroDivisionError: division by zero"]


def test_plugins_cant_change_the_history():
    def meddle(space, n, history, rng):
        for trial in history:
            trial.params["b"] = 9
            trial.rounds.clear()
            trial.failures()[0] = "made up"
            for name in ("number", "params", "key", "family", "scores", "status", "metric", "anything"):
                with pytest.raises(AttributeError):
                    setattr(trial, name, 0)
        return [space.decode(rng.random(1))]

    meddled, plain = (
        tune(Toy(), SPACE, X, Y, sampler=sampler(propose), n_trials=3)
        for propose in (meddle, lambda space, n, history, rng: [space.decode(rng.random(1))])
    )
    assert meddled.to_frame(times=False).equals(plain.to_frame(times=False))
    assert [trial.rounds for trial in meddled.trials] == [trial.rounds for trial in plain.trials]


def test_a_search_imports_nothing_heavy(tmp_path):
    code = """
import sys
from sklearn.dummy import DummyClassifier
from tuner_core import tune
tune(DummyClassifier(), {}, [[0]] * 20, [0, 1] * 10)
print(sorted({"dask", "distributed", "matplotlib", "optuna", "jinja2", "lightgbm", "xgboost"} & sys.modules.keys()))
"""
    assert run_python(code, tmp_path) == "[]\n"
