import logging
import random
import threading
import time
import traceback
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import ThreadpoolController

from models import TWO_JOBS, Toy, X, Y, run_python
from optional import needs_linux
from tuner_core import GridSearchCV, SearchCV, SearchError, hookimpl, tune
from tuner_core.basics.errors import make_printable
from tuner_core.basics.values import printable_lines
from tuner_core.cli import main
from tuner_core.process.fit_warnings import WarningRecorder, current_filters
from tuner_core.process.generators import kept_generators
from tuner_core.process.guard import guarded
from tuner_core.process.native_threads import one_native_thread

QUICK = {"cv": 2, "test_size": None, "backend": "serial"}


class Actor:
    """A thread that does one thing at a time, so that a test decides how threads interleave."""

    def __init__(self, pool):
        self._pool, self._open = pool, []

    def do(self, function, *arguments):
        return self._pool.submit(function, *arguments).result()

    def enter(self, context):
        self._open.append(ExitStack())
        self.do(self._open[-1].enter_context, context)

    def leave(self):
        self.do(self._open.pop().close)

    def leave_all(self):
        while self._open:
            self.leave()


@contextmanager
def two_threads():
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other, ExitStack() as stack:
        actors = Actor(one), Actor(other)
        for actor in actors:
            stack.callback(actor.leave_all)
        yield actors


def warning_state():
    return warnings.showwarning, list(warnings.filters)


@pytest.fixture
def impatient(monkeypatch):
    """Let fits that wait for each other overlap at once."""
    monkeypatch.setattr("tuner_core.process.generators._turns.patience", 0.1)


# Warnings


@given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from(["ignore", "error", "record", "leave"])), max_size=12))
def test_blocks_that_end_in_any_order_leave_warnings_as_they_were(moves):
    before, depths = warning_state(), [0, 0]
    with two_threads() as actors:
        for who, move in moves:
            if not depths[who]:
                actors[who].enter(guarded())
            elif move == "leave":
                actors[who].leave()
            else:
                actors[who].enter(WarningRecorder([]) if move == "record" else warnings.catch_warnings(action=move))
            depths[who] += -1 if depths[who] and move == "leave" else 1
    assert warning_state() == before


def test_a_fits_warnings_stay_in_its_thread():
    with pytest.warns(UserWarning) as heard, guarded(), two_threads() as (one, other):
        first, second = WarningRecorder(current_filters()), WarningRecorder(current_filters())
        one.enter(first)
        other.enter(second)
        one.do(warnings.warn, "first")
        other.do(warnings.warn, "second")
        warnings.warn("no fit's", stacklevel=1)
    assert first.caught == (("builtins.UserWarning", "first"),)
    assert second.caught == (("builtins.UserWarning", "second"),)
    assert [str(one.message) for one in heard] == ["no fit's"]


def test_a_fit_can_record_its_own_warnings():
    recorder = WarningRecorder([])
    with guarded(), recorder, warnings.catch_warnings(record=True) as log:
        warnings.warn("handled", stacklevel=1)
    assert (len(log), recorder.caught) == (1, ())


def test_each_search_reports_its_own_fits_warnings(impatient):
    together = threading.Barrier(2, timeout=60)

    class Noisy(Toy):
        def fit(self, X, y):
            together.wait()
            warnings.warn(self.fault, stacklevel=1)
            return super().fit(X, y)

    with pytest.warns(UserWarning) as heard, ThreadPoolExecutor(2) as pool:
        before = warning_state()
        list(pool.map(lambda name: tune(Noisy(fault=name), {"a": [1, 2]}, X, Y, refit=False, **QUICK), "xy"))
        assert warning_state() == before
    assert sorted(str(one.message) for one in heard) == ["x (in 4 fits)", "y (in 4 fits)"]


def test_refits_that_overlap_leave_warnings_as_they_were(impatient):
    entered, left = [threading.Event(), threading.Event()], threading.Event()

    class Quiet(Toy):
        def fit(self, rows, y):
            if len(rows) == len(X):
                with warnings.catch_warnings(action="ignore"):
                    entered[self.a].set()
                    assert (left if self.a else entered[1]).wait(60)
            return super().fit(rows, y)

    before = warning_state()
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(tune, Quiet(), {"a": [0]}, X, Y, **QUICK)
        assert entered[0].wait(60)
        second = pool.submit(tune, Quiet(), {"a": [1]}, X, Y, **QUICK)
        first.result()
        left.set()
        second.result()
    assert warning_state() == before


# Native threads and random generators


@pytest.fixture
def native():
    controller = ThreadpoolController()
    usual = controller.info()
    with two_threads() as actors:
        with ThreadPoolExecutor(1) as pool:  # the thread that limits OpenBLAS controls it while it lives
            pool.submit(controller.limit, limits=2).result()
        for actor in actors:
            actor.do(lambda: controller.select(user_api="openmp").limit(limits=2))
        yield actors, lambda: {library["num_threads"] for library in controller.info()}, controller
    with ThreadPoolExecutor(1) as pool:
        pool.submit(controller.limit, limits=usual).result()


def test_overlapping_and_nested_searches_stay_pinned_to_the_end(native):
    (one, other), counts, _ = native
    one.enter(one_native_thread())
    other.enter(one_native_thread())
    other.enter(one_native_thread())
    assert one.do(counts) == other.do(counts) == {1}
    one.leave()
    other.leave()
    assert other.do(counts) == {1}
    other.leave()
    assert one.do(counts) == other.do(counts) == {2}


def test_a_refit_that_sets_its_own_limit_leaves_none_behind(native):
    (one, other), counts, controller = native
    one.enter(guarded())
    one.enter(one_native_thread())
    other.enter(guarded())
    other.enter(other.do(lambda: controller.limit(limits=1, user_api="blas")))
    one.leave_all()
    other.leave_all()
    assert one.do(counts) == other.do(counts) == {2}


def test_a_library_that_is_loaded_later_is_pinned_too(tmp_path):
    code = """
from threadpoolctl import threadpool_info
from tuner_core.process.native_threads import one_native_thread
with one_native_thread():
    known = len(threadpool_info())
    import xgboost, lightgbm
    with one_native_thread():
        print(len(threadpool_info()) > known, {one["num_threads"] for one in threadpool_info()})
"""
    assert run_python(code, tmp_path, OMP_NUM_THREADS=2) == "True {1}\n"


def seed(number):
    np.random.seed(number)
    random.seed(number)


def draw():
    return np.random.normal(), random.random()


def test_the_global_generators_are_kept_through_overlapping_and_nested_searches():
    seed(0)
    expected = draw(), draw()
    seed(0)
    draw()
    with two_threads() as (one, other):
        one.enter(kept_generators())
        seed(0)
        one.enter(kept_generators())
        seed(1)
        one.leave()
        assert draw() == expected[0]
        seed(2)
        other.enter(kept_generators())
        one.leave()
        other.leave()
    assert draw() == expected[1]


class Drawing(Toy):
    def fit(self, X, y):
        time.sleep(0.002)
        self.b = np.random.random()
        return super().fit(X, y)


def test_searches_in_threads_draw_what_they_would_alone():
    def search(seed):
        result = tune(Drawing(), {"a": range(8)}, X, Y, random_state=seed, backend="serial")
        return result.to_frame(times=False).to_csv(), result.test_score

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(search, range(3))) == list(map(search, range(3)))


def test_a_busy_fit_is_waited_for_however_long_it_takes(impatient):
    class Busy(Toy):
        def fit(self, X, y):
            end = time.thread_time() + 0.3
            while time.thread_time() < end:
                pass
            self.b = np.random.random()
            return super().fit(X, y)

    def search(seed):
        return tune(Busy(), {"a": [1]}, X, Y, random_state=seed, refit=False, **QUICK).cv_score

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(search, range(2))) == list(map(search, range(2)))


@pytest.fixture
def busy_thread():
    done = threading.Event()

    def spin():
        while not done.is_set():
            zlib.crc32(bytes(10**6))

    threading.Thread(target=spin).start()
    yield
    done.set()


@needs_linux
def test_a_fit_may_wait_for_a_search_in_another_thread(impatient, busy_thread):
    class Outer(Toy):
        def fit(self, X, y):
            with ThreadPoolExecutor(1) as pool:
                self.a = pool.submit(tune, Toy(), {"a": [1, 3]}, X, y, **QUICK).result().best_params["a"]
            return super().fit(X, y)

    assert tune(Outer(), {"b": [0.5]}, X, Y, **QUICK).best_estimator.a == 3


# Control characters

STEERING = "\x1b\x9b\u202e\r\x07"
EVIL = f"evil{STEERING}text"


def assert_harmless(text):
    assert "evil" in text
    assert not set(STEERING) & set(text)


class Label:
    def __repr__(self):
        return EVIL


class Hostile(Toy):
    def fit(self, rows, y):
        if self.fault == "warns":
            warnings.warn(EVIL, stacklevel=1)
        if (self.fault == "fails" and self.a) or (self.fault == "refit fails" and len(rows) == len(X)):
            raise ValueError(EVIL)
        return super().fit(rows, y)

    def score(self, X, y=None):
        if self.fault == "score fails" and self.a:
            raise ValueError(EVIL)
        return super().score(X, y)


WAYS_IN = {
    "tune": lambda model, space, **options: tune(model, space, X, Y, **(QUICK | options)),
    "SearchCV": lambda model, space, **options: SearchCV(model, space, cv=2, **options).fit(X, Y),
    "GridSearchCV": lambda model, space, **options: GridSearchCV(model, space, cv=2, **options).fit(X, Y),
}


@pytest.mark.parametrize("way", WAYS_IN)
@pytest.mark.parametrize(
    ("fault", "options"),
    [
        ("fails", {}),
        ("score fails", {}),
        ("refit fails", {}),
        ("fails", {"error_score": "raise"}),
        ("fails", {"error_score": "raise", "backend": TWO_JOBS}),
    ],
)
def test_errors_cannot_steer_a_terminal(way, fault, options):
    with pytest.raises(ValueError) as caught:
        WAYS_IN[way](Hostile(fault=fault), {"a": [1]}, **options)
    assert_harmless("".join(traceback.format_exception(caught.value)))


@pytest.mark.parametrize("way", WAYS_IN)
@pytest.mark.parametrize("fault", ["warns", "fails", "score fails"])
def test_warnings_cannot_steer_a_terminal(way, fault):
    with pytest.warns(Warning) as heard:
        WAYS_IN[way](Hostile(fault=fault), {"a": [0, 1]})
    assert_harmless("".join(str(one.message) for one in heard))
    assert {one.filename for one in heard} == {__file__}


@pytest.mark.filterwarnings("ignore")
def test_findings_and_a_trials_error_cannot_steer_a_terminal():
    result = tune(Hostile(fault="fails"), {"a": [0, 1]}, X, Y, **QUICK)
    assert_harmless(" ".join(finding.message for finding in result.findings))
    assert_harmless(result.trials[1].error)
    assert result.trials[1].error.startswith("Traceback (most recent call last):\n")


def test_a_plugins_error_cannot_steer_a_terminal():
    class Plugin:
        @hookimpl
        def tuner_event(self):
            raise ValueError(EVIL)

    with pytest.raises(SearchError) as caught:
        tune(Toy(), {"a": [1]}, X, Y, plugins=[Plugin()], **QUICK)
    assert_harmless("".join(traceback.format_exception(caught.value)))


def test_logged_trials_cannot_steer_a_terminal(caplog):
    with caplog.at_level(logging.DEBUG, "tuner_core"):
        result = tune(Toy(), {"fault": [Label()]}, X, Y, **QUICK)
    assert_harmless(" ".join(caplog.messages))
    assert_harmless(repr(result.trials[0]))


def test_verbose_cannot_steer_a_terminal(capsys):
    GridSearchCV(Toy(), {"fault": [EVIL]}, cv=2, verbose=3).fit(X, Y)
    assert_harmless(capsys.readouterr().out)


@pytest.mark.filterwarnings("ignore")
def test_the_bar_the_summary_and_the_command_cannot_steer_a_terminal(tmp_path, capsys):
    space, labels = {"a": [0, 1], "fault": ["fails", EVIL, Label()]}, np.array([EVIL, "good"])[Y % 2]
    print(tune(Hostile(), space, X, labels, cv=2, backend="serial", progress=True, store=tmp_path / "run.db"))
    main(["show", str(tmp_path / "run.db")])
    assert_harmless("".join(capsys.readouterr()))


class OwnWords(Exception):
    def __init__(self, words):
        self.words = words

    def __str__(self):
        return self.words


@pytest.mark.parametrize(
    "error",
    [OSError(2, EVIL), ImportError(EVIL), ValueError(Label()), OwnWords(EVIL), ExceptionGroup("", [TypeError(EVIL)])],
    ids=lambda error: type(error).__name__,
)
def test_any_error_is_made_printable_with_its_causes(error):
    outer = RuntimeError("plain", 1)
    outer.__cause__, error.__context__ = error, outer
    make_printable(outer)
    assert_harmless("".join(traceback.format_exception(outer)))
    assert outer.args == ("plain", 1)


def test_ordinary_text_is_left_alone():
    text = "Größe\u00a01\n\t日本\u3000語 C:\\data"
    assert printable_lines(text) == text


def test_a_logged_traceback_cant_steer_the_terminal(caplog):
    logging.getLogger("tuner_core").warning("It failed.", exc_info=ValueError(STEERING))
    (record,) = caplog.records
    text = logging.Formatter().format(record)
    assert "ValueError" in text
    assert not set(STEERING) & set(text)
