"""Read runs back from a store.

A *run* is one call of a search. Runs with the same data, folds, estimator and scoring have the same *problem*, and
share its cells. So when a run ends, it stores each trial's *course*: where the trial stood after each round, and which
splits it had in this run.
"""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tuner_core.basics.errors import SearchError
from tuner_core.store.connection import Location, snapshot
from tuner_core.store.encoding import decode_limit, decode_outcome
from tuner_core.trials.trial import Trial, TrialLog

_Cells = Iterable[tuple[float, int, str]]  # Each has a fraction of the rows, a split, and the outcome as JSON.


class Run(NamedTuple):
    """What a store holds of one run. `problem` is the id of its problem, and `started` is by `time.time`."""

    problem: int
    started: float
    summary: dict[str, Any]
    trials: list[Trial]


class _TrialRow(NamedTuple):
    """A row of the table of trials. `params` and `course` are JSON, and `course` is None until the run has ended."""

    number: int
    key: str
    family: int
    params: str
    course: str | None
    finished: float


def read_runs(path: Location, only: int | None = None) -> list[Run]:
    """Return the runs in the order in which they began, or `only` the one at that place."""
    with snapshot(path) as db:
        rows = db.execute("SELECT id, problem, started, summary FROM runs ORDER BY id").fetchall()
        if only is not None:
            _check_place(only, len(rows), path)
            rows = [rows[only]]
        return [_read_run(db, *row) for row in rows]


def latest_summary(db: sqlite3.Connection, problem: int) -> dict[str, Any]:
    """Return the summary of a problem's latest run, which is empty if it has had none."""
    row = db.execute("SELECT summary FROM runs WHERE problem = ? ORDER BY id DESC", (problem,)).fetchone()
    if row is None:
        return {}
    (text,) = row
    summary: dict[str, Any] = json.loads(text)
    return summary


def winning_scores(db: sqlite3.Connection, problem: int) -> list[tuple[int, float]]:
    """Return the place of each of a problem's runs that has a complete winner, with the winner's mean score."""
    scores = []
    runs = db.execute("SELECT id, problem, summary FROM runs ORDER BY id").fetchall()
    for place, (run, run_problem, summary_text) in enumerate(runs):
        if run_problem != problem:
            continue
        score = _winning_score(db, run, json.loads(summary_text))
        if score is not None:
            scores.append((place, score))
    return scores


def _winning_score(db: sqlite3.Connection, run: int, summary: Mapping[str, Any]) -> float | None:
    best_index = summary.get("best_index")
    if best_index is None:
        return None

    # `best_index` counts the trials that have begun, which are those with a round.
    query = "SELECT course FROM trials WHERE run = ? AND json_array_length(course, '$.rounds') ORDER BY number"
    row = db.execute(f"{query} LIMIT 1 OFFSET ?", (run, best_index)).fetchone()
    if row is None:
        return None

    (course_text,) = row
    fraction, n_folds, score = json.loads(course_text)["rounds"][-1]
    if n_folds == summary["n_splits"] and fraction == 1:
        return float(score)
    return None


def _check_place(place: int, n_runs: int, path: Location) -> None:
    if n_runs == 0:
        raise SearchError(f"The store {path} holds no search yet.")
    if not -n_runs <= place < n_runs:
        raise ValueError(f"The store {path} has no run {place}: its runs are 0 to {n_runs - 1}, and -1 is the latest.")


def _read_run(db: sqlite3.Connection, run: int, problem: int, started: float, summary_text: str) -> Run:
    summary = json.loads(summary_text)
    summary["limits"] = [decode_limit(stored) for stored in summary.get("limits", ())]

    trials = []
    query = "SELECT number, key, family, params, course, finished FROM trials WHERE run = ? ORDER BY number"
    for row in db.execute(query, (run,)):
        trial = _read_trial(db, problem, summary, _TrialRow(*row))
        if trial.has_begun:
            trials.append(trial)
    return Run(problem, started, summary, trials)


def _read_trial(db: sqlite3.Connection, problem: int, summary: Mapping[str, Any], row: _TrialRow) -> Trial:
    """Return a trial with the outcomes that it had in its run. Cells are shared by all runs of a problem."""
    log = TrialLog(summary["metric"], summary["n_splits"], finished=row.finished, limits=summary["limits"])
    log.is_pending = summary["stopped"] in ("unfinished", "interrupted")
    key, _, _ = row.key.partition("\n")  # Any further lines name the code behind the objects among its parameters.
    trial = Trial(row.number, json.loads(row.params), key, row.family, log)

    course = json.loads(row.course) if row.course else None
    if course:
        _fill_from_course(log, course, _cells_of(db, problem, row.key), row.number)
    elif summary["stopped"] == "unfinished":
        _fill_from_all_cells(log, trial, _cells_of(db, problem, row.key))
    # Otherwise the run ended before this trial began, so any cells of it are another run's.
    return trial


def _cells_of(db: sqlite3.Connection, problem: int, key: str) -> _Cells:
    return db.execute("SELECT fraction, split, outcome FROM cells WHERE problem = ? AND key = ?", (problem, key))


def _fill_from_course(log: TrialLog, course: Mapping[str, Any], cells: _Cells, number: int) -> None:
    """Fill in a trial of a run that has ended. Its course says which cells it had, as other runs may add more."""
    log.rounds = [(fraction, n_folds, float(score)) for fraction, n_folds, score in course["rounds"]]
    log.order = course["done"]  # These are the splits that it had, those of earlier rounds first.
    if not log.rounds:
        return

    last_fraction, _, _ = log.rounds[-1]
    for fraction, split, text in cells:
        if fraction == last_fraction and split in log.order:
            log.add(decode_outcome(number, split, json.loads(text)), fraction)


def _fill_from_all_cells(log: TrialLog, trial: Trial, cells: _Cells) -> None:
    """Fill in a trial of a run that is still going, or was killed. Without a course, its cells count as one round."""
    for fraction, split, text in cells:
        log.add(decode_outcome(trial.number, split, json.loads(text)), fraction)
    if not trial.has_begun:
        return

    # The summary was written before any fit could show that a scoring function returns several metrics.
    metrics = [name.removeprefix("test_") for name in trial.columns if name.startswith("test_")]
    if metrics and log.metric not in metrics:
        log.metric = metrics[0]
    log.rounds = [(trial.fraction, len(trial.splits), trial.mean_score)]
