"""Read a run back from a store."""

import json
import sqlite3
from collections.abc import Mapping
from typing import Any

from tuner_core.errors import SearchError
from tuner_core.store.connection import Location, snapshot
from tuner_core.store.encoding import to_outcome
from tuner_core.trials import Trial, TrialLog


def read_latest(path: Location) -> tuple[dict[str, Any], list[Trial]]:
    """Return the summary and the trials of the run that began last."""
    with snapshot(path) as db:
        run = db.execute("SELECT id, problem, summary FROM runs ORDER BY id DESC").fetchone()
        if run is None:
            raise SearchError(f"The store {path} holds no search yet.")
        summary = json.loads(run[2])
        query = "SELECT number, key, family, params, course, finished FROM trials WHERE run = ? ORDER BY number"
        trials = [_read_trial(db, run[1], summary, *row) for row in db.execute(query, run[:1])]
    return summary, [trial for trial in trials if trial.fraction]


def _read_trial(db: sqlite3.Connection, problem: int, summary: Mapping[str, Any], *row: Any) -> Trial:
    number, key, family, params, course_text, finished = row
    log = TrialLog(summary["metric"], summary["n_splits"], finished=finished)
    trial = Trial(number, json.loads(params), key.partition("\n")[0], family, log)
    course = json.loads(course_text or "null")
    if course:
        log.rounds = [(fraction, folds, float(score)) for fraction, folds, score in course["rounds"]]
    query = "SELECT fraction, split, outcome FROM cells WHERE problem = ? AND key = ?"
    for fraction, split, text in db.execute(query, (problem, key)):
        # Another run may have taken the same candidate further.
        if not course or (log.rounds and fraction == log.rounds[-1][0] and split in course["done"]):
            log.add(to_outcome(number, split, json.loads(text)), fraction)
    if not course and trial.fraction:
        scored = [name.removeprefix("test_") for name in trial.columns if name.startswith("test_")]
        if scored and log.metric not in scored:  # a function that returns several
            log.metric = scored[0]
        log.rounds = [(trial.fraction, len(trial.splits), trial.mean_score)]
    return trial
