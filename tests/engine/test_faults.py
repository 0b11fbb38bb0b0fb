"""Interrupts, kills, crashes, hangs and time limits, with real processes."""

import os
import signal
import sys
import time

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from models import TWO_JOBS, Shift, Toy, X, Y, fitting_pids, is_alive, notes, run_python, start_python, wait_for
from tuner_core import GridSearchCV, SearchCV, SearchInterrupted, hookimpl, tune
from tuner_core.api.load import load

pytestmark = pytest.mark.filterwarnings("ignore")


class Interrupting(Toy):
    def fit(self, X, y):
        if len(notes(self.log)) == 15:
            raise KeyboardInterrupt
        return super().fit(X, y)


@pytest.mark.parametrize("search", [SearchCV, GridSearchCV])
def test_an_interrupt_at_fit_16_keeps_every_finished_trial(search, log):
    search = search(Interrupting(log=log), {"a": range(9)})
    with pytest.raises(SearchInterrupted) as caught:
        search.fit(X, Y)
    result = caught.value.result
    assert [trial.status for trial in result.trials] == ["complete"] * 3
    assert (result.stopped, result.best_params) == ("interrupted", {"a": 2})
    assert len(search.cv_results_["mean_test_score"]) == 3


def test_an_interrupt_within_a_worker_ends_the_search(processes):
    class Giving(Toy):
        def fit(self, X, y):
            raise KeyboardInterrupt

    with pytest.raises(SearchInterrupted):
        tune(Giving(), {}, X, Y, cv="holdout", backend=processes)


@pytest.mark.slow
def test_ctrl_c_stops_the_workers(processes, tmp_path, log):
    processes = {**processes, "idle_timeout": 1}
    code = f"""
from models import *
from tuner_core import SearchInterrupted, tune
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
try:
    tune(Toy(log={log!r}), [{{"a": [1, 2]}}, {{"fault": ["hang"]}}], X, Y, cv=2, backend={processes!r})
except SearchInterrupted as stop:
    print(stop.result.best_params)
"""
    driver = start_python(code, tmp_path)
    wait_for(lambda: sum("hang" in line for line in notes(log)) == 2)
    time.sleep(1)  # for the last outcomes to reach the driver
    driver.send_signal(signal.SIGINT)
    assert driver.communicate(timeout=30)[0] == "{'a': 2}\n"
    wait_for(lambda: not any(map(is_alive, fitting_pids(log))), 10)


@pytest.mark.slow
def test_a_crash_and_a_hang_fail_alone_even_within_a_shared_task(processes, tmp_path):
    def search(**options):
        pipeline = make_pipeline(Shift(), Toy())
        space = [{"toy__a": [1]}, {"toy__fault": ["exit", "hang"]}, {"toy__a": [2]}]
        return tune(pipeline, space, X, Y, cv="holdout", backend=processes, store=tmp_path / "run.db", **options)

    result = search(fit_timeout=2)
    first, crashed, hung, last = result.trials
    plain = tune(Toy(), {"a": [1, 2]}, X, Y, cv="holdout")
    assert [first.scores, last.scores] == [trial.scores for trial in plain.trials]
    assert "exit code 7" in crashed.error
    assert "fit_timeout=2" in hung.error
    assert [search(fit_timeout=limit).n_fits for limit in (2, 1, 2.5)] == [0, 0, 1]


def test_a_fit_whose_worker_is_ended_from_outside_is_tried_again(log):
    class EndedOnce(Toy):
        def fit(self, rows, y):
            super().fit(rows, y)
            if len(notes(log)) == 1:
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(60)
            return self

    result = tune(EndedOnce(log=log), {"a": [1, 3]}, X, Y, cv=2, backend={"name": "joblib", "n_jobs": 1})
    assert [trial.status for trial in result.trials] == ["complete"] * 2


@pytest.mark.slow
def test_a_killed_worker_is_not_the_candidates_fault(log):
    class Killer:
        done = False

        @hookimpl
        def tuner_event(self, event):
            if event.done and not self.done:
                self.done = True
                os.kill(min(fitting_pids(log)), signal.SIGKILL)

    result = tune(Toy(log=log, pause=0.1), {"a": range(10)}, X, Y, cv=2, backend=TWO_JOBS, plugins=[Killer()])
    assert result.to_frame(times=False).equals(tune(Toy(), {"a": range(10)}, X, Y, cv=2).to_frame(times=False))


@pytest.mark.slow
def test_a_killed_driver_loses_nothing_stored_and_leaves_no_process(processes, tmp_path, log):
    processes = {**processes, "idle_timeout": 1}
    code = f"""
from models import *
from tuner_core import Real, tune
options = dict(n_trials=24, cv=3, refit=False)
space = {{"a": Real(0, 9), "b": Real(0, 1)}}
result = tune(Toy(log={log!r}, pause=0.1), space, X, Y, store="run.db", backend={processes!r}, **options)
assert result.to_frame(times=False).equals(tune(Toy(), space, X, Y, **options).to_frame(times=False))
print(result.n_stored, result.n_fits)
"""
    driver = start_python(code, tmp_path)
    wait_for(lambda: len(notes(log)) >= 26)
    driver.kill()
    driver.communicate()
    wait_for(lambda: not any(map(is_alive, fitting_pids(log))), 10)
    unfinished, before = load(tmp_path / "run.db"), len(notes(log))
    assert "still going, or killed" in repr(unfinished)
    stored, fitted = map(int, run_python(code, tmp_path).split())
    assert stored == unfinished.n_stored >= 10
    n_probes = 3 * 4  # at most three, in the driver and in each fitting process
    assert 0 <= len(notes(log)) - before - fitted <= n_probes


@pytest.mark.slow
def test_a_fit_that_holds_the_gil_dies_with_the_driver(tmp_path, log):
    code = "from models import *; from tuner_core import tune\n"
    driver = start_python(
        code + f"tune(Toy(fault='hold the GIL', log={log!r}), {{}}, X, Y, backend='joblib')", tmp_path
    )
    wait_for(lambda: notes(log))
    driver.kill()
    wait_for(lambda: not any(map(is_alive, fitting_pids(log))), 10)
    driver.communicate()


@pytest.mark.parametrize("stage", ["refit", "test"])
def test_a_failed_refit_or_test_carries_the_result(stage):
    class Fussy(Toy):
        def fit(self, X, y):
            assert stage == "test" or len(X) < 48, "too many"
            return super().fit(X, y)

        def score(self, X, y):
            assert len(X) < 12, "too many"
            return super().score(X, y)

    with pytest.raises(AssertionError, match="too many") as caught:
        tune(Fussy(), {"a": [1, 3]}, X, Y)
    assert caught.value.result.best_params == {"a": 3}
    assert (caught.value.result.best_estimator is None) == (stage == "refit")


def test_fits_start_before_a_huge_grid_is_read(log):
    with pytest.raises(SearchInterrupted):
        tune(
            Interrupting(log=log),
            {"a": range(10**6), "b": range(10**6)},
            X,
            Y,
            sampler="grid",
            time_budget=999,
            backend="serial",
        )
    assert len(notes(log)) == 15


def test_an_interrupt_that_the_estimator_swallows_stores_no_score(tmp_path):
    code = """
import signal
from models import *
from tuner_core import SearchInterrupted, tune

class Stubborn(Toy):
    def fit(self, X, y):
        try:
            self.a == 2 and signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            pass
        return super().fit(X, y)

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    tune(Stubborn(), {"a": [1, 2]}, X, Y, backend="serial")
except SearchInterrupted as stop:
    print(stop.result.n_fits)
"""
    assert run_python(code, tmp_path) == "5\n"


def test_exiting_and_floating_point_errors_fail_a_trial_on_every_backend(backend):
    def score(model, X, y):
        return sys.exit(3) if model.a == 1 else np.exp(-1 / np.float64(model.a))

    with np.errstate(divide="raise"):
        result = tune(Toy(), {"a": [0, 1, 2]}, X, Y, scoring=score, backend=backend)
    assert [trial.status for trial in result.trials] == ["failed", "failed", "complete"]


@pytest.mark.parametrize("where", ["fit", "wrapped", "second metric"])
def test_a_fit_that_lacked_memory_is_tried_again_on_resume(tmp_path, where):
    def allocate(model):
        if model.a == 3 and not (tmp_path / "more memory").exists():
            np.empty(2**60, "u1")
        return 1.0

    class Hungry(Toy):
        def fit(self, X, y):
            try:
                if where != "second metric":
                    allocate(self)
            except MemoryError as error:
                raise (RuntimeError("The fit failed.") if where == "wrapped" else error) from error
            return super().fit(X, y)

    def search():
        scoring = {"first": lambda model, X, y: model.score(X, y), "second": lambda model, X, y: allocate(model)}
        options = {"scoring": scoring, "cv": 2, "refit": False, "backend": "serial", "store": tmp_path / "run.db"}
        return tune(Hungry(), {"a": [1, 3]}, X, Y, **options)

    assert search().to_frame()["mean_test_second"].isna().tolist() == [False, True]
    (tmp_path / "more memory").touch()
    resumed = search()
    assert (resumed.n_stored, resumed.n_fits, resumed.best_params) == (2, 2, {"a": 3})
