import io
import logging
import os
import re
import subprocess
import sys
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
import sklearn
from matplotlib import pyplot
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.svm import SVC, LinearSVC

from models import Toy, When, X, Y, environment, run_python
from tuner_core import Real, load, tune
from tuner_core.cli import main
from tuner_core.views.plots import PLOTS

pytestmark = pytest.mark.filterwarnings("ignore")

MARKUP = r"<script>$\broken{$ [bold]" + "\x1b[2J"


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def result():
    space = [{"a": Real(0.1, 99, log=True), "fault": [None, "raise", MARKUP]}, {"b": Real(0, 1)}]
    return tune(Toy(), space, X, np.array([MARKUP, "$x$"])[Y], sampler="random", n_trials=30, scheduler="race")


@pytest.mark.parametrize("kind", PLOTS)
def test_every_plot_draws_on_a_new_figure_or_yours(result, kind):
    result.plot(kind).savefig(io.BytesIO())
    figure, ax = pyplot.subplots()
    assert result.plot(kind, ax=ax, **({"params": "a"} if kind == "curve" else {})) is figure
    assert ax.has_data()


def test_what_the_plots_show(result):
    panels = result.plot("curve").axes
    assert [(ax.get_xlabel(), ax.get_xscale()) for ax in panels] == [("a", "log"), ("fault", "linear"), ("b", "linear")]
    (best_so_far,) = (line for line in result.plot("history", by="time").axes[0].lines if line.get_label() != "failed")
    assert best_so_far.get_ydata()[-1] == result.cv_score
    assert result.plot("rounds").axes[0].get_xticklabels()[0].get_text().startswith("30 trials")
    plain = tune(Toy(), {"a": range(5), "pause": [0, 1e-9]}, X, Y, return_train_score=True)
    assert plain.plot("importance").axes[0].get_yticklabels()[-1].get_text() == "a"
    assert len(plain.plot("rounds").axes[0].get_xticks()) == 1
    assert "training" in [line.get_label() for line in plain.plot("curve", params="a").axes[0].lines]
    with pytest.raises(ValueError, match="Did you mean 'history'"):
        result.plot("histroy")


def test_text_stays_text(result, tmp_path):
    result.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page + result._repr_html_()
    assert "&lt;script&gt;" in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert all(word in page for word in ("precision", "confusion matrix", "bad luck"))
    assert "\x1b" not in repr(result)


def test_the_report_opens_with_its_conclusion_and_has_captions(result, tmp_path):
    result.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    opening = page.partition("<h1>")[2].partition("<h2>")[0]
    assert f"was {result.test_score:.4f}" in opening
    assert re.search(rf"Searched on .*20\d\d.*scikit-learn {sklearn.__version__}", opening)
    assert len(re.findall(r"<figcaption><b>.+?</b> \w+", page)) == page.count("<img") > 3
    assert "dropped after 1 of 5 folds" in page


def test_models_that_share_a_parameters_name_are_drawn_apart():
    result = tune([LinearSVC(), SVC()], [{"C": [0.1, 1]}, {"C": [3, 10]}], X, Y, cv=2)
    (ax,) = result.plot("curve", params="model__C").axes
    drawn = {points.get_label(): sorted(points.get_offsets()[:, 0]) for points in ax.collections}
    assert drawn["SVC"] == [3, 10]


def test_a_live_view_calls_no_waiting_trial_dropped(tmp_path):
    seen = set()

    def look():
        seen.update(trial.status for trial in load(tmp_path / "run.db").trials)

    watching = When(dict.fromkeys(range(1, 40), look))
    tune(Toy(pause=0.02), {"a": range(9)}, X, Y, scheduler="race", store=tmp_path / "run.db", plugins=[watching])
    assert "pending" in seen
    assert "dropped" not in seen
    assert {trial.status for trial in load(tmp_path / "run.db").trials} == {"complete", "dropped"}


def test_an_interrupted_run_is_pending_and_stays_as_it_was_after_a_resume(tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    search = partial(tune, Toy(pause=0.02), {"a": range(9)}, X, Y, scheduler="race", store=tmp_path / "run.db")
    with pytest.raises(KeyboardInterrupt, match="goes on from the store") as caught:
        search(plugins=[When({3: interrupt})])
    assert {trial.status for trial in caught.value.result.trials} == {"pending"}
    before = repr(load(tmp_path / "run.db"))
    search()
    assert repr(load(tmp_path / "run.db", run=0)) == before


def test_the_command_prints_to_a_pipe_that_lacks_some_letters(tmp_path):
    tune(Toy(), {"fault": ["\N{GREEK SMALL LETTER LAMDA}"]}, X, Y, store=tmp_path / "run.db")
    command = [sys.executable, "-m", "tuner_core.cli", "show", tmp_path / "run.db"]
    assert b"\\u03bb" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})


def test_the_summary_fits_a_screen(result):
    lines = repr(result).splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100


def test_a_large_regression_reports_residuals_and_the_top_200(tmp_path):
    result = tune(Ridge(), {"alpha": np.logspace(-3, 3, 230)}, *load_diabetes(return_X_y=True), sampler="grid", cv=2)
    result.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "residuals" in page
    assert page.partition("the top 200 of 230")[2].count("<tr>") == 201


def test_the_command(tmp_path, capsys):
    store, page = str(tmp_path / "run.db"), tmp_path / "out.html"
    result = tune(Toy(), {"a": [1, 3]}, X, Y, store=store, backend="serial")
    assert main(["show", store]) == 0
    assert capsys.readouterr().out == f"{result}\n"
    assert main(["report", store, "-o", str(page)]) == 0
    assert "Search report" in page.read_text()
    assert main(["plugins"]) == 0
    assert re.search(r"sampler +lhs +tuner-framework", capsys.readouterr().out)
    for mistake in (
        ["show", str(page)],
        ["show", store + "x"],
        ["report", store, "-o", store],
        ["show", str(tmp_path)],
    ):
        assert main(mistake) == 1
        assert len(capsys.readouterr().err.splitlines()) == 1
    with pytest.raises(SystemExit, match="2"):
        main(["shwo"])
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_the_command_reads_a_store_without_importing_the_slow_libraries(tmp_path):
    tune(Toy(), {"a": [1, 3]}, X, Y, store=tmp_path / "run.db")
    code = "from tuner_core.cli import *; main(['show', 'run.db']); main(['runs', 'run.db']); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert "Toy: 2 trials" in output
    assert not {"sklearn", "scipy", "pandas"} & set(output.split())


SEARCH = "from models import *; from tuner_core import tune; tune(Toy(pause=0.02), {'a': range(4)}, X, Y)"


@pytest.mark.slow
def test_a_terminal_gets_a_bar_and_a_pipe_nothing(tmp_path):
    ours, theirs = os.openpty()
    env = environment(TERM="xterm", COLUMNS=100)
    process = subprocess.Popen([sys.executable, "-c", SEARCH], stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    screen = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            screen += chunk
    assert process.wait() == 0
    assert all(words in screen for words in (b"4 candidates on 5 folds", b"20/20 fits", b"best 0.00"))
    assert run_python(f"import os; os.dup2(1, 2); {SEARCH}", tmp_path) == ""


def test_an_interrupted_bar_does_not_look_finished(capsys):
    def score(model, X, y):
        if model.a == 3:
            raise KeyboardInterrupt
        return 0

    with pytest.raises(KeyboardInterrupt):
        tune(Toy(), {"a": range(4)}, X, Y, scoring=score, progress=True)
    done, planned = re.findall(r"(\d+)/(\d+) fits .* left when it stopped", capsys.readouterr().err)[-1]
    assert int(done) < int(planned) == 20


@pytest.mark.parametrize(
    ("options", "words"),
    [({}, "Tuning made it worse"), ({"limits": {"model_size": {"max": 1e6}}}, "held to limits on model size")],
)
def test_the_conclusion_blames_tuning_only_if_no_limits_bound_it(tmp_path, options, words):
    tune(Ridge(), {"alpha": [100, 1000]}, *load_diabetes(return_X_y=True), **options).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert words in page
    assert "What mattered" not in page  # There is only one parameter.


def test_logging(caplog):
    with caplog.at_level(logging.INFO, "tuner_core"):
        tune(Toy(), {"a": range(4)}, X, Y)
    assert "20 fits" in caplog.messages[0]
    assert "best" in caplog.messages[-1]
