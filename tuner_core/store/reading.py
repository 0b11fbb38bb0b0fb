"""Read runs back from a store."""

import json
import sqlite3
from collections.abc import Mapping
from typing import Any, NamedTuple

from tuner_core.basics.errors import SearchError
from tuner_core.store.connection import Location, snapshot
from tuner_core.store.encoding import to_limit, to_outcome
from tuner_core.trials.trial import Trial, TrialLog


class Run(NamedTuple):
    """One call's rows in a store. Runs with the same `problem` have the same data, folds, estimator and scoring."""

    problem: int
    started: float
    summary: dict[str, Any]
    trials: list[Trial]


def read_runs(path: Location, only: int | None = None) -> list[Run]:
    """Return the runs in the order in which they began, or `only` the one at that place."""
    with snapshot(path) as db:
        rows = db.execute("SELECT id, problem, started, summary FROM runs ORDER BY id").fetchall()
        if not rows and only is not None:
            raise SearchError(f"The store {path} holds no search yet.")
        if only is not None and not -len(rows) <= only < len(rows):
            raise ValueError(
                f"The store {path} has no run {only}: its runs are 0 to {len(rows) - 1}, and -1 is the latest."
            )
        return [_read_run(db, *row) for row in (rows if only is None else [rows[only]])]


def winning_scores(db: sqlite3.Connection, problem: int) -> list[tuple[int, float]]:
    """Return the place of each of a problem's runs that has a complete winner, with that one's mean score."""
    scores = []
    runs = db.execute("SELECT id, problem, summary FROM runs ORDER BY id").fetchall()
    for place, (run, its_problem, text) in enumerate(runs):
        summary = json.loads(text) if its_problem == problem else {}
        if summary.get("best_index") is None:
            continue
        # `best_index` counts the trials that have begun, which are those with a round.
        query = "SELECT course FROM trials WHERE run = ? AND json_array_length(course, '$.rounds') ORDER BY number"
        row = db.execute(f"{query} LIMIT 1 OFFSET ?", (run, summary["best_index"])).fetchone()
        if row is None:
            continue
        fraction, n_folds, score = json.loads(row[0])["rounds"][-1]
        if (fraction, n_folds) == (1, summary["n_splits"]):
            scores.append((place, float(score)))
    return scores


def _read_run(db: sqlite3.Connection, run: int, problem: int, started: float, text: str) -> Run:
    summary = json.loads(text)
    summary["limits"] = [to_limit(one) for one in summary.get("limits", ())]
    query = "SELECT number, key, family, params, course, finished FROM trials WHERE run = ? ORDER BY number"
    trials = [_read_trial(db, problem, summary, *row) for row in db.execute(query, (run,))]
    return Run(problem, started, summary, [trial for trial in trials if trial.fraction])


def _read_trial(db: sqlite3.Connection, problem: int, summary: Mapping[str, Any], *row: Any) -> Trial:
    number, key, family, params, course_text, finished = row
    log = TrialLog(summary["metric"], summary["n_splits"], finished=finished, limits=summary["limits"])
    log.is_pending = summary["stopped"] in ("unfinished", "interrupted")
    trial = Trial(number, json.loads(params), key.partition("\n")[0], family, log)
    course = json.loads(course_text or "null")
    if not course and summary["stopped"] != "unfinished":
        return trial  # The run ended before this trial began, so any cells of it are another run's.
    if course:
        log.rounds = [(fraction, folds, float(score)) for fraction, folds, score in course["rounds"]]
        log.order = course["done"]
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
