"""The SQLite file that keeps each outcome. docs/resuming.md gives the format."""

import json
import math
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tuner_core.errors import SearchError, StoreRefused
from tuner_core.trials import Outcome, Trial, TrialLog
from tuner_core.values import as_text

FORMAT = 1
_APPLICATION_ID = 0x54554E52  # "TUNR"
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS problems (id INTEGER PRIMARY KEY, fingerprints TEXT NOT NULL UNIQUE);
CREATE TABLE IF NOT EXISTS cells (
    problem INTEGER, key TEXT, fraction REAL, split INTEGER, outcome TEXT NOT NULL,
    PRIMARY KEY (problem, key, fraction, split)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS runs (id INTEGER PRIMARY KEY, problem INTEGER, started REAL, summary TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS trials (
    run INTEGER, number INTEGER, key TEXT, family INTEGER, params TEXT, course TEXT, finished REAL,
    PRIMARY KEY (run, number)
) WITHOUT ROWID;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""

Location = str | os.PathLike[str]


class Store:
    """One run's access to a store.

    Attributes
    ----------
    changed : list of str
        If the file holds other searches but not this one: which fingerprints differ from the nearest one's.
    """

    def __init__(
        self, path: Location, fingerprints: Mapping[str, str], summary: Mapping[str, Any], fit_timeout: float | None
    ) -> None:
        self._path, self._fit_timeout = path, fit_timeout
        self._db = _connect(path, create=True)
        with self._transaction() as db:
            text = json.dumps(fingerprints, sort_keys=True)
            others = [json.loads(row[0]) for row in db.execute("SELECT fingerprints FROM problems")]
            gaps = ([name for name in fingerprints if other.get(name) != fingerprints[name]] for other in others)
            self.changed: list[str] = min(gaps, key=len, default=[])
            db.execute("INSERT OR IGNORE INTO problems (fingerprints) VALUES (?)", (text,))
            (self._problem,) = db.execute("SELECT id FROM problems WHERE fingerprints = ?", (text,)).fetchone()
            row = self._problem, time.time(), _dumps(summary)
            self._run = db.execute("INSERT INTO runs (problem, started, summary) VALUES (?, ?, ?)", row).lastrowid

    def announce(self, trials: Sequence[Trial]) -> None:
        """List new trials under this run, so that it can be read while it is going."""
        rows = [
            (self._run, trial.number, trial.key, trial.family, _dumps(trial.params))
            for trial in trials
            if not trial.fraction
        ]
        with self._transaction() as db:
            db.executemany("INSERT OR IGNORE INTO trials VALUES (?, ?, ?, ?, ?, NULL, 0)", rows)

    def fetch(self, trials: Sequence[Trial], fraction: float) -> list[Outcome]:
        """Return the stored outcomes of some trials, except timeouts that the present limit might not hit."""
        query = "SELECT split, outcome FROM cells WHERE problem = ? AND key = ? AND fraction = ?"
        outcomes = []
        with _reading(self._path):
            for trial in trials:
                for split, text in self._db.execute(query, (self._problem, trial.key, fraction)).fetchall():
                    cell = json.loads(text)
                    if cell.get("limit", math.inf) >= (self._fit_timeout or math.inf):
                        outcomes.append(_outcome(trial.number, split, cell))
        return outcomes

    def append(self, outcomes: Sequence[tuple[str, Outcome]], fraction: float) -> None:
        """Write outcomes, each after its trial's key."""
        rows = [(self._problem, key, fraction, one.split, self._cell(one)) for key, one in outcomes]
        with self._transaction() as db:
            db.executemany("INSERT OR REPLACE INTO cells VALUES (?, ?, ?, ?, ?)", rows)

    def _cell(self, outcome: Outcome) -> str:
        cell: dict[str, Any] = {"values": outcome.values}
        if outcome.error:
            cell |= {"error": outcome.error, "cause": outcome.cause}
        if outcome.cause == "timeout":
            cell["limit"] = self._fit_timeout
        if outcome.warnings:
            cell["warnings"] = outcome.warnings
        return _dumps(cell)

    def summarise(self, summary: Mapping[str, Any], trials: Sequence[Trial]) -> None:
        """Write how the run ended."""
        rows = (
            (_dumps({"rounds": trial.rounds, "done": trial.splits}), trial.finished, self._run, trial.number)
            for trial in trials
        )
        with self._transaction() as db:
            db.executemany("UPDATE trials SET course = ?, finished = ? WHERE run = ? AND number = ?", rows)
            db.execute("UPDATE runs SET summary = ? WHERE id = ?", (_dumps(summary), self._run))

    def close(self) -> None:
        """Release the file."""
        self._db.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield self._db
        except sqlite3.Error as error:
            raise SearchError(
                f"Can't write to the store {self._path}: {error}. If the disk is full, free some space and run the "
                "same call again: what was stored is safe."
            ) from error


def read_latest(path: Location) -> tuple[dict[str, Any], list[Trial]]:
    """Return the summary and the trials of the run that began last."""
    with closing(_connect(path, create=False)) as db, _reading(path):
        db.execute("BEGIN")  # one snapshot, although the search may be writing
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
    trial = Trial(number, json.loads(params), key, family, log)
    course = json.loads(course_text or "null")
    if course:
        log.rounds = [(fraction, folds, float(score)) for fraction, folds, score in course["rounds"]]
    query = "SELECT fraction, split, outcome FROM cells WHERE problem = ? AND key = ?"
    for fraction, split, text in db.execute(query, (problem, key)):
        # Another run may have taken the same candidate further.
        if not course or (log.rounds and fraction == log.rounds[-1][0] and split in course["done"]):
            log.add(_outcome(number, split, json.loads(text)), fraction)
    if not course and trial.fraction:
        scored = [name.removeprefix("test_") for name in trial.columns if name.startswith("test_")]
        if scored and log.metric not in scored:  # a function that returns several
            log.metric = scored[0]
        log.rounds = [(trial.fraction, len(trial.splits), trial.mean_score)]
    return trial


def _outcome(trial: int, split: int, cell: Mapping[str, Any]) -> Outcome:
    values = {name: float(value) for name, value in cell["values"].items()}
    warnings = tuple((category, message) for category, message in cell.get("warnings", ()))
    return Outcome(trial, split, values, cell.get("error"), cell.get("cause"), warnings)


def _dumps(value: Any) -> str:
    return json.dumps(_plain(value), separators=(",", ":"))


def _plain(value: Any) -> Any:
    """Reduce a value to strict JSON. NaN and the infinities become strings, and so does any other object."""
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        return _plain(value.item())
    return value if value is None or isinstance(value, int | str) else as_text(value)


def _connect(path: Location, create: bool) -> sqlite3.Connection:
    file = Path(path).expanduser().resolve()
    if not (file.parent.is_dir() if create else file.exists()):
        raise StoreRefused(f"The {'folder of the ' * create}store {path} doesn't exist.")
    with _reading(path):
        db = sqlite3.connect(file, timeout=60, isolation_level=None)
        try:
            _check(db, path, create)
            if create:
                _use_log(db)
        except BaseException:
            db.close()
            raise
    return db


def _check(db: sqlite3.Connection, path: Location, create: bool) -> None:
    """Refuse a file that isn't a sound store of a known format, before anything is written to it."""
    query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    application, version, n_tables = db.execute(query).fetchone()
    if create and (application, version, n_tables) == (0, 0, 0):
        db.executescript(_SCHEMA)
    elif application != _APPLICATION_ID:
        raise StoreRefused(f"{path} is not a Tuner store, and was left untouched. Choose another path.")
    elif version > FORMAT:
        raise StoreRefused(f"The store {path} has format {version}, newer than this Tuner's {FORMAT}. Upgrade Tuner.")
    elif (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(verdict)


def _use_log(db: sqlite3.Connection) -> None:
    """Switch to the write-ahead log, where a commit is cheap, survives a kill and doesn't block readers."""
    for attempts_left in reversed(range(100)):
        try:
            db.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:  # the switch doesn't wait for other processes by itself
            if not attempts_left or error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            time.sleep(0.05)
    db.execute("PRAGMA synchronous = NORMAL")


@contextmanager
def _reading(path: Location) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise StoreRefused(
            f"Can't open the store {path}: {error}. Check the path, its permissions and the disk."
        ) from error
    except (sqlite3.Error, json.JSONDecodeError, KeyError) as error:
        raise StoreRefused(
            f"{path} is corrupt or not a Tuner store ({error}), and was left untouched. Choose another path."
        ) from error
