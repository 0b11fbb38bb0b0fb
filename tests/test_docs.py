import inspect
import re
import runpy
import sys
from dataclasses import fields

import pytest
from matplotlib import pyplot

import tuner_core
from models import HERE
from pages import blocks, run
from tuner_core import testing
from tuner_core.hooks import specs
from tuner_core.hooks.registry import Registry
from tuner_core.options.definitions import Options
from tuner_core.views.plots import PLOTS

ROOT = HERE.parent
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))) if blocks(page, "python")]
NEED_MORE_PACKAGES = ("sampler-package.md", "other-tuners.md")  # tests/installed runs these.
EXAMPLES = [path for path in sorted(ROOT.glob("examples/*.py")) if path.name != "customers.py"]


def text(name):
    return (ROOT / "docs/reference" / name).read_text(encoding="utf-8")


@pytest.fixture
def elsewhere(tmp_path, monkeypatch, default_backend):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr(sys, "argv", ["example"])
    yield tmp_path
    pyplot.close("all")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name not in NEED_MORE_PACKAGES], ids=lambda page: page.name
)
@pytest.mark.slow
def test_the_code_in_the_docs_runs(page, elsewhere):
    _, scope = run(page)
    assert scope.keys() & set(tuner_core.__all__)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
@pytest.mark.slow
def test_the_examples_run(example, elsewhere, capsys):
    runpy.run_path(str(example), run_name="__main__")
    assert "test" in capsys.readouterr().out.lower()


def test_ci_runs_the_readmes_test_command():
    command = next(
        line for line in (ROOT / "README.md").read_text(encoding="utf-8").splitlines() if "bin/pytest" in line
    )
    assert command in (ROOT / ".ci/run").read_text(encoding="utf-8")


@pytest.mark.parametrize("hook", [name for name in vars(specs) if name.startswith("tuner_")])
def test_every_hook_is_documented_and_tested(hook):
    assert f"## `{hook}`" in text("hooks.md")
    assert any(f"def {hook}(" in path.read_text(encoding="utf-8") for path in HERE.glob("**/*.py"))


def test_every_option_is_documented():
    options = [field.name for field in fields(Options)]
    assert [name for name in options if f"`{name}`" not in text("options.md")] == []


@pytest.mark.parametrize(
    ("kind", "page"),
    [
        ("space", "spaces.md"),
        ("plan", "strategies.md"),
        ("decomposer", "hooks.md"),
        ("sampler", "strategies.md"),
        ("scheduler", "strategies.md"),
        ("splitter", "options.md"),
        ("backend", "backends.md"),
        ("shortcut", "hooks.md"),
        ("adapter", "hooks.md"),
        ("feature", "hooks.md"),
    ],
)
def test_every_built_in_is_documented(kind, page):
    ours = {name: one for name, (one, *_) in Registry().catalogue(kind).items() if one.owner == "tuner-framework"}
    names = list(ours)
    if kind in ("sampler", "scheduler", "backend"):
        names += [argument for one in ours.values() for argument in inspect.signature(one.factory).parameters]
    assert names
    assert [name for name in names if f"`{name}`" not in text(page)] == []


def test_every_public_name_and_plot_is_documented():
    shown = set(re.findall(r"^::: tuner_core\.([\w.]+)$", text("api.md"), re.MULTILINE))
    public = {*tuner_core.__all__, *(f"testing.{name}" for name in testing.__all__)}
    assert shown == public - {"Params", "hookimpl"}  # which have no docstring, and are explained in the text
    assert [kind for kind in PLOTS if f"`{kind}`" not in text("results.md")] == []


def test_the_architecture_names_only_what_exists_and_every_folder():
    page = text("../architecture.md")
    paths = [path.as_posix() for folder in ("tuner_core", "plugins") for path in (ROOT / folder).glob("**/*")]
    paths.append("/tuner_core")
    for name in re.findall(r"`([\w/.-]+(?:\.py|/))`", page):
        assert any(path.endswith(f"/{name.rstrip('/')}") for path in paths), name
    folders = [path.parent.name for path in ROOT.glob("tuner_core/*/__init__.py")]
    assert [name for name in folders if f"{name}/`" not in page] == []
