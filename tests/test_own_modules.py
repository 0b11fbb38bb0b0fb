"""Workers run the user's code as the driver has it."""

import importlib
import os
import sqlite3
import sys
import threading
import weakref

import numpy as np
import pandas as pd
import psutil
import pytest

from models import TWO_JOBS, Toy, X, Y
from tuner_core import SearchError, tune
from tuner_core.shipping.import_effects import changes_a_library


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Write files, and import the first."""

    def write(files):
        files = {"own_main.py": files} if isinstance(files, str) else files
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        importlib.invalidate_caches()
        return importlib.import_module(next(iter(files)).removesuffix(".py").replace("/", "."))

    monkeypatch.syspath_prepend(tmp_path)
    yield write
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


def score(scoring, backend=TWO_JOBS, model=None, space=None):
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
    for name in ("own_package/settings.py", "own_package/unimported.py", "own_late.py"):
        (tmp_path / name).unlink()
    assert score(module.score, processes) == score(module.score, "serial") != first


STATEFUL = """
from models import Toy
CALLS = []

class Counting(Toy):
    def fit(self, X, y):
        CALLS.append(1)
        Counting.n_fits = getattr(Counting, "n_fits", 0) + 1
        return super().fit(X, y)

def score(model, X, y):
    return len(CALLS) + model.n_fits
"""


def test_what_fits_leave_in_a_module_or_a_class_is_gone_in_the_next_search(project):
    module, backend = project(STATEFUL), {"name": "joblib", "n_jobs": 1}
    assert [score(module.score, backend, module.Counting()) for _ in range(2)] == [3, 3]
    assert not score(lambda *_: any(name.startswith("own_") for name in sys.modules), backend)


def test_an_error_is_of_your_own_class_and_shows_your_own_line(project, processes):
    module = project("class Mine(Exception): pass\ndef score(model, X, y):\n    raise Mine('here')\n")
    with pytest.raises(module.Mine) as caught:
        score(module.score, processes)
    assert 'own_main.py", line 3, in score\n    raise Mine' in caught.value.__notes__[0]


def test_functions_in_the_space_share_their_module_with_the_rest(project):
    module = project("SEEN = []\ndef note(): SEEN.append(1)\ndef score(m, X, y): return m.fault() or bool(SEEN)")
    assert score(module.score, space={"fault": [module.note]}) == 1


def test_a_member_that_no_code_names_is_read_from_its_file(project):
    source = "import pickle\nRATE = 1\nclass Saved:\n    def get(self): return RATE\n"
    module = project(source + "def score(model, X, y): return RATE * pickle.loads(DATA).get()")
    module.DATA, module.RATE = module.pickle.dumps(module.Saved()), 3
    assert score(module.score) == 9


def test_a_class_that_cant_be_put_together_again_is_imported(project):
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
def test_code_that_a_plain_pickle_would_change(project, name):
    module = project(UNUSUAL[name])
    module.Rate = 1
    assert score(module.score) == 1


PATCHING = """
import string
string.own_patches = getattr(string, "own_patches", 0) + 1
def score(model, X, y): return string.own_patches
"""


@pytest.mark.slow
def test_a_change_to_a_library_is_made_once_and_reaches_no_later_search(project, monkeypatch):
    monkeypatch.setattr("string.own_patches", 0, raising=False)
    module, backend = project(PATCHING), {"name": "joblib", "n_jobs": 1}
    assert [score(module.score, backend) for _ in range(2)] == [1, 1]
    assert not score(lambda *_: hasattr(sys.modules["string"], "own_patches"), backend)


@pytest.mark.parametrize(("old", "new", "has_bytecode"), [("return", "return -", False), ("+ 1", "+ 22", True)])
@pytest.mark.slow
def test_an_edited_module_that_changes_a_library_is_refused(project, tmp_path, monkeypatch, old, new, has_bytecode):
    monkeypatch.setattr("string.own_patches", 0, raising=False)
    monkeypatch.setattr("sys.dont_write_bytecode", not has_bytecode)
    module = project(PATCHING)
    (tmp_path / "own_main.py").write_text(f"# only a comment{PATCHING}")
    assert score(module.score) == 1
    (tmp_path / "own_main.py").write_text(PATCHING.replace(old, new))
    before_tuners_import = psutil.Process().create_time() + 0.01
    os.utime(tmp_path / "own_main.py", (before_tuners_import, before_tuners_import))
    with pytest.raises(SearchError, match="edited after you imported it"):
        score(module.score)
    assert score(module.score, "auto") == 1


@pytest.mark.parametrize(
    ("source", "changes"),
    [
        ("import numpy as np, logging; np.random.seed(0); logging.getLogger('own').info('hello'); print()", False),
        ("from sklearn import set_config; set_config(); TABLE = {}; TABLE['k'] = 1; a, b = 1, 2", False),
        ("import pandas as pd; frame = pd.DataFrame(); frame['a'] = 1; pd.options.display.width = 80", False),
        ("from pathlib import Path; OUT = Path(); OUT.mkdir(exist_ok=True); C: dict = dict(); C['b'] = 2", False),
        ("import math\ndef main(): math.sqrt(2)\nmain()\nif __name__ == '__main__': math.pi = 3", False),
        ("from collections.abc import Sized\nclass A: pass\nA = Sized.register(A)", True),
        ("from collections.abc import Sized\n@Sized.register\nclass A: pass", True),
        ("import own_helper", False),
        ("from functools import cache, partial\nnearest = cache(partial(round, 1.5))\nONE = nearest(0)", False),
        ("import json as data\ndef load():\n    data = {}\n    data['k'] = 1\nload()\nsetattr(load, 'k', 1)", False),
        ("from own_helper import *\nset_up()", True),
        ("import functools, math\n@functools.cache\ndef go(): math.pi = math.pi\ngo()", True),
        ("import math\ndef timed(f): return lambda: f()\n@timed\ndef go(): math.pi = math.pi\ngo()", True),
        ("import math\ndef go(): math.pi = math.pi\ngo()\ndel go", True),
        ("from own_helper import set_up\nset_up()\ndel set_up", True),
        ("from own_helper import *\nset_up_once()", True),
        ("class A:\n    @classmethod\n    def of(cls, k): new = cls(); setattr(new, k, 1)\nONE = A()", False),
        ("import string\nfor one in [string]: one.digits = one.digits", True),
        ("import string\nclass A:\n    def go(self): string.digits = string.digits\nA().go()", True),
        ("import math\ndef add(to): return lambda new: setattr(to, 'pi', to.pi)\n@add(math)\ndef f(): 0", True),
        ("from own_helper import set_up\nif __name__ != '__main__': set_up()", True),
        ("import sys; sys.setrecursionlimit(sys.getrecursionlimit())", True),
        ("from copyreg import dispatch_table; dispatch_table.update({})", True),
    ],
)
def test_which_top_level_statements_call_for_an_import(project, source, changes):
    helper = "def set_up():\n    import string\n    string.digits = string.digits"
    helper += "\nimport functools\n@functools.cache\ndef set_up_once(): set_up()"
    assert changes_a_library(project({"own_main.py": source, "own_helper.py": helper}).__name__) == changes


def test_a_change_that_the_package_makes_counts_for_its_modules(project):
    files = {"own_kit/scores.py": "", "own_kit/__init__.py": "from . import patches"}
    assert changes_a_library(project(files | {"own_kit/patches.py": "import math; math.pi = math.pi"}).__name__)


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
    def precision(model, X, y):
        value = pd.get_option("display.precision")
        pd.set_option("display.max_rows", 3)
        return value

    with pd.option_context("display.precision", 2):
        assert score(precision) == 2
    assert score(lambda *_: pd.get_option("display.precision") + pd.get_option("display.max_rows")) == 66


# Code that reads a lock or a connection can't be sent, so workers import it.

LOCKED = """
import sqlite3, threading
LOCK, AUTO = threading.Lock(), object()
SETTINGS, DEFAULTS = {"clip": AUTO}, {"k": 1}
CONFIG = DEFAULTS
REBOUND, CHANGED = [1], [1]
is_open, db = False, None

def plain(model, X, y, rebound=REBOUND, changed=CHANGED):
    with LOCK:
        return int(f"{DEFAULTS['k']}{CONFIG['k']}{rebound[0]}{REBOUND[0]}{changed[0]}{SETTINGS['clip'] is AUTO:d}")

def lazy(model, X, y):
    global is_open, db
    if not is_open:
        is_open, db = True, sqlite3.connect(":memory:")
    return db.execute("SELECT 5").fetchone()[0]
"""


@pytest.mark.slow
def test_an_imported_module_gets_your_values_but_must_not_have_been_edited(project, tmp_path, monkeypatch):
    module = project(LOCKED)
    module.CONFIG, module.REBOUND, module.CHANGED[0] = {"k": 2}, [3], 4
    module.GONE = weakref.proxy(Toy())
    assert score(module.plain) == 121341
    (tmp_path / "own_main.py").write_text(LOCKED.replace("return int", "return -  int"))
    with pytest.raises(SearchError, match=r"own_main.plain is other code in a worker"):
        score(module.plain)
    assert score(module.plain, "auto") == 121341


@pytest.mark.slow
def test_a_file_with_other_code_is_refused_however_old_it_is(project, tmp_path):
    module = project(LOCKED)
    (tmp_path / "own_main.py").write_text(LOCKED.replace("return int", "return -  int"))
    os.utime(tmp_path / "own_main.py", (1e9, 1e9))
    with pytest.raises(SearchError, match=r"own_main.plain is other code in a worker"):
        score(module.plain)


def test_a_cluster_that_can_neither_be_sent_a_module_nor_import_it_says_why(project, cluster):
    with pytest.raises(SearchError, match=r"can't be sent .*lock.*No module named 'own_main'"):
        score(project(LOCKED).plain, cluster.backend)


@pytest.mark.slow
def test_each_worker_opens_its_own_connection(project):
    module = project(LOCKED)
    assert [score(module.lazy, backend) for backend in (TWO_JOBS, "serial", TWO_JOBS)] == [5, 5, 5]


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
        (lambda module: vars(module).update(WEIGHT=5, CONNECTION=sqlite3.connect(":memory:")), "CONNECTION"),
        (lambda module: module.SHARED.update(shift=4), "SHARED"),
        (lambda module: vars(module).update(PENALTY=np.zeros(2**22)), "PENALTY"),
        (lambda module: vars(module).update(PENALTY=threading.Lock()), "PENALTY"),
        (lambda module: module.set_up(True), "CONNECTION"),
    ],
)
@pytest.mark.slow
def test_a_setting_that_cannot_arrive_is_never_dropped(project, change, name):
    change(module := project(OPENING))
    assert score(module.score, "auto") == 5
    with pytest.raises(SearchError, match=f"own_main.{name} has changed since import"):
        score(module.score)
