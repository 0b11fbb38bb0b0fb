"""Open a store's SQLite file, or refuse it. docs/reference/resuming.md gives the format."""

import json
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tuner_core.basics.errors import StoreRefused

FORMAT = 1
_APPLICATION_ID = 0x54554E52  # These are the letters "TUNR".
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
# A store of an earlier release lacks this table, and gets it when it is next written to.
_PROBES = """
CREATE TABLE IF NOT EXISTS probes (id INTEGER PRIMARY KEY, problem INTEGER, fit TEXT NOT NULL, reading TEXT NOT NULL)
"""

Location = str | os.PathLike[str]


def open_to_write(path: Location) -> sqlite3.Connection:
    """Return a connection to a store, which is made if there is none."""
    file = Path(path).expanduser().resolve()
    if not file.parent.is_dir():
        raise StoreRefused(f"The folder of the store {path} doesn't exist.")
    if not _is_writable(file):
        raise StoreRefused(f"The store {path} or its folder is read-only. To search, copy it to a writable folder.")

    with refusing(path):
        db = _connect(file)
        try:
            _check(db, path, create=True)
            _leave_wal_mode(db)
            db.execute(_PROBES)
        except BaseException:
            db.close()
            raise
    return db


@contextmanager
def snapshot(path: Location) -> Iterator[sqlite3.Connection]:
    """Yield a copy of a store in memory, so that reading it doesn't hold up a search that is writing."""
    file = Path(path).expanduser().resolve()
    if not file.exists():
        raise StoreRefused(f"The store {path} doesn't exist.")
    with refusing(path), closing(sqlite3.connect(":memory:")) as copy:
        try:
            _back_up(file, copy)
        except sqlite3.OperationalError as error:
            # SQLite must write to read a file in WAL mode, or to undo a commit that was cut short.
            could_not_write = error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN"))
            if not could_not_write or not file.is_file():
                raise
            _back_up_from_writable_folder(file, copy)
        _check(copy, path, create=False)
        yield copy


def _is_writable(file: Path) -> bool:
    if not os.access(file.parent, os.W_OK):  # SQLite keeps its journal beside the file.
        return False
    return not file.exists() or os.access(file, os.W_OK)


def _connect(file: Path) -> sqlite3.Connection:
    return sqlite3.connect(file, timeout=60, isolation_level=None)


def _back_up(file: Path, copy: sqlite3.Connection) -> None:
    with closing(_connect(file)) as db:
        db.execute("BEGIN")
        db.execute("PRAGMA schema_version")  # Take the lock here, as a backup would wait for it without end.
        db.backup(copy)


def _back_up_from_writable_folder(file: Path, copy: sqlite3.Connection) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("", "-wal", "-journal"):
            source = f"{file}{suffix}"
            if os.path.exists(source):
                shutil.copyfile(source, f"{folder}/store{suffix}")
        _back_up(Path(folder, "store"), copy)


def _check(db: sqlite3.Connection, path: Location, create: bool) -> None:
    """Refuse a file that isn't a sound store of a known format. With `create`, an empty file is made into one."""
    query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    application, version, n_tables = db.execute(query).fetchone()
    is_empty = application == 0 and version == 0 and n_tables == 0
    if create and is_empty:
        db.executescript(_SCHEMA)
        return

    if application != _APPLICATION_ID:
        raise StoreRefused(f"{path} is not a Tuner store, and was left untouched. Choose another path.")
    if version > FORMAT:
        raise StoreRefused(f"The store {path} has format {version}, newer than this Tuner's {FORMAT}. Upgrade Tuner.")
    (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise sqlite3.DatabaseError(verdict)


def _leave_wal_mode(db: sqlite3.Connection) -> None:
    """Make commits go to the file itself. A store may be in WAL mode, where they stay in a second file."""
    try:
        db.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:  # Busy means that another process has it open in that mode.
            raise


@contextmanager
def refusing(path: Location) -> Iterator[None]:
    """Turn the errors of a file that can't be read into a refusal that names it."""
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        raise StoreRefused(
            f"Can't open the store {path}: {error}. Check the path, its permissions and the disk."
        ) from error
    except (sqlite3.Error, json.JSONDecodeError, KeyError) as error:
        raise StoreRefused(
            f"{path} is corrupt or not a Tuner store ({error}), and was left untouched. Choose another path."
        ) from error
