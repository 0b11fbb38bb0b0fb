"""Workers run the user's code as the driver has it."""

import importlib
import os
import sqlite3
import sys
import weakref

import pandas as pd
import pytest

from models import Toy, X, Y, notes, only_in_workers, run_python
from tuner_core import SearchError, tune
from tuner_core.fingerprints.digest import fingerprint

ONE_JOB = {"name": "joblib", "n_jobs": 1}


@pytest.fixture(params=["joblib", "dask"])
def processes(request):
    """One process of each kind, since each new project has it started again."""
    if request.param == "joblib":
        return ONE_JOB
    return {**request.getfixturevalue("cluster").backend, "resources": {"GPU": 1}}


def score(scoring, backend=ONE_JOB, model=None, space=None):
    options = {"cv": 2, "test_size": None, "refit": False, "error_score": "raise"}
    return tune(model or Toy(), space or {}, X, Y, scoring=scoring, backend=backend, **options).cv_score


PACKAGE = {
    "own_package/scores.py": """
import abc, dataclasses, enum, functools, pickle, typing
from numpy.random import rand
from . import settings
import own_package.settings

WIDTH, AUTO, NAME = 1, object(), 'RATE'
LIMITS = {"k": 1, "clip": AUTO}

class Colour(enum.Enum):
    RED = 2

class Pair(typing.NamedTuple):
    first: int

@dataclasses.dataclass
class Shifted(abc.ABC):
    by: int = 3
    scale = 1

    @functools.cached_property
    def total(self):
        return self.by * self.scale * WIDTH

@functools.cache
def factorial(n):
    return n * factorial(n - 1) if n else WIDTH

def scale(value):
    return value

def score(model, X, y, limits=LIMITS):
    import own_late
    from .unimported import EXTRA
    copied = pickle.loads(pickle.dumps((Shifted(), Colour.RED, Pair(5))))
    parts = [scale(WIDTH), limits["k"], limits["clip"] is AUTO, settings.RATE, getattr(own_package.settings, NAME)]
    parts += [own_late.FACTOR, EXTRA, copied[0].total, copied[1].value, copied[2].first, factorial(4), rand()]
    return sum(part * 1.1**place for place, part in enumerate(parts))
""",
    "own_package/__init__.py": "",
    "own_package/settings.py": "import threading\nRATE = 1",
    "own_package/unimported.py": "EXTRA = 17",
    "own_late.py": "import threading\nFACTOR, UNUSED = 1, threading.Lock()",
}


def test_values_and_code_arrive_as_they_are_now_without_the_files(project, tmp_path, processes):
    module, late = project(PACKAGE), importlib.import_module("own_late")
    first = score(module.score, processes)
    assert first == score(module.score, "serial")
    module.WIDTH, module.LIMITS["k"], module.Shifted.scale, module.settings.RATE, late.FACTOR = 2, 3, 5, 7, 11
    module.scale = lambda value: value / 13
    module.factorial.cache_clear()
    (tmp_path / "own_package/scores.py").write_text("raise ImportError")
    for name in ("own_package/settings.py", "own_late.py"):
        (tmp_path / name).unlink()
    assert score(module.score, processes) == score(module.score, "serial") != first


STATEFUL = """
import functools
from models import Toy
CALLS = []

@functools.cache
def cached(call):
    return len(CALLS)

class Counting(Toy):
    def fit(self, X, y):
        CALLS.append(1)
        Counting.n_fits = getattr(Counting, "n_fits", 0) + 1
        return super().fit(X, y)

def score(model, X, y):
    return len(CALLS) + model.n_fits + cached(0) + (cached.cache_info().hits)
"""


def test_what_fits_leave_in_a_module_or_a_class_is_gone_in_the_next_search(project):
    module = project(STATEFUL)

    def from_a_clean_start():
        module.CALLS.clear()
        module.cached.cache_clear()
        if "n_fits" in vars(module.Counting):
            del module.Counting.n_fits
        return score(module.score, ONE_JOB, module.Counting())

    assert from_a_clean_start() == from_a_clean_start()


def test_an_error_is_of_your_own_class_and_shows_your_own_line(project, processes):
    module = project("class Mine(Exception): pass\ndef score(model, X, y):\n    raise Mine('here')\n")
    with pytest.raises(module.Mine) as caught:
        score(module.score, processes)
    assert 'own_main.py", line 3, in score\n    raise Mine' in caught.value.__notes__[0]


def test_functions_in_the_space_share_their_module_with_the_rest(project):
    module = project("SEEN = []\ndef note(): SEEN.append(1)\ndef score(m, X, y): return m.fault() or bool(SEEN)")
    assert score(module.score, space={"fault": [module.note]}) == 1


@pytest.mark.slow
def test_a_class_that_only_a_pickle_names(project):
    source = "import pickle\nRATE = 1\nclass Saved:\n    def get(self): return RATE\n"
    module = project(source + "def score(model, X, y): return RATE * pickle.loads(DATA).get()")
    module.DATA, module.RATE = module.pickle.dumps(module.Saved()), 3
    assert score(module.score) == 9


@pytest.mark.slow
def test_a_class_with_a_strict_metaclass(project):
    source = """
class Strict(type):
    def __new__(meta, name, bases, members):
        assert "size" in members
        return super().__new__(meta, name, bases, members)
class Setting(metaclass=Strict):
    size = 1
def score(model, X, y): return Setting.size
"""
    module = project(source)
    module.Setting.size = 4
    assert score(module.score) == 4


UNUSUAL = {
    "a registry": """
STEPS = []
class Step:
    def __init_subclass__(cls): STEPS.append(cls)
class First(Step): pass
def score(model, X, y): return len(STEPS)
""",
    "a shared variable": """
def make():
    count = 0
    def note():
        nonlocal count
        count = 1
    return note, lambda: count
note, read = make()
def score(model, X, y): return note() or read()
""",
    "a computed name": """
import sys
def score(model, X, y): return getattr(sys.modules[__name__], "RATE".title())
Rate = 0
""",
    "subclasses": "class A: pass\nclass B(A): pass\ndef score(model, X, y): return len(A.__subclasses__())",
    "an enum with attributes": """
import enum
class Planet(enum.Enum):
    EARTH = 1, 2
    def __init__(self, mass, radius): self.mass = mass
def score(model, X, y): return Planet.EARTH.mass
""",
    "a change to a library in a block and a function": """
import collections.abc
class Rows: pass
def set_up(): collections.abc.Sized.register(Rows)
if True: set_up()
def score(model, X, y): return isinstance(Rows(), collections.abc.Sized)
""",
    "a change to a library": """
import collections.abc
class Rows: pass
collections.abc.Sized.register(Rows)
def score(model, X, y): return isinstance(Rows(), collections.abc.Sized)
""",
}


@pytest.mark.parametrize("name", UNUSUAL)
@pytest.mark.slow
def test_code_that_only_an_import_sets_up(project, name):
    module = project(UNUSUAL[name])
    module.Rate = 1
    assert score(module.score) == 1


PATCHING = """
import string
string.own_patches = getattr(string, "own_patches", 0) + 1
def score(model, X, y): return string.own_patches
"""


@pytest.mark.slow
def test_a_change_to_a_library_is_made_once_and_lasts_only_while_the_driver_has_that_module(project, monkeypatch):
    monkeypatch.setattr("string.own_patches", 0, raising=False)
    module = project(PATCHING)
    assert [score(module.score, ONE_JOB) for _ in range(2)] == [1, 1]
    del sys.modules["own_main"]
    assert not score(only_in_workers(lambda: hasattr(sys.modules["string"], "own_patches")), ONE_JOB)


def test_a_worker_is_kept_for_the_same_modules_and_forgets_a_replaced_function(project, monkeypatch):
    module = project("def width(): return 1\ndef score(model, X, y): return width()")
    pids = {score(only_in_workers(os.getpid), ONE_JOB, space={"fault": [module.width]})}
    with monkeypatch.context() as patch:
        patch.setattr(module, "width", lambda: 2)
        assert score(module.score, ONE_JOB) == 2
    assert score(module.score, ONE_JOB) == 1
    assert score(only_in_workers(os.getpid), ONE_JOB) in pids


EDITED = """
import functools
SHIFT = 10

class Scale:
    @property
    def factor(self): return 2

@functools.wraps(len)
def other(): return 0

def score(model, X, y, power=1):
    return (model.a + SHIFT * Scale().factor) ** power
"""


@pytest.mark.slow
def test_an_edit_to_a_file_arrives_only_once_it_is_reloaded(project, tmp_path, processes):
    module = project(EDITED)
    edited = EDITED.replace("10", "100").replace("return 2", "return 3").replace("=1", "=2").replace("+", "-")
    edited = edited.replace("class Scale:", "class Scale:\n    def __getattribute__(self, name): return 3")
    (tmp_path / "own_main.py").write_text(edited)
    assert score(module.score, processes) == 20
    assert score(importlib.reload(module).score, processes) == 90_000


@pytest.mark.slow
def test_a_cluster_is_sent_modules_that_only_a_fit_imports(project, cluster):
    source = "def score(model, X, y):\n    import own_late\n    return own_late.FACTOR"
    assert score(project({"own_main.py": source, "own_late.py": "FACTOR = 7"}).score, cluster.backend) == 7


@pytest.mark.slow
def test_a_module_that_only_the_script_imports_may_register_something(tmp_path):
    accessor = "import pandas as pd\npd.api.extensions.register_series_accessor('mine')(lambda series: series.sum())"
    (tmp_path / "own_accessor.py").write_text(accessor)
    script = """
import own_accessor, pandas as pd
from models import *
from tuner_core import tune
score = lambda *_: pd.Series([2, 3]).mine
print(tune(Toy(), {}, X, Y, scoring=score, test_size=None, backend=dict(name="joblib", n_jobs=1)).cv_score)
"""
    assert run_python(script, tmp_path) == "5.0\n"


@pytest.mark.slow
def test_a_module_whose_file_is_gone(project, tmp_path):
    module = project("WIDTH = 1\ndef score(model, X, y): return WIDTH")
    module.WIDTH = 4
    (tmp_path / "own_main.py").unlink()
    assert score(module.score) == 4


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports came with 3.15")
def test_a_setting_behind_a_lazy_import_arrives_and_counts_for_the_store(project):
    source = "lazy import own_settings\ndef score(model, X, y): return own_settings.DEPTH"
    module = project({"own_main.py": source, "own_settings.py": "DEPTH = 1"})
    importlib.import_module("own_settings").DEPTH = 3
    assert fingerprint(module.score) == fingerprint(module.score)
    assert score(module.score) == 3


@pytest.mark.slow
def test_a_singleton_that_holds_a_lock_arrives(project):
    source = """
import threading
MADE = {}
class Settings:
    def __init__(self): self.lock, self.cap = threading.RLock(), 1
def score(model, X, y):
    with MADE[Settings].lock: return MADE[Settings].cap
"""
    module = project(source)
    module.MADE[module.Settings] = module.Settings()
    module.MADE[module.Settings].cap = 6
    assert score(module.score) == 6


@pytest.mark.slow
def test_a_module_that_the_search_doesnt_use_is_not_run_again(project, log):
    project({"own_job.py": f"from models import note\nnote({log!r}, 'ran')"})
    assert score(project("def score(model, X, y): return 4").score) == 4
    assert notes(log) == ["ran"]


SCRIPT = """
import functools, own_steps, pandas as pd
from models import *
from tuner_core import tune

LOW, NAMES = 2, ["b", "c"]

@functools.cache
def three():
    return 3

@own_steps.register
def double(value):
    return 2 * value

def score(model, X, y):
    frame = pd.DataFrame({"size": [1, 2, 3], "name": list("abc")})
    return own_steps.STEPS["double"](three()) + len(frame.query("size >= @LOW and name in @NAMES"))

print(tune(Toy(), {}, X, Y, scoring=score, test_size=None, backend=dict(name="joblib", n_jobs=1)).cv_score)
"""


@pytest.mark.slow
def test_a_scripts_registered_and_cached_functions_and_the_settings_in_a_query_arrive(tmp_path):
    (tmp_path / "own_steps.py").write_text("STEPS = {}\ndef register(f): return STEPS.setdefault(f.__name__, f)")
    assert run_python(SCRIPT, tmp_path) == "8.0\n"


@pytest.mark.slow
def test_a_module_that_searches_on_import_starts_no_search_in_a_worker(project, monkeypatch, caplog):
    monkeypatch.setattr("string.own_patches", 0, raising=False)
    search = "from models import Toy, X, Y\nfrom tuner_core import tune\n"
    module = project(f"{PATCHING}{search}RESULT = tune(Toy(), {{}}, X, Y, scoring=score, backend='auto')")
    assert module.RESULT.cv_score == 1
    assert "put it under if __name__" in caplog.text


@pytest.mark.slow
def test_an_import_in_a_worker_doesnt_undo_your_pandas_options(project):
    source = "import pandas as pd\npd.set_option('display.width', 9)\n"
    with pd.option_context("display.width", 80):
        module = project(source + "def score(model, X, y): return pd.get_option('display.width')")
        pd.set_option("display.width", 11)
        assert score(module.score) == 11


def test_pandas_options_are_the_drivers_and_a_fits_own_dont_last():
    def precision():
        value = pd.get_option("display.precision")
        pd.set_option("display.max_rows", 3)
        return value

    with pd.option_context("display.precision", 2):
        assert score(only_in_workers(precision)) == 2
    assert score(lambda *_: pd.get_option("display.precision") + pd.get_option("display.max_rows")) == 66


# A worker has its own locks and connections.

LOCKED = """
import sqlite3, threading
LOCK, AUTO = threading.Lock(), object()
SETTINGS, DEFAULTS = {"clip": AUTO}, {"k": 1}
CONFIG = DEFAULTS
REBOUND, CHANGED = [1], [1]
db = None

def plain(model, X, y, rebound=REBOUND, changed=CHANGED):
    with LOCK:
        return int(f"{DEFAULTS['k']}{CONFIG['k']}{rebound[0]}{REBOUND[0]}{changed[0]}{SETTINGS['clip'] is AUTO:d}")

def lazy(model, X, y):
    global db
    if db is None:
        db = sqlite3.connect(":memory:")
    return db.execute("SELECT 5").fetchone()[0]
"""


@pytest.mark.slow
def test_a_module_with_a_lock_gets_your_values(project, processes):
    module = project(LOCKED)
    module.CONFIG, module.REBOUND, module.CHANGED[0] = {"k": 2}, [3], 4
    module.GONE = weakref.proxy(Toy())
    assert score(module.plain, processes) == 121341


@pytest.mark.slow
def test_each_worker_opens_its_own_connection(project):
    module = project(LOCKED)
    assert [score(module.lazy, backend) for backend in (ONE_JOB, "serial", ONE_JOB)] == [5, 5, 5]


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
    "change",
    [
        lambda module: vars(module).update(WEIGHT=5, CONNECTION=sqlite3.connect(":memory:")),
        lambda module: module.SHARED.update(shift=4),
        lambda module: module.set_up(True),
    ],
)
@pytest.mark.slow
def test_a_setting_beside_a_lock_or_a_connection_arrives(project, change):
    change(module := project(OPENING))
    assert score(module.score) == 5


@pytest.mark.slow
def test_a_setting_that_cannot_arrive_is_never_dropped(project):
    module = project(OPENING)
    module.PENALTY = sqlite3.connect(":memory:")
    assert score(module.score, {"name": "auto", "n_jobs": 1}) == 5
    with pytest.raises(SearchError, match="differs in workers"):
        score(module.score)


@pytest.mark.slow
@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_large_table_is_sent_once_it_differs(project, is_lazy):
    source = f"""
import numpy as np
TABLE = None if {is_lazy} else np.zeros(2**22)
def table():
    global TABLE
    TABLE = np.zeros(2**22) if TABLE is None else TABLE
    return TABLE
def score(model, X, y): return table()[-1] * (model.a == 2)
"""
    module = project(source)
    assert score(module.score) == 0
    module.table()[-1] = 1
    assert score(module.score, space={"a": [1, 2, 3]}) == 1


@pytest.mark.slow
def test_an_object_with_a_queue_keeps_its_own_and_gets_your_other_values(project):
    source = """
import queue, threading
class Audit:
    def __init__(self):
        self.size, self.lines = 1, queue.Queue()
        threading.Thread(target=self.read, daemon=True).start()
    def read(self):
        while self.lines.get(): self.lines.task_done()
AUDIT = Audit()
def score(model, X, y): return AUDIT.lines.put(1) or AUDIT.lines.join() or AUDIT.size
"""
    module = project(source)
    module.AUDIT.size = 3
    assert score(module.score) == 3
