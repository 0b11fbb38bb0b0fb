"""A packed job in a file, for any number of processes to map into memory."""

import mmap
import struct
import tempfile
import weakref
from collections.abc import Sequence
from typing import Any

_ALIGN = 64


class JobFile:
    """The parts of a `PackedJob`, after their number and sizes. The system deletes it, even after a kill."""

    def __init__(self, parts: Sequence[Any], folder: str | None = None) -> None:
        file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, file.close)
        file.write(struct.pack(f"{len(parts) + 1}q", len(parts), *map(len, parts)))
        for part in parts:
            file.write(bytes(-file.tell() % _ALIGN))
            file.write(part)
        file.flush()
        self.descriptor = file.fileno()


def map_parts(descriptor: int) -> list[memoryview]:
    """Return the parts in a file. They share their memory with every other process that maps it."""
    view = memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY))
    (count,) = struct.unpack_from("q", view)
    parts, end = [], 8 * (count + 1)
    for size in struct.unpack_from(f"{count}q", view, 8):
        start = end + -end % _ALIGN
        end = start + size
        parts.append(view[start:end])
    return parts
