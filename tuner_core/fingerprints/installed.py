"""Know an installed distribution by the record of files that its installer left."""

import base64
import csv
import functools
import hashlib
import os
import re
import sys
import time
import uuid
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from tuner_core.fingerprints.graph import hash_text

STARTED, _THIS_PROCESS = time.time(), uuid.uuid4().hex


class Record(NamedTuple):
    """A distribution's RECORD: when it was written, its digest, each file's hash, and the distributions it needs."""

    path: Path
    written: float
    digest: str
    hashes: dict[str, str]
    requires: list[str]


class Installed:
    """The distributions in the folders that Python imports from. Each folder is listed once."""

    def __init__(self) -> None:
        self._listing = functools.cache(_listing)

    def records_of(self, package: str, folder: Path) -> list[Record]:
        """Return the records that list a top-level package's files in `folder`. An editable install has none."""
        return [_record(*stamp) for stamp in self._listing(folder).values() if package in _packages(*stamp)]

    def with_requirements(self, records: Iterable[Record]) -> list[str]:
        """Return the digests of some distributions, and of all that they require."""
        listings = [self._listing(Path(folder)) for folder in sys.path]
        digests: dict[Path, str] = {}
        pending = list(records)
        while pending:
            record = pending.pop()
            if record.path not in digests:
                digests[record.path] = record.digest
                pending += [_record(*listed[name]) for name in record.requires for listed in listings if name in listed]
        return sorted(set(digests.values()))


def edits(files: Iterable[str], folder: Path, records: list[Record]) -> list[str]:
    """Return the hashes of those Python files that were added or changed after they were installed."""
    hashes = {name: digest for record in records for name, digest in record.hashes.items()}
    written, start = min(record.written for record in records), len(str(folder)) + 1
    changed = []
    for file in files:
        name = file[start:].replace(os.sep, "/")
        if name.endswith(".py") and (not hashes.get(name) or os.stat(file).st_mtime > written):
            digest = base64.urlsafe_b64encode(hashlib.sha256(Path(file).read_bytes()).digest()).decode().rstrip("=")
            if hashes.get(name) != f"sha256={digest}":
                changed.append(f"{name} {digest}")
    return changed


def _listing(folder: Path) -> dict[str, tuple[Path, float]]:
    """Return the RECORD of each distribution in a folder, with the time when it was written."""
    paths = sorted(folder.glob("*.dist-info/RECORD"))
    return {_normal(path.parent.stem.partition("-")[0]): (path, path.stat().st_mtime) for path in paths}


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


# In each of these, `written` makes the cache miss after a reinstall.


@functools.cache
def _packages(path: Path, written: float) -> frozenset[str]:
    return frozenset(re.findall(r'^"?(\w+)(?:/|\.[\w.-]*(?:py|so|pyd),)', path.read_text("utf-8"), re.MULTILINE))


@functools.cache
def _record(path: Path, written: float) -> Record:
    rows = (row for row in csv.reader(path.read_text("utf-8").splitlines()) if len(row) > 1)
    # Scripts, compiled files and the installer's notes differ between installs of the same code.
    hashes = {row[0]: row[1] for row in rows if not re.search(r"^\.\./|\.pyc$|\.dist-info/", row[0])}
    text = f"{path.parent.name} {sorted(hashes.items())}"
    if written > STARTED:  # this process may be running the code that was there before
        text += _THIS_PROCESS
    lines = metadata.PathDistribution(path.parent).requires or []
    requires = [_normal(re.split(r"[^\w.-]", line)[0]) for line in lines if not re.search(r";.*\bextra\b", line)]
    return Record(path, written, hash_text(text), hashes, requires)
