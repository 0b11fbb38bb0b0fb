import subprocess
import sys

import pytest

# In a process of its own, since the plugin follows every search of a program that has imported MLflow.
SCRIPT = """
import os, warnings, mlflow
from sklearn.datasets import load_iris
from sklearn.svm import SVC
from tuner_core import GridSearchCV, tune

warnings.simplefilter("ignore")
X, y = load_iris(return_X_y=True)
mlflow.set_tracking_uri("sqlite:///mlflow.db")

def runs(experiment):
    found = mlflow.search_runs(experiment_names=[experiment], output_format="list")
    parents = [one for one in found if "tuner.search" in one.data.tags]
    return parents, [one for one in found if one not in parents]

mlflow.set_experiment("plain")
result = tune(SVC(), {"C": [-1, 0.01, 0.02, 1, 2]}, X, y, sampler="grid", scheduler="race", backend="serial")
(parent,), children = runs("plain")
assert parent.info.run_name == f"SVC {parent.info.run_id[:6]}"
assert parent.data.params == {"best_C": str(result.best_params["C"])}
assert (parent.data.metrics["test_score"], parent.info.status) == (result.test_score, "FINISHED")
assert [one.path for one in mlflow.MlflowClient().list_artifacts(parent.info.run_id)] == ["report.html"]
assert {one.data.tags["mlflow.parentRunId"] for one in children} == {parent.info.run_id}
statuses = {one.data.params["C"]: one.data.tags["status"] for one in children}
assert statuses == {str(one.params["C"]): one.status for one in result.trials}
assert set(statuses.values()) == {"complete", "dropped", "failed"}

mlflow.set_experiment("autolog")
mlflow.sklearn.autolog(log_models=False, log_datasets=False, silent=True)
with mlflow.start_run() as active:
    search = GridSearchCV(SVC(), {"C": [0.01, 1]}).fit(X, y)
    assert mlflow.active_run().info.run_id == active.info.run_id
(parent,), children = runs("autolog")
assert (parent.info.run_id, len(children)) == (active.info.run_id, 2)
assert parent.data.metrics["best_cv_score"] == search.best_score_
result.plot("importance")
os.environ["TUNER_MLFLOW"] = "0"
with mlflow.utils.autologging_utils.disable_autologging():
    GridSearchCV(SVC(), {"C": [1]}).fit(X, y)
del os.environ["TUNER_MLFLOW"]
SVC().fit(X, y)
assert len(runs("autolog")[1]) == 3  # autolog is back on, and saw only that fit

mlflow.autolog(disable=True)
client = mlflow.MlflowClient()

def search_once():
    tune(SVC(), {"C": [1]}, X, y, cv=2, backend="serial")

with mlflow.start_run(experiment_id=mlflow.create_experiment("twice"), run_name="mine") as active:
    search_once()
    search_once()
    assert (mlflow.active_run(), client.get_run(active.info.run_id).info.status) == (active, "RUNNING")
assert len(runs("twice")[0]) == 2
assert client.get_run(active.info.run_id).info.run_name == "mine"

with mlflow.start_run(tags={"estimator": "mine"}) as active:
    search_once()
assert client.get_run(active.info.run_id).data.tags["estimator"] == "mine"

nightly = client.create_run(mlflow.create_experiment("project"), run_name="nightly").info.run_id
os.environ["MLFLOW_RUN_ID"] = nightly  # as `mlflow run` does
search_once()
mlflow.set_experiment("project")
with mlflow.start_run() as active:
    assert (active.info.run_id, active.info.run_name, active.data.metrics) == (nightly, "nightly", {})
assert runs("project")[0][0].data.tags["mlflow.parentRunId"] == nightly

mlflow.set_experiment("flaky")
log_batch = mlflow.MlflowClient.log_batch

def fail_once(*arguments, **options):
    mlflow.MlflowClient.log_batch = log_batch
    raise ConnectionError

mlflow.MlflowClient.log_batch = fail_once
search_once()
(parent,), children = runs("flaky")
assert (mlflow.active_run(), parent.info.status, "test_score" in parent.data.metrics) == (None, "FINISHED", True)
assert "RUNNING" not in [one.info.status for one in children]

mlflow.set_tracking_uri("nothing://of-the-kind")
assert GridSearchCV(SVC(), {"C": [1]}).fit(X, y).best_params_ == {"C": 1}
"""


@pytest.mark.timeout(240)
def test_runs_with_and_without_autolog_and_with_a_broken_server(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    ended = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert "goes on without MLflow" in ended.stderr
