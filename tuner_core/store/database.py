"""Write a run to a store, and take from it the outcomes that earlier runs left."""

import json
import math
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tuner_core.basics.errors import SearchError
from tuner_core.probes.probe import ProbeFit, Reading
from tuner_core.store import probes
from tuner_core.store.connection import Location, open_to_write, refusing
from tuner_core.store.encoding import decode_outcome, dumps, encode_course, encode_outcome
from tuner_core.store.identity import VERSIONS, Identity
from tuner_core.store.reading import latest_summary, winning_scores
from tuner_core.trials.outcomes import Outcome
from tuner_core.trials.trial import Trial
from tuner_core.worker.driver_readings import DriverReadings
from tuner_core.worker.job import Job

# Commits may wait for the disk for this share of a search's time, plus these seconds.
_SYNC_SHARE = 0.1
_SYNC_GRACE = 0.2
_PROBES_DIFFER = "what a small fit gives (has a file, variable, setting or the order of a set changed?)"
_DELETE_CELL = "DELETE FROM cells WHERE problem = ? AND key = ? AND fraction = ? AND split = ?"

_CellId = tuple[int, str, float, int]  # The problem, the key, the fraction and the split.


class Store:
    """One run's access to a store. A *run* is one call of a search, and making a `Store` adds one to the file.

    Outcomes are filed under a *problem*: the fingerprints of all that scores depend on, besides a candidate's
    parameters. Fingerprints can miss something, such as a file that the estimator reads. So a problem's stored probes
    are run again first, and if one now gives another result, this run starts a new *variant* of the problem.

    Parameters
    ----------
    summary : mapping
        What is known of the run at its start. `summarise` replaces it.
    reference : DriverReadings
        Runs probes in this process. A probe's *reading* is a few figures that sum up its predictions and scores.

    Attributes
    ----------
    changed : list of str
        If the file holds other searches but not this one: which fingerprints differ from the nearest one's.
    previous_summary : dict
        The summary of this problem's latest earlier run. It is empty if there is none.
    earlier_runs : list of (int, float)
        For each earlier run of this problem that has a winner: its index among the file's runs, and that winner's mean
        score.
    probes : dict
        By id, the probes that hold for this run: stored ones that gave the same reading again, and those it has added.
    """

    def __init__(self, path: Location, job: Job, summary: Mapping[str, Any], reference: DriverReadings) -> None:
        self._path = path
        self._fit_timeout = job.fit_timeout
        self._needs_row_losses = job.gives_row_losses
        self._identity = Identity(job)
        self._stored_keys: dict[str, str] = {}  # This maps an announced trial's key to its key in the file.
        self._written_cells: list[_CellId] = []
        self._opened_at = time.monotonic()
        self._sync_seconds = 0.0
        self.probes: dict[int, ProbeFit] = {}
        self.changed: list[str] = []
        self._db = open_to_write(path)
        try:
            fingerprints = self._find_problem(reference)
            self._begin_run(fingerprints, summary)
        except BaseException:
            self.close()
            raise

    def _find_problem(self, reference: DriverReadings) -> str:
        """Return the fingerprints of the stored problem whose scores hold for this search, or else of a new one.

        It also sets `probes` for a stored problem, and `changed` for a new one.
        """
        with refusing(self._path):
            rows = self._db.execute("SELECT id, fingerprints FROM problems ORDER BY id DESC").fetchall()
            problems = {problem: json.loads(text) for problem, text in rows}

        own = self._identity.problem
        differences = []
        n_variants = 0
        for problem, fingerprints in problems.items():
            differing = [name for name in own if fingerprints.get(name) != own[name]]
            if differing:
                differences.append(differing)
                continue
            confirmed = self._confirmed_probes(problem, reference)
            if confirmed is not None:
                self.probes = confirmed
                return json.dumps(fingerprints, sort_keys=True)
            n_variants += 1

        if n_variants:
            self.changed = [_PROBES_DIFFER]
        elif differences:
            self.changed = min(differences, key=len)
        if VERSIONS in self.changed:  # Other versions may make the other fingerprints differently.
            self.changed = [VERSIONS]
        return json.dumps({**own, "variant": n_variants}, sort_keys=True)

    def _confirmed_probes(self, problem: int, reference: DriverReadings) -> dict[int, ProbeFit] | None:
        """Run a problem's probes again, and return them by id, or None if any gives another reading."""
        runnable = []
        with refusing(self._path):
            rows = self._db.execute("SELECT id, fit, reading FROM probes WHERE problem = ?", (problem,)).fetchall()
            for probe_id, fit_text, reading_text in rows:
                fit = probes.to_fit(fit_text, self._identity)
                if fit is not None:  # It is None if its parameters hold an object that this search's space lacks.
                    runnable.append((probe_id, fit, reading_text))

        confirmed = {}
        for probe_id, fit, reading_text in runnable:
            if not probes.still_holds(fit, reading_text, reference):
                return None
            confirmed[probe_id] = fit
        return confirmed

    def _begin_run(self, fingerprints: str, summary: Mapping[str, Any]) -> None:
        with self._transaction() as db:
            db.execute("INSERT OR IGNORE INTO problems (fingerprints) VALUES (?)", (fingerprints,))
            (self._problem,) = db.execute("SELECT id FROM problems WHERE fingerprints = ?", (fingerprints,)).fetchone()
            self.previous_summary = latest_summary(db, self._problem)
            self.earlier_runs = winning_scores(db, self._problem)
            row = (self._problem, time.time(), dumps(summary))
            self._run = db.execute("INSERT INTO runs (problem, started, summary) VALUES (?, ?, ?)", row).lastrowid

    def add_probe(self, fit: ProbeFit, reading: Reading) -> int:
        """Write a probe with the driver's reading, and return its id."""
        fit_text, reading_text = probes.to_row(fit, reading, self._identity)
        row = (self._problem, fit_text, reading_text)
        with self._transaction() as db:
            probe_id = db.execute("INSERT INTO probes (problem, fit, reading) VALUES (?, ?, ?)", row).lastrowid
        assert probe_id is not None
        self.probes[probe_id] = fit
        return probe_id

    def discard_outcomes(self) -> None:
        """Delete this run's trials and the outcomes that it has written, as its workers have proved wrong."""
        with self._transaction() as db:
            db.executemany(_DELETE_CELL, self._written_cells)
            db.execute("DELETE FROM trials WHERE run = ?", (self._run,))
        self._written_cells = []

    def announce(self, trials: Sequence[Trial]) -> None:
        """List new trials under this run, so that the run can be read before it ends."""
        rows = []
        for trial in trials:
            if trial.key not in self._stored_keys:
                self._stored_keys[trial.key] = self._identity.key(trial)
            if not trial.has_begun:
                stored_key = self._stored_keys[trial.key]
                rows.append((self._run, trial.number, stored_key, trial.family, dumps(trial.params)))
        with self._transaction() as db:
            # The last two columns are `course` and `finished`, which `summarise` fills in.
            db.executemany("INSERT OR IGNORE INTO trials VALUES (?, ?, ?, ?, ?, NULL, 0)", rows)

    def update_params(self, trial: Trial) -> None:
        """Write the parameters of an announced trial again, now that its boosting rounds are known."""
        row = (dumps(trial.params), self._run, trial.number)
        with self._transaction() as db:
            db.execute("UPDATE trials SET params = ? WHERE run = ? AND number = ?", row)

    def fetch(self, trials: Sequence[Trial], fraction: float) -> list[Outcome]:
        """Return the stored outcomes of announced trials, as far as this search can reuse them."""
        query = "SELECT split, outcome FROM cells WHERE problem = ? AND key = ? AND fraction = ?"
        outcomes = []
        with refusing(self._path):
            for trial in trials:
                stored_key = self._stored_keys[trial.key]
                rows = self._db.execute(query, (self._problem, stored_key, fraction)).fetchall()
                for split, text in rows:
                    cell = json.loads(text)
                    if self._is_reusable(cell):
                        outcomes.append(decode_outcome(trial.number, split, cell))
        return outcomes

    def _is_reusable(self, cell: Mapping[str, Any]) -> bool:
        """Tell whether a stored cell is what this search would get by running it."""
        are_probes_confirmed = all(probe_id in self.probes for probe_id in cell.get("probes", ()))
        # A cell that timed out is stored with its time limit, as it might succeed under a longer one.
        present_limit = self._fit_timeout or math.inf
        had_enough_time = cell.get("limit", math.inf) >= present_limit
        lacks_row_losses = self._needs_row_losses and "row_losses" not in cell and "error" not in cell
        was_machines_fault = cell.get("transient")
        return are_probes_confirmed and had_enough_time and not lacks_row_losses and not was_machines_fault

    def append(self, outcomes: Sequence[tuple[str, Outcome]], fraction: float) -> None:
        """Write outcomes, given as pairs of the trial's key and the outcome."""
        cell_ids = []
        rows = []
        for key, outcome in outcomes:
            cell_id = self._cell_id(key, fraction, outcome.split)
            cell_ids.append(cell_id)
            rows.append((*cell_id, encode_outcome(outcome, self._fit_timeout)))
        with self._transaction() as db:
            db.executemany("INSERT OR REPLACE INTO cells VALUES (?, ?, ?, ?, ?)", rows)
        self._written_cells += cell_ids

    def remove(self, cells: Sequence[tuple[str, int]], fraction: float) -> None:
        """Delete outcomes, given as pairs of the trial's key and the split."""
        cell_ids = [self._cell_id(key, fraction, split) for key, split in cells]
        with self._transaction() as db:
            db.executemany(_DELETE_CELL, cell_ids)

    def _cell_id(self, key: str, fraction: float, split: int) -> _CellId:
        return self._problem, self._stored_keys[key], fraction, split

    def summarise(self, summary: Mapping[str, Any], trials: Sequence[Trial]) -> None:
        """Write how the run ended."""
        rows = ((encode_course(trial), trial.finished, self._run, trial.number) for trial in trials)
        self._sync_seconds = 0.0  # This makes the last commit wait for the disk.
        with self._transaction() as db:
            db.executemany("UPDATE trials SET course = ?, finished = ? WHERE run = ? AND number = ?", rows)
            db.execute("UPDATE runs SET summary = ? WHERE id = ?", (dumps(summary), self._run))

    def close(self) -> None:
        """Release the file, and let a later search in this process resume even if fits changed the user's variables."""
        self._db.close()
        self._identity.settle()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        # Every commit reaches the file, which is all that a kill needs. Waiting for the disk, against a power cut,
        # takes longer than a tiny fit, so a search of such fits waits only for some commits.
        start = time.monotonic()
        allowed_sync_seconds = _SYNC_GRACE + _SYNC_SHARE * (start - self._opened_at)
        waits_for_disk = self._sync_seconds < allowed_sync_seconds
        mode = "FULL" if waits_for_disk else "OFF"
        try:
            self._db.execute(f"PRAGMA synchronous = {mode}")
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield self._db
            if waits_for_disk:
                self._sync_seconds += time.monotonic() - start
        except sqlite3.Error as error:
            raise SearchError(
                f"Can't write to the store {self._path}: {error}. If the disk is full, free some space and run the "
                "same call again: what was stored is safe."
            ) from error
