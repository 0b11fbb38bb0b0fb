"""A packed job in a file, for any number of processes to map into memory."""

import mmap
import struct
import tempfile
import weakref
from collections.abc import Sequence
from typing import Any

_ALIGNMENT = 64  # Each part starts at a multiple of this many bytes, so that the arrays in it are aligned.
_INTEGER_BYTES = 8  # The header consists of 64-bit integers, which `struct` calls "q".


class JobFile:
    """A temporary file with the parts of a `PackedJob`. The system deletes it, even after a kill.

    A part is a buffer of bytes. The file starts with the number of parts and the size of each. The parts follow, with
    padding before each.
    """

    def __init__(self, parts: Sequence[Any], folder: str | None = None) -> None:
        file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, file.close)

        sizes = [len(part) for part in parts]
        header = struct.pack(f"{1 + len(sizes)}q", len(sizes), *sizes)
        file.write(header)
        for part in parts:
            file.write(bytes(_padding(file.tell())))
            file.write(part)
        file.flush()
        self.descriptor = file.fileno()


def map_parts(descriptor: int) -> list[memoryview]:
    """Return the parts in a file. They share their memory with every other process that maps it."""
    view = memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY))
    (n_parts,) = struct.unpack_from("q", view)
    sizes = struct.unpack_from(f"{n_parts}q", view, _INTEGER_BYTES)

    parts = []
    end = _INTEGER_BYTES * (1 + n_parts)
    for size in sizes:
        start = end + _padding(end)
        end = start + size
        parts.append(view[start:end])
    return parts


def _padding(offset: int) -> int:
    """Return the bytes from an offset to the next place where a part may start."""
    return -offset % _ALIGNMENT
