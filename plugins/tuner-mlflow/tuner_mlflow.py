"""Log each search to MLflow: one parent run with the winner, and a child run for each trial."""

import logging
import math
import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tuner_core import Event, Result, Trial, hookimpl

logger = logging.getLogger("tuner_core")

_SEARCH_TAG = "tuner.search"
# A search writes these names into its parent run, and names with these prefixes.
_RESULT_NAMES = (_SEARCH_TAG, "metric", "estimator", "n_fits", "report.html")
_RESULT_PREFIXES = ("best_", "test_")
# This gives MLflow's status for each value of `result.stopped`. Any other is "FAILED".
_STATUSES = {"finished": "FINISHED", "patience": "FINISHED", "time": "FINISHED", "interrupted": "KILLED"}

# Longer texts are cut, to keep within MLflow's limits.
_LONGEST_NAME = 250
_LONGEST_TAG = 5000
_LONGEST_PARAM = 6000

_lock = threading.Lock()
# Each thread logs one search at a time. If a fit starts another search in that thread, the inner search isn't logged.
_loggers_by_thread: dict[int, "_SearchLogger"] = {}
_no_autolog = ExitStack()


@hookimpl
def tuner_event(event: Event) -> None:
    """Follow the searches of a program that has imported MLflow."""
    thread = threading.get_ident()
    is_wanted = "mlflow" in sys.modules and os.environ.get("TUNER_MLFLOW") != "0"
    if event.kind == "start" and is_wanted and thread not in _loggers_by_thread:
        _begin(thread, event.search)

    search_logger = _loggers_by_thread.get(thread)
    if search_logger is None or search_logger.search_number != event.search:
        return
    try:
        search_logger.handle(event)
    finally:
        if event.kind == "end":
            _end(thread)


def _begin(thread: int, search_number: int) -> None:
    from mlflow.utils.autologging_utils import disable_autologging

    with _lock:
        # Autologging would make an unrelated run of each fit, so it is off for as long as any search runs.
        if not _loggers_by_thread:
            _no_autolog.enter_context(disable_autologging())
        _loggers_by_thread[thread] = _SearchLogger(search_number)


def _end(thread: int) -> None:
    with _lock:
        del _loggers_by_thread[thread]
        if not _loggers_by_thread:
            _no_autolog.close()


class _SearchLogger:
    """Writes the MLflow runs of one search. If MLflow fails, the search goes on without it."""

    def __init__(self, search_number: int) -> None:
        self.search_number = search_number
        self._parent: Any = None  # This is the parent run's `RunInfo`, once there is one.
        self._owns_parent = False  # A run of the user's own is left for the user to end.
        self._has_failed = False

    def handle(self, event: Event) -> None:
        if event.kind == "start":
            self._attempt(self._open_parent)
        elif event.trial is not None and not self._has_failed:
            self._attempt(self._log_trial, event.trial)
        elif event.kind == "end" and self._parent is not None:
            # This is tried even after a failure, since the fault may have passed.
            self._attempt(self._log_result, event.result)
            if self._owns_parent:
                self._attempt(self._close_parent, event.result)

    def _attempt(self, step: Callable[..., None], *arguments: Any) -> None:
        """Run a step. Warn of the first that fails, and raise nothing."""
        try:
            step(*arguments)
        except Exception as error:  # Each of MLflow's stores has errors of its own.
            if self._has_failed:
                logger.debug("MLflow failed again.", exc_info=True)
            else:
                logger.warning("The search goes on without MLflow, which failed: %r", error)
            self._has_failed = True

    def _open_parent(self) -> None:
        """Take the user's active run as the parent, unless that would overwrite something in it.

        Otherwise make a parent, nested in the user's run if there is one. It is never left as the active run.
        """
        import mlflow

        self._client = mlflow.MlflowClient()
        active_run = mlflow.active_run()
        # `mlflow run` names the user's run in this variable before the run is active. A `start_run` here would take
        # that run from the user, so the parent is nested in it instead.
        users_run_id = active_run.info.run_id if active_run else os.environ.get("MLFLOW_RUN_ID")
        users_run = self._client.get_run(users_run_id) if users_run_id else None

        if users_run is None:
            with mlflow.start_run() as run:  # Unlike the client, this knows the current experiment.
                self._parent = run.info
                self._owns_parent = True
            self._client.update_run(run.info.run_id, status="RUNNING")  # Leaving the block has ended the run.
        elif active_run and self._has_room(users_run):
            self._parent = users_run.info
        else:
            run = self._client.create_run(users_run.info.experiment_id, tags={"mlflow.parentRunId": users_run_id})
            self._parent = run.info
            self._owns_parent = True
        self._client.set_tag(self._parent.run_id, _SEARCH_TAG, "true")

    def _has_room(self, run: Any) -> bool:
        """Tell whether the result can go into a run without overwriting anything."""
        used_names = {*run.data.tags, *run.data.params, *run.data.metrics}
        for artifact in self._client.list_artifacts(run.info.run_id):
            used_names.add(artifact.path)
        return not any(name in _RESULT_NAMES or name.startswith(_RESULT_PREFIXES) for name in used_names)

    def _log_trial(self, trial: Trial) -> None:
        tags = {"mlflow.parentRunId": self._parent.run_id, "status": trial.status}
        if trial.error:
            tags["error"] = trial.error[-_LONGEST_TAG:]
        run = self._client.create_run(self._parent.experiment_id, tags=tags, run_name=f"trial {trial.number}")
        run_id = run.info.run_id

        metrics = {f"mean_{name}": trial.mean(name) for name in trial.columns}
        metrics["folds"] = len(trial.splits)
        metrics["fraction"] = trial.fraction
        try:
            self._log_values(run_id, trial.params, metrics)
        finally:
            status = "FAILED" if trial.status == "failed" else "FINISHED"
            self._client.set_terminated(run_id, status)

    def _log_result(self, result: Result) -> None:
        run_id = self._parent.run_id
        metrics = {f"test_{name}": score for name, score in result.test_scores.items()}
        metrics["best_cv_score"] = result.cv_score
        metrics["test_score"] = result.test_score
        metrics["n_fits"] = result.n_fits
        best_params = result.best_params or {}
        params = {f"best_{name}": value for name, value in best_params.items()}
        self._log_values(run_id, params, metrics)

        self._client.set_tag(run_id, "metric", result.metric)
        self._client.set_tag(run_id, "estimator", result.model)
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "report.html")
            result.report(report)
            self._client.log_artifact(run_id, str(report))

    def _close_parent(self, result: Result) -> None:
        run_id = self._parent.run_id
        if result.best_index is None and result.stopped != "interrupted":
            status = "FAILED"
        else:
            status = _STATUSES.get(result.stopped, "FAILED")
        self._client.set_terminated(run_id, status)

        # MLflow's random names for runs would repeat, as each search restores the state of the global generator.
        self._client.update_run(run_id, name=f"{result.model} {run_id[:6]}")

    def _log_values(self, run_id: str, params: Mapping[str, Any], metrics: Mapping[str, float | None]) -> None:
        """Log parameters and metrics in one request, leaving out any metric that isn't a finite number."""
        from mlflow.entities import Metric, Param

        now_in_ms = int(1000 * time.time())
        mlflow_metrics = []
        for name, value in metrics.items():
            if value is not None and math.isfinite(value):
                mlflow_metrics.append(Metric(_valid_name(name), float(value), timestamp=now_in_ms, step=0))
        mlflow_params = []
        for name, param in params.items():
            mlflow_params.append(Param(_valid_name(name), str(param)[:_LONGEST_PARAM]))
        self._client.log_batch(run_id, metrics=mlflow_metrics, params=mlflow_params)


def _valid_name(name: str) -> str:
    """Return a name without the characters that MLflow refuses."""
    return re.sub(r"[^\w\- ]", "_", name)[:_LONGEST_NAME]
