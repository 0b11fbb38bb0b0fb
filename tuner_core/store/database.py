"""Write a run to a store, and take from it the outcomes that earlier runs left."""

import json
import math
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tuner_core.basics.errors import SearchError
from tuner_core.probes.probe import ProbeFit
from tuner_core.probes.readings import Reading
from tuner_core.store import probes
from tuner_core.store.connection import Location, open_to_write, refusing
from tuner_core.store.encoding import dumps, to_cell, to_outcome
from tuner_core.store.identity import VERSIONS, Identity
from tuner_core.store.reading import winning_scores
from tuner_core.trials.outcomes import Outcome
from tuner_core.trials.trial import Trial
from tuner_core.worker.job import Job
from tuner_core.worker.reference import DriverReadings

_SYNC_SHARE = 0.1  # of a search's time, that commits may spend waiting for the disk
_SYNC_GRACE = 0.2  # seconds that they may wait besides
_BEHAVIOUR = "what a small fit gives (has a file, variable, setting or the order of a set changed?)"
_DELETE_CELL = "DELETE FROM cells WHERE problem = ? AND key = ? AND fraction = ? AND split = ?"


class Store:
    """One run's access to a store.

    Attributes
    ----------
    changed : list of str
        If the file holds other searches but not this one: which fingerprints differ from the nearest one's.
    earlier : dict
        The summary of this search's latest earlier run, if it has one.
    earlier_runs : list of (int, float)
        The place of each earlier run of this problem, and its winner's mean score.
    probes : dict
        By their ids, the stored probes of this problem that have just given their readings again.
    """

    def __init__(self, path: Location, job: Job, summary: Mapping[str, Any], reference: DriverReadings) -> None:
        self._path = path
        self._fit_timeout = job.fit_timeout
        self._needs_row_losses = job.gives_row_losses
        self._identity = Identity(job)
        self._keys: dict[str, str] = {}  # from the key of each announced trial to that of its cells
        self._written: list[tuple[int, str, float, int]] = []
        self._opened = time.monotonic()
        self._waited = 0.0
        self.probes: dict[int, ProbeFit] = {}
        self.changed: list[str] = []
        self._db = open_to_write(path)
        try:
            self._begin_run(self._find_problem(reference), summary)
        except BaseException:
            self.close()
            raise

    def _find_problem(self, reference: DriverReadings) -> str:
        """Return the fingerprints of the stored problem whose scores hold for this search, or else of a new one."""
        with refusing(self._path):
            rows = self._db.execute("SELECT id, fingerprints FROM problems ORDER BY id DESC").fetchall()
            problems = {problem: json.loads(text) for problem, text in rows}
        own = self._identity.problem
        gaps = {problem: [name for name in own if other.get(name) != own[name]] for problem, other in problems.items()}
        alike = [problem for problem in problems if not gaps[problem]]
        for problem in alike:
            probes = self._confirmed_probes(problem, reference)
            if probes is not None:
                self.probes = probes
                return json.dumps(problems[problem], sort_keys=True)
        self.changed = [_BEHAVIOUR] if alike else min(gaps.values(), key=len, default=[])
        if VERSIONS in self.changed:  # the other digests may then be made in another way
            self.changed = [VERSIONS]
        return json.dumps({**own, "variant": len(alike)}, sort_keys=True)

    def _confirmed_probes(self, problem: int, reference: DriverReadings) -> dict[int, ProbeFit] | None:
        """Run a problem's probes again, as far as this search has their objects. Return None if any differs."""
        with refusing(self._path):
            rows = self._db.execute("SELECT id, fit, reading FROM probes WHERE problem = ?", (problem,)).fetchall()
            stored = [(number, probes.to_fit(fit, self._identity), reading) for number, fit, reading in rows]
        confirmed = {}
        for number, fit, reading in stored:
            if fit is None:
                continue
            if not probes.still_holds(fit, reading, reference):
                return None
            confirmed[number] = fit
        return confirmed

    def _begin_run(self, fingerprints: str, summary: Mapping[str, Any]) -> None:
        with self._transaction() as db:
            db.execute("INSERT OR IGNORE INTO problems (fingerprints) VALUES (?)", (fingerprints,))
            (self._problem,) = db.execute("SELECT id FROM problems WHERE fingerprints = ?", (fingerprints,)).fetchone()
            query = "SELECT summary FROM runs WHERE problem = ? ORDER BY id DESC"
            self.earlier: dict[str, Any] = json.loads((db.execute(query, (self._problem,)).fetchone() or ["{}"])[0])
            self.earlier_runs = winning_scores(db, self._problem)
            row = self._problem, time.time(), dumps(summary)
            self._run = db.execute("INSERT INTO runs (problem, started, summary) VALUES (?, ?, ?)", row).lastrowid

    def add_probe(self, fit: ProbeFit, reading: Reading) -> int:
        """Write a probe with the driver's reading, and return its id."""
        row = self._problem, *probes.to_row(fit, reading, self._identity)
        with self._transaction() as db:
            number = db.execute("INSERT INTO probes (problem, fit, reading) VALUES (?, ?, ?)", row).lastrowid
        assert number is not None
        self.probes[number] = fit
        return number

    def take_back(self) -> None:
        """Delete this run's trials and the outcomes that it has written, as its workers have proved wrong."""
        with self._transaction() as db:
            db.executemany(_DELETE_CELL, self._written)
            db.execute("DELETE FROM trials WHERE run = ?", (self._run,))
        self._written = []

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

    def restate(self, trial: Trial) -> None:
        """Write the parameters of an announced trial again, now that its rounds are known."""
        row = dumps(trial.params), self._run, trial.number
        with self._transaction() as db:
            db.execute("UPDATE trials SET params = ? WHERE run = ? AND number = ?", row)

    def fetch(self, trials: Sequence[Trial], fraction: float) -> list[Outcome]:
        """Return announced trials' outcomes, as far as they answer for this search."""
        query = "SELECT split, outcome FROM cells WHERE problem = ? AND key = ? AND fraction = ?"
        outcomes = []
        with refusing(self._path):
            for trial in trials:
                for split, text in self._db.execute(query, (self._problem, self._keys[trial.key], fraction)).fetchall():
                    cell = json.loads(text)
                    if self._answers(cell):
                        outcomes.append(to_outcome(trial.number, split, cell))
        return outcomes

    def _answers(self, cell: Mapping[str, Any]) -> bool:
        """Tell whether a cell holds: its probes are confirmed, and neither the machine nor a lower limit spoilt it."""
        is_vouched_for = all(number in self.probes for number in cell.get("probes", ()))
        had_time = cell.get("limit", math.inf) >= (self._fit_timeout or math.inf)
        is_whole = not self._needs_row_losses or "row_losses" in cell or "error" in cell
        return is_vouched_for and had_time and is_whole and not cell.get("transient")

    def append(self, outcomes: Sequence[tuple[str, Outcome]], fraction: float) -> None:
        """Write outcomes, each after its trial's key."""
        rows = [
            (self._problem, self._keys[key], fraction, one.split, to_cell(one, self._fit_timeout))
            for key, one in outcomes
        ]
        with self._transaction() as db:
            db.executemany("INSERT OR REPLACE INTO cells VALUES (?, ?, ?, ?, ?)", rows)
        self._written += [row[:4] for row in rows]

    def remove(self, cells: Sequence[tuple[str, int]], fraction: float) -> None:
        """Delete outcomes, given each one's trial key and split."""
        rows = [(self._problem, self._keys[key], fraction, split) for key, split in cells]
        with self._transaction() as db:
            db.executemany(_DELETE_CELL, rows)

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
