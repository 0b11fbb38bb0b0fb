"""The form in which one value of a module is sent, and compared with a worker's own."""

import io
import logging
import pickle
import threading
from typing import Any, NamedTuple

from tuner_core.fingerprints.digest import outline
from tuner_core.sending.picklers import Pickler

logger = logging.getLogger("tuner_core")

_MAX_BYTES = 2**24  # A larger value is usually data that the module loads for itself.
_LOCK_FACTORIES = {
    type(threading.Lock()): threading.Lock,
    type(threading.RLock()): threading.RLock,
}


class LargeTable(NamedTuple):
    """The digest of a large container, array or data frame.

    `data` is its pickle, which is sent only after some worker's own table has turned out to differ.
    """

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
    """Return `table` with the pickle of `value` added, or None if that value can't be pickled.

    The pickle is in a buffer that workers share. A worker whose own table has the same digest needn't read it.
    """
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
