import pytest
from sklearn.feature_extraction.text import CountVectorizer

from models import Toy, X, Y
from tuner_core import Int, Real, SearchCV, Stage, tune
from tuner_core.options.config import resolve

WHOLE = """
cv = 3
test_size = "None"

[[stages]]
sampler = "random"
n_trials = 4

[[stages]]
sampler = {name = "grid", points = 2}
narrow = true

[space]
a = {int = [1, 9]}
b = {real = [0.1, 1], log = true}
fault = ["None", "none"]
"""


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        path = tmp_path / "search.toml"
        path.write_bytes(text.encode(encoding))
        return path

    return write


@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_a_config_holds_a_whole_search(write, ending, encoding):
    space = {"a": Int(1, 9), "b": Real(0.1, 1, log=True), "fault": [None, "none"]}
    stages = [Stage("random", n_trials=4), Stage({"name": "grid", "points": 2}, narrow=True)]
    expected = tune(Toy(), space, X, Y, cv=3, test_size=None, stages=stages)
    config = write(WHOLE.replace("\n", ending), encoding)
    assert tune(Toy(), None, X, Y, config=config).to_frame(times=False).equals(expected.to_frame(times=False))
    assert SearchCV(Toy(), config=config).fit(X, Y).best_params_ == expected.best_params


def test_inner_lists_are_tuples(write):
    options = resolve({"config": write("space.ngram_range = [[1, 1], [1, 2]]")})
    assert CountVectorizer(ngram_range=options.space["ngram_range"][1]).fit(["a big cat"])


def test_precedence(write, monkeypatch):
    monkeypatch.setenv("TUNER_CONFIG", str(write('backend = "dask"\nprogress = false')))
    assert (resolve({}).backend, resolve({}).progress) == ("dask", False)
    assert resolve({"config": {"backend": "joblib"}}).backend == "joblib"
    assert resolve({"config": {"backend": "joblib"}, "backend": "auto"}).backend == "auto"
    assert SearchCV(Toy(), {}, cv=5, backend="serial", config={"cv": 2}).fit(X, Y).n_splits_ == 5


def test_the_environment_cant_change_an_answer(write, monkeypatch):
    monkeypatch.setenv("TUNER_CONFIG", str(write("cv = 2")))
    with pytest.raises(ValueError, match="only backend and progress, not 'cv'"):
        tune(Toy(), {}, X, Y)


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("[bakend]", "utf-8", "search.toml.*Did you mean 'backend'"),
        ("backend = dask", "utf-8", "search.toml.*line 1"),
        ("cv = 3", "utf-16", "UTF-8"),
        ('n_trials = "60"', "utf-8", "n_trials must be a whole number"),
        ('share = "false"', "utf-8", "share must be True or False"),
        ('plugins = ["os"]', "utf-8", "pass it as an argument"),
        ("time = [1, 2]", "utf-8", "must be a name or false"),
        ("[backend]\naddress = 'x'", "utf-8", "needs a name"),
        ("[space]\nmodel.a = [1]", "utf-8", "step__parameter"),
        ("[[stages]]\ntrials = 3", "utf-8", "Did you mean 'n_trials'"),
    ],
)
def test_mistakes_name_their_cause(write, text, encoding, message):
    with pytest.raises(ValueError, match=message):
        tune(Toy(), {}, X, Y, config=write(text, encoding))


def test_a_missing_file(tmp_path):
    with pytest.raises(ValueError, match="No such file"):
        tune(Toy(), {}, X, Y, config=tmp_path / "none.toml")
