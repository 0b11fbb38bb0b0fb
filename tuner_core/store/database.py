"""Write a run to a store, and take from it the outcomes that earlier runs left."""

import json
import math
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tuner_core.errors import SearchError
from tuner_core.outcomes import Outcome
from tuner_core.store.connection import Location, open_to_write, refusing
from tuner_core.store.encoding import dumps, to_cell, to_outcome
from tuner_core.store.identity import Identity
from tuner_core.trials import Trial
from tuner_core.worker.job import Job

_SYNC_SHARE = 0.1  # of a search's time, that commits may spend waiting for the disk
_SYNC_GRACE = 0.2  # seconds that they may wait besides


class Store:
    """One run's access to a store.

    Attributes
    ----------
    changed : list of str
        If the file holds other searches but not this one: which fingerprints differ from the nearest one's.
    earlier : dict
        The summary of this search's latest earlier run, if it has one.
    """

    def __init__(self, path: Location, job: Job, summary: Mapping[str, Any]) -> None:
        self._path, self._fit_timeout = path, job.fit_timeout
        self._identity = Identity(job)
        self._keys: dict[str, str] = {}  # from the key of each announced trial to that of its cells
        self._opened, self._waited = time.monotonic(), 0.0
        self._db = open_to_write(path)
        fingerprints = self._identity.problem
        with self._transaction() as db:
            text = json.dumps(fingerprints, sort_keys=True)
            others = [json.loads(row[0]) for row in db.execute("SELECT fingerprints FROM problems")]
            gaps = ([name for name in fingerprints if other.get(name) != fingerprints[name]] for other in others)
            self.changed: list[str] = min(gaps, key=len, default=[])
            db.execute("INSERT OR IGNORE INTO problems (fingerprints) VALUES (?)", (text,))
            (self._problem,) = db.execute("SELECT id FROM problems WHERE fingerprints = ?", (text,)).fetchone()
            query = "SELECT summary FROM runs WHERE problem = ? ORDER BY id DESC"
            self.earlier: dict[str, Any] = json.loads((db.execute(query, (self._problem,)).fetchone() or ["{}"])[0])
            row = self._problem, time.time(), dumps(summary)
            self._run = db.execute("INSERT INTO runs (problem, started, summary) VALUES (?, ?, ?)", row).lastrowid

    def announce(self, trials: Sequence[Trial]) -> None:
        """List new trials under this run, so that it can be read while it is going."""
        self._keys |= {trial.key: self._identity.key(trial) for trial in trials if trial.key not in self._keys}
        rows = [
            (self._run, trial.number, self._keys[trial.key], trial.family, dumps(trial.params))
            for trial in trials
            if not trial.fraction
        ]
        with self._transaction() as db:
            db.executemany("INSERT OR IGNORE INTO trials VALUES (?, ?, ?, ?, ?, NULL, 0)", rows)

    def fetch(self, trials: Sequence[Trial], fraction: float) -> list[Outcome]:
        """Return announced trials' outcomes, except faults of the machine and timeouts under a lower limit."""
        query = "SELECT split, outcome FROM cells WHERE problem = ? AND key = ? AND fraction = ?"
        outcomes = []
        with refusing(self._path):
            for trial in trials:
                for split, text in self._db.execute(query, (self._problem, self._keys[trial.key], fraction)).fetchall():
                    cell = json.loads(text)
                    if not cell.get("transient") and cell.get("limit", math.inf) >= (self._fit_timeout or math.inf):
                        outcomes.append(to_outcome(trial.number, split, cell))
        return outcomes

    def append(self, outcomes: Sequence[tuple[str, Outcome]], fraction: float) -> None:
        """Write outcomes, each after its trial's key."""
        rows = [
            (self._problem, self._keys[key], fraction, one.split, to_cell(one, self._fit_timeout))
            for key, one in outcomes
        ]
        with self._transaction() as db:
            db.executemany("INSERT OR REPLACE INTO cells VALUES (?, ?, ?, ?, ?)", rows)

    def remove(self, cells: Sequence[tuple[str, int]], fraction: float) -> None:
        """Delete outcomes, given each one's trial key and split."""
        rows = [(self._problem, self._keys[key], fraction, split) for key, split in cells]
        with self._transaction() as db:
            db.executemany("DELETE FROM cells WHERE problem = ? AND key = ? AND fraction = ? AND split = ?", rows)

    def summarise(self, summary: Mapping[str, Any], trials: Sequence[Trial]) -> None:
        """Write how the run ended."""
        rows = (
            (dumps({"rounds": trial.rounds, "done": trial.splits_by_round}), trial.finished, self._run, trial.number)
            for trial in trials
        )
        self._waited = 0.0  # the last commit always waits for the disk
        with self._transaction() as db:
            db.executemany("UPDATE trials SET course = ?, finished = ? WHERE run = ? AND number = ?", rows)
            db.execute("UPDATE runs SET summary = ? WHERE id = ?", (dumps(summary), self._run))

    def close(self) -> None:
        """Release the file."""
        self._db.close()
        self._identity.settle()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        # Every commit reaches the file, which is all that a kill needs. Waiting for the disk, against a power cut,
        # takes longer than a tiny fit, so a search of such fits does it only for some commits.
        start = time.monotonic()
        sync = self._waited < _SYNC_GRACE + _SYNC_SHARE * (start - self._opened)
        try:
            self._db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'OFF'}")
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield self._db
            if sync:
                self._waited += time.monotonic() - start
        except sqlite3.Error as error:
            raise SearchError(
                f"Can't write to the store {self._path}: {error}. If the disk is full, free some space and run the "
                "same call again: what was stored is safe."
            ) from error
