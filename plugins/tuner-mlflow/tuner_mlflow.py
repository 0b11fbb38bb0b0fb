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
_RESULT_NAMES = (_SEARCH_TAG, "metric", "estimator", "n_fits", "report.html")
_ENDINGS = {"finished": "FINISHED", "patience": "FINISHED", "time": "FINISHED", "interrupted": "KILLED"}

_lock = threading.Lock()
_searches: dict[int, "_Search"] = {}  # by thread. A search within a fit belongs to the one around it.
_no_autolog = ExitStack()


@hookimpl
def tuner_event(event: Event) -> None:
    """Follow the searches of a program that has imported MLflow."""
    thread = threading.get_ident()
    is_wanted = "mlflow" in sys.modules and os.environ.get("TUNER_MLFLOW") != "0"
    if event.kind == "start" and is_wanted and thread not in _searches:
        _begin(thread, event.search)
    search = _searches.get(thread)
    if search is None or search.number != event.search:
        return
    try:
        search.hear(event)
    finally:
        if event.kind == "end":
            _end(thread)


def _begin(thread: int, number: int) -> None:
    from mlflow.utils.autologging_utils import disable_autologging

    with _lock:
        if not _searches:  # autolog would make an unrelated run of each fit
            _no_autolog.enter_context(disable_autologging())
        _searches[thread] = _Search(number)


def _end(thread: int) -> None:
    with _lock:
        del _searches[thread]
        if not _searches:
            _no_autolog.close()


class _Search:
    """The runs of one search. If MLflow fails, the search goes on without it."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._parent: Any = None
        self._is_ours = self._has_failed = False

    def hear(self, event: Event) -> None:
        if event.kind == "start":
            self._attempt(self._open_parent)
        elif event.trial is not None and not self._has_failed:
            self._attempt(self._log_trial, event.trial)
        elif event.kind == "end" and self._parent is not None:  # The fault may have passed.
            self._attempt(self._log_result, event.result)
            if self._is_ours:
                self._attempt(self._close_parent, event.result)

    def _attempt(self, step: Callable[..., None], *arguments: Any) -> None:
        try:
            step(*arguments)
        except Exception as error:  # Each of MLflow's stores has errors of its own.
            if not self._has_failed:
                logger.warning("The search goes on without MLflow, which failed: %r", error)
            self._has_failed = True

    def _open_parent(self) -> None:
        """Log to the active run, if that has room. A run of our own is never left as the active one."""
        import mlflow

        self._client = mlflow.MlflowClient()
        active = mlflow.active_run()
        # `mlflow run` names the user's run in this variable, and the next `start_run` would take it.
        users_id = active.info.run_id if active else os.environ.get("MLFLOW_RUN_ID")
        users_run = self._client.get_run(users_id) if users_id else None
        if users_run is None:
            with mlflow.start_run() as run:  # which knows the current experiment
                self._parent, self._is_ours = run.info, True
            self._client.update_run(run.info.run_id, status="RUNNING")
        elif active and self._has_room(users_run):
            self._parent = users_run.info
        else:
            run = self._client.create_run(users_run.info.experiment_id, tags={"mlflow.parentRunId": users_id})
            self._parent, self._is_ours = run.info, True
        self._client.set_tag(self._parent.run_id, _SEARCH_TAG, "true")

    def _has_room(self, run: Any) -> bool:
        """Tell whether the result can go into a run without overwriting anything."""
        names = {*run.data.tags, *run.data.params, *run.data.metrics}
        names |= {artifact.path for artifact in self._client.list_artifacts(run.info.run_id)}
        return not any(name in _RESULT_NAMES or name.startswith(("best_", "test_")) for name in names)

    def _log_trial(self, trial: Trial) -> None:
        tags = {"mlflow.parentRunId": self._parent.run_id, "status": trial.status}
        if trial.error:
            tags["error"] = trial.error[-5000:]
        run = self._client.create_run(self._parent.experiment_id, tags=tags, run_name=f"trial {trial.number}").info
        means = {f"mean_{name}": trial.mean(name) for name in trial.columns}
        try:
            self._log(run.run_id, trial.params, means | {"folds": len(trial.splits), "fraction": trial.fraction})
        finally:
            self._client.set_terminated(run.run_id, "FAILED" if trial.status == "failed" else "FINISHED")

    def _log_result(self, result: Result) -> None:
        scores = {f"test_{name}": score for name, score in result.test_scores.items()}
        scores |= {"best_cv_score": result.cv_score, "test_score": result.test_score, "n_fits": result.n_fits}
        best = {f"best_{name}": value for name, value in (result.best_params or {}).items()}
        self._log(self._parent.run_id, best, scores)
        self._client.set_tag(self._parent.run_id, "metric", result.metric)
        self._client.set_tag(self._parent.run_id, "estimator", result.model)
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "report.html")
            result.report(report)
            self._client.log_artifact(self._parent.run_id, str(report))

    def _close_parent(self, result: Result) -> None:
        run = self._parent.run_id
        has_winner = result.best_index is not None or result.stopped == "interrupted"
        self._client.set_terminated(run, _ENDINGS.get(result.stopped, "FAILED") if has_winner else "FAILED")
        # MLflow's random names repeat, as a search puts the global generator back.
        self._client.update_run(run, name=f"{result.model} {run[:6]}")

    def _log(self, run: str, params: Mapping[str, Any], metrics: Mapping[str, float | None]) -> None:
        from mlflow.entities import Metric, Param

        now = int(1000 * time.time())
        known = {name: value for name, value in metrics.items() if value is not None and math.isfinite(value)}
        self._client.log_batch(
            run,
            metrics=[Metric(_key(name), float(value), now, 0) for name, value in known.items()],
            params=[Param(_key(name), str(value)[:6000]) for name, value in params.items()],
        )


def _key(name: str) -> str:
    return re.sub(r"[^\w\- ]", "_", name)[:250]  # MLflow refuses other characters
