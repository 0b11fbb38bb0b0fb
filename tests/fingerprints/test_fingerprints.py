import copy
import importlib
import re
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from models import environment
from tuner_core.fingerprints.digest import Fingerprints, fingerprint, outline
from tuner_core.space.names import Names

NAN, BIG = float("nan"), 2**60


def tables():
    frame = pd.DataFrame({"a": ["x", "y"], "b": [1.0, 2.0]})
    days, levels = pd.date_range("2020", periods=2), pd.MultiIndex.from_arrays([[1, 2], [3, 4]])
    eye, dense = sparse.csr_array(np.eye(2)), np.arange(4)
    yield from (frame, frame.rename(columns={"a": "z"}), frame.iloc[::-1], frame.astype({"a": "category"}))
    yield from (frame.rename_axis("row"), frame.rename_axis(columns="row"), frame["b"], frame["b"].rename("c"))
    yield from (frame["b"].rename_axis("row"), frame["b"].set_axis([5, 6]), frame[[]], frame[[]].iloc[:1])
    for index in (days, days.tz_localize("UTC"), days.tz_localize("UTC").tz_convert("Asia/Tokyo"), days.to_period()):
        yield from (frame.set_axis(index), pd.Series(index))
    for index in (levels, levels.set_names(["i", "j"]), levels.to_flat_index(), pd.DatetimeIndex(list(days))):
        yield from (frame.set_axis(index), frame.set_axis(index, axis=1))
    for categories in (["a", "b"], ["b", "a"], ["a", "b", "c"]):
        yield from (pd.Series(pd.Categorical(["a"], categories, ordered)) for ordered in (False, True))
        yield pl.Series(["a"], dtype=pl.Enum(categories))
        yield pa.DictionaryArray.from_arrays([categories.index("a")], categories)
    for missing in (None, NAN):
        yield from (pl.DataFrame({"a": [1.0, missing]}), pl.Series([[1.0, missing]]), pa.table({"a": [1.0, missing]}))
        yield from (pl.Series([{"a": 1.0}, {"a": missing}]), pd.Series([1.0, missing], dtype=object))
        yield pd.Series(pd.arrays.ArrowExtensionArray(pa.array([1.0, missing])))
        yield pd.Series(pd.arrays.FloatingArray(np.array([1.0, NAN]), np.array([False, missing is None])))
    for number in (BIG, BIG + 1):
        yield from (pd.Series([number, None], dtype=dtype) for dtype in ("Int64", "UInt64", "int64[pyarrow]"))
        yield from (pl.Series([number, None]), pl.Series([number], dtype=pl.Int128), pa.array([number, None]))
        yield from (pl.Series([number]).cast(pl.Datetime("ns")), pa.array([number], pa.timestamp("ns")))
        yield from (pd.Series([Decimal(number), pd.NA]), pd.Series(pd.arrays.SparseArray([0, number])))
    yield from (pd.Series(["a", None], dtype=dtype) for dtype in (object, "string[python]", "string[pyarrow]"))
    yield from (pl.Series("a", ["x"]), pl.Series("b", ["x"]), pl.Series("a", ["x"], pl.Categorical))
    yield from (pd.Series(pd.cut([1, 2], bins)) for bins in (2, 3))
    yield from (eye.asformat(name) for name in ("csr", "csc", "coo", "lil", "dok", "dia", "bsr"))
    yield from (sparse.csr_matrix(eye), eye.astype("f4"), sparse.csr_array(([1.0, 0, 1], [0, 1, 1], [0, 2, 3])))
    yield from (dense, dense.reshape(2, 2), dense.astype(object), dense.view("M8[s]"), dense.view("M8[D]"))
    yield from (np.zeros(1, [(name, kind)]) for name in "ab" for kind in ("i8", object))
    yield from (np.ma.array(dense, mask=dense == n, fill_value=fill) for n in (0, 1) for fill in (0, 1))
    yield from (np.float32(1), np.float64(1), np.array(1.0), 1.0, 1, True, [1], (1,), {1}, SVC(C=1), SVC(C=1.0))


def test_data_is_told_apart_by_all_that_an_estimator_could_see():
    seen = {}
    for value, again in zip(tables(), tables(), strict=True):
        assert fingerprint(value) == fingerprint(again), value
        assert seen.setdefault(fingerprint(value), value) is value


def test_memory_layout_makes_no_difference():
    values = np.arange(12.0).reshape(4, 3)
    assert fingerprint(values) == fingerprint(np.asfortranarray(values))
    assert fingerprint(pd.DataFrame(values)) == fingerprint(pd.DataFrame(np.asfortranarray(values)))
    assert fingerprint(pa.chunked_array([[1], [None]])) == fingerprint(pa.chunked_array([[0, 1, None]])[1:])


NESTED = st.recursive(
    st.none() | st.integers(0, 2) | st.text("a,'(", max_size=2),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text("a", max_size=1), inner),
    max_leaves=6,
)


@given(NESTED, NESTED)
def test_values_are_equal_if_their_digests_are(one, other):
    assert (outline(one) == outline(other)) == (repr(one) == repr(other))
    assert outline([one, one]) == outline([one, copy.deepcopy(one)])


def define(source, **values):
    scope = {"__name__": "__main__", "np": np, "pd": pd, "re": re, **values}
    exec("import dataclasses, enum, functools, logging, threading\n" + source, scope)
    return scope


MENTIONS = {
    "an index": "def f(X): X[:, N] = 0",
    "a global that it also assigns": "def f():\n    global N\n    N = N * 2",
    "a dict that it also writes": "D = {'k': N}\ndef f(): D['j'] = D['k']",
    "a list that it also grows": "L = [N]\ndef f(): L.append(L[0])",
    "a nested function": "def f(): return [lambda: N for _ in 'a']",
    "a class's body": "def f():\n    class C: k = N",
    "a closure": "f = (lambda n: lambda: n)([N])",
    "a default": "def f(*, n=N): pass",
    "an attribute of a function": "def f(): return f.n\nf.n = N",
    "a partial": "def g(n): pass\nf = functools.partial(g, N)",
    "a decorator": "def d(g, n=N): return functools.wraps(g)(lambda: n)\nf = d(np.sum)",
    "a library's decorator": "@np.vectorize\ndef f(x): return N",
    "a cache": "@functools.lru_cache\ndef f(): return N",
    "a generic function": "@functools.singledispatch\ndef f(x): pass\nf.register(int, lambda x: N)",
    "a class's attribute": "class f:\n    k = N\n    def fit(self): f.k += 1",
    "a base class": "class B:\n    @staticmethod\n    def g(): return N\nclass f(B): pass",
    "a metaclass": "class M(type):\n    def __call__(cls): return N\nclass f(metaclass=M): pass",
    "a setter": "class f: p = property(None, lambda self, value: N)",
    "a cached property": "class f: p = functools.cached_property(lambda self: N)",
    "a descriptor": "class D:\n    def __get__(self, *_): return self.n\nclass f: d = D()\nvars(f)['d'].n = N",
    "a bound method": "class C:\n    def g(self): pass\nc = C()\nc.n = N\nf = c.g",
    "a dataclass": "@dataclasses.dataclass\nclass f: n: int = N",
    "an enum": "class E(enum.Enum): A = [N]; B = 0\nf = {E.A, E.B}",
    "a pattern": "P = re.compile('a' * N)\ndef f(): return P",
    "a logger and a lock": "G, L = logging.getLogger('a'), threading.Lock()\ndef f(): return G, L, N",
    "a cycle": "def f(): return g()\ndef g(): return f() + N",
    "a long chain": "def g0(): return N\n"
    + "".join(f"def g{i + 1}(): return g{i}() + g{i // 2}()\n" for i in range(1500))
    + "f = g1500",
}


@pytest.mark.parametrize("source", MENTIONS.values(), ids=MENTIONS)
def test_a_scripts_code_counts_with_all_that_it_mentions(source):
    first, moved, other = (define(text, N=n)["f"] for text, n in ((source, 1), ("\n\n" + source, 1), (source, 2)))
    assert fingerprint(first) == fingerprint(moved) != fingerprint(other)


@pytest.mark.parametrize(
    "source",
    [
        "G = (n for n in [1])\ndef f(): return next(G)",
        "f = np.frompyfunc(lambda x: x, 1, 1)",
    ],
)
def test_what_cannot_be_seen_equals_nothing(source):
    function = define(source)["f"]
    assert fingerprint(function) != fingerprint(function)


def test_only_what_the_fits_did_is_overlooked():
    scope = define("SEEN = {'n': 1}\ndef f(): SEEN['fitted'] = True")
    search = Fingerprints()
    before = search.of_code(scope["f"])
    scope["f"]()
    search.settle()
    assert Fingerprints().of_code(scope["f"]) == before
    scope["SEEN"]["n"] = 2
    assert Fingerprints().of_code(scope["f"]) != before


def test_names_tell_lookalikes_apart_and_outlast_a_change_of_state():
    log, name_of = [], Names()
    steps = [FunctionTransformer(function) for function in (lambda X: log, lambda X: X, np.sum, np.mean)]
    values = [*steps, object(), object()]
    names = list(map(name_of, values))
    log.append(1)
    assert list(map(name_of, values)) == names
    assert len(set(names)) == len(values)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write importable files, as they would be found by a new process."""

    def forget():
        for name in [name for name in sys.modules if name.startswith("my_")]:
            del sys.modules[name]
        importlib.invalidate_caches()

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        forget()

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield write
    forget()


PROJECT = {
    "my_package/__init__.py": "",
    "my_package/steps.py": "def step():\n    from .deep import late\n    return late",
    "my_package/deep/late.py": "from ..util import n\nimport my_settings",
    "my_package/util.py": "n = 1",
    "my_package/unused.py": "",
    "my_settings.py": "n = 1",
    "my_notes.py": "",
}
USES = ["from my_package.steps import step as f", "def f(): import my_package.steps"]


@pytest.mark.parametrize("source", USES)
@pytest.mark.parametrize("edited", [name for name in PROJECT if name != "my_settings.py"])
def test_a_package_counts_whole(write, source, edited):
    write(PROJECT)
    before = fingerprint(define(source)["f"])
    write({edited: PROJECT[edited] + "\nn = 2"})
    assert (fingerprint(define(source)["f"]) == before) == (edited == "my_notes.py")


@pytest.mark.parametrize(
    "source",
    [
        "def f(): return my_package.util.n",
        "def f(): from my_package.util import n",
        "def f():\n    from my_package import util\n    return util.n",
        "from my_package.deep.late import f",
    ],
)
def test_a_value_set_on_a_module_counts(write, source):
    write(PROJECT | {"my_package/deep/late.py": "def f(): from ..util import n"})
    first, again, other = (
        fingerprint(define(f"import my_package.util\nmy_package.util.n = {n}\n{source}")["f"]) for n in "112"
    )
    assert first == again != other


def test_a_file_edited_since_its_import_is_neither_version(write, tmp_path):
    write({"my_steps.py": "def f(): return 1"})
    old = define("from my_steps import f")["f"]
    before = fingerprint(old)
    (tmp_path / "my_steps.py").write_text("def f(): return 2")
    stale = fingerprint(old)
    write({})
    assert len({before, stale, fingerprint(define("from my_steps import f")["f"])}) == 3


@pytest.mark.parametrize("source", ["from my_library import f", "def f(): import my_library"])
def test_a_library_counts_by_its_version(write, tmp_path, monkeypatch, source):
    (tmp_path / "target").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "target")

    def installed(version, text):
        metadata = f"Name: my_library\nVersion: {version}"
        write({"target/my_library/__init__.py": text, "target/my_library-1.dist-info/METADATA": metadata})
        return fingerprint(define(source)["f"])

    text = "STATE = (n for n in [1])\ndef f(): return STATE"  # in the user's own code, this would be a doubt
    assert installed(1, text) == installed(1, text + "\n") != installed(2, text)
    write({"target/my_library-1.dist-info/direct_url.json": "{}"})
    assert installed(1, text) == installed(1, text) != installed(1, text + "\n")  # it came from a folder


TRAIN = """
import logging
from scipy.stats import norm
from models import Toy, X, Y
from tuner_core import tune
from my_package.steps import Mine

WORDS, LOG = {"a", "b", "c", ("d", frozenset("efg")), Toy, Mine}, logging.getLogger(__name__)

def scoring(model, X, y):
    from my_package import util
    LOG.debug("%s", WORDS)
    return model.score(X, y) + norm.cdf(util.n)

for _ in range(2):
    print(tune(Mine(), {"a": SPACE}, X, Y, cv=2, scoring=scoring, store="run.db", backend="serial").n_fits)
"""
STEPS = """
import functools, re
from models import Toy

@functools.lru_cache
def pattern(): return re.compile("a")

class Mine(Toy):
    def fit(self, X, y, sample_weight=None): return pattern() and super().fit(X, y)
    def transform(self, X): return X
"""


@pytest.mark.slow
@pytest.mark.parametrize("command", [["-m", "my_package.train"], ["train.py"]])
def test_an_edit_to_the_space_or_the_rest_of_the_script_resumes(write, tmp_path, command):
    def fits(script, seed):
        write(PROJECT | {"my_package/steps.py": STEPS, "train.py": script})
        if "-m" in command:
            write({"my_package/train.py": script})
        variables = environment(PYTHONHASHSEED=seed)
        return subprocess.check_output([sys.executable, *command], cwd=tmp_path, env=variables, text=True).split()

    assert fits(TRAIN.replace("SPACE", "[1, 2]"), 1) == ["4", "0"]
    assert fits("import json\ndef other(): pass\n" + TRAIN.replace("SPACE", "[1, 2, 3]"), 2) == ["2", "0"]


def test_a_modules_unused_values_may_differ(write):
    write({"my_tools.py": "import time\nfrom random import shuffle\nSTART = time.time()\ndef pick(X): return X"})
    step = define("import my_tools\ndef f(X): return my_tools.pick(X)")["f"]
    before = fingerprint(step)
    step.__globals__["my_tools"].START += 1
    assert fingerprint(step) == before
