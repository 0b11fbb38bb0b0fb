"""The form in which one value of a module is sent, and compared with a worker's own."""

import io
import logging
import pickle
import threading
from typing import Any, NamedTuple

from tuner_core.fingerprints.digest import outline
from tuner_core.sending.picklers import Pickler

logger = logging.getLogger("tuner_core")

_MAX_BYTES = 2**24  # A larger value is mostly data that the module loads for itself.
_LOCK_FACTORIES = {
    type(threading.Lock()): threading.Lock,
    type(threading.RLock()): threading.RLock,
}


class LargeTable(NamedTuple):
    """A table's digest. Its pickle is sent only after some worker has turned out to have another table."""

    digest: str
    data: Any = None


def sendable_form(value: Any) -> bytes | LargeTable | None:
    """Return a value's pickle, or the digest of a large table, or None if it can be neither sent nor compared."""
    try:
        return _pickled(value, _LimitedFile())
    except _TooLarge:
        # Only tables are compared. Another large object, such as a loaded network, may differ harmlessly by process.
        is_table = type(value) in (dict, list, tuple, set, frozenset) or hasattr(type(value), "shape")
        if not is_table:
            return None
        return LargeTable(outline(value))


def with_pickle(table: LargeTable, value: Any) -> LargeTable | None:
    """Return a large table with its pickle, in a buffer that workers share and needn't read."""
    data = _pickled(value, io.BytesIO())
    if not data:
        return None
    return LargeTable(table.digest, pickle.PickleBuffer(data))


def _pickled(value: Any, file: io.BytesIO) -> bytes | None:
    try:
        _ValuePickler(file).dump(value)
    except Exception:  # Pickling runs the value's own code, which may raise anything.
        logger.debug("Can't pickle a module's value of %r.", type(value), exc_info=True)
        return None
    return file.getvalue()


class _ValuePickler(Pickler):
    """Sends a lock as a new one, so that what holds it can be sent. Each process has its own in any case."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) in _LOCK_FACTORIES:
            return _LOCK_FACTORIES[type(value)], ()
        if type(value) is threading.Condition:
            raise pickle.PicklingError("A copy of a queue or an event would lose the thread at its other end.")
        return super().reducer_override(value)


class _TooLarge(BaseException):
    """Ends a pickle early. It isn't an Exception, so that it isn't taken for an error of the value's own."""


class _LimitedFile(io.BytesIO):
    """A file that stops a pickler before it has copied a large table."""

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > _MAX_BYTES:
            raise _TooLarge
        return super().write(data)
