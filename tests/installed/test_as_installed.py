"""`.ci/run` copies this outside the checkout, and runs it with the wheel and the plugin packages installed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import tuner_core
from clusters import Cluster
from models import Toy, X, Y
from pages import blocks, run, write_files

REPOSITORY = Path(os.environ["REPOSITORY"])


def test_the_quick_start_runs_from_the_wheel():
    assert "site-packages" in tuner_core.__file__
    assert "Test score" in subprocess.check_output([sys.executable, REPOSITORY / "examples/quickstart.py"], text=True)


def test_the_tutorial(tmp_path):
    page = REPOSITORY / "docs/guide/sampler-package.md"
    write_files(page, tmp_path)
    ((_, commands),) = blocks(page, "sh")
    assert "3 passed" in subprocess.check_output(["bash", "-ec", commands], cwd=tmp_path, text=True)


def test_the_code_for_other_tuners_runs_beside_ours(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, scope = run(REPOSITORY / "docs/guide/other-tuners.md")
    assert scope["result"].cv_score > scope["study"].best_value - 0.05


def test_samplers_run_on_workers_that_lack_them(tmp_path):
    for module in ("tuner_halton", "tuner_optuna", "optuna"):
        (tmp_path / f"{module}.py").write_text("raise ImportError('not installed here')")
    space = {"b": tuner_core.Real(0, 1)}
    with Cluster(tmp_path, 1, PYTHONPATH=f"{tmp_path}{os.pathsep}{Path(__file__).parent}") as cluster:
        for sampler in ("halton", "optuna"):
            there, here = (
                tuner_core.tune(Toy(), space, X, Y, sampler=sampler, n_trials=12, backend=backend).to_frame(times=False)
                for backend in (cluster.backend, "serial")
            )
            assert there.equals(here)


def test_a_type_checker_sees_the_options_and_the_result(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from tuner_core import tune\n"
        "result = tune(None, {}, None, n_trials=10, sampler='lhs', refit='best-fold')\n"
        "print(result.best_params['C'], result.test_score + 1, result.test_interval[0], result.trials[0].params)\n"
        "tune(None, {}, None, n_trails=10)\n"
        "tune(None, {}, None, n_trials='many')\n"
        "result.best_parms\n"
    )
    output = subprocess.run([sys.executable, "-m", "mypy", "mine.py"], cwd=tmp_path, capture_output=True, text=True)
    assert re.findall(r"mine.py:(\d+): error", output.stdout) == ["4", "5", "6"], output.stdout
