"""A job packed once, for any number of processes to map into memory."""

import io
import mmap
import pickle
import struct
from collections.abc import Sequence
from typing import IO, Any

import cloudpickle
import numpy as np

from tuner_core import Job, SearchError, Task

_ALIGN = 64


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps `np.nan` itself, where pickle would make other NaNs. Among objects, a dict finds it by identity alone."""

    def persistent_id(self, value: Any) -> str | None:
        return "nan" if value is np.nan else None


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, name: str) -> float:
        return np.nan


def pack(job: Job) -> list[Any]:
    """Return the job's pickle, followed by views of its arrays, which are not copied."""
    buffers: list[pickle.PickleBuffer] = []
    code = io.BytesIO()
    try:
        _Packer(code, protocol=5, buffer_callback=buffers.append).dump(job)
    except Exception as error:
        raise SearchError(
            f"The search can't be sent to worker processes: {error}. "
            'Make the estimator, scorer and data picklable, or pass backend="serial".'
        ) from error
    return [code.getvalue(), *(buffer.raw() for buffer in buffers)]


def dumps(task: Task) -> bytes:
    """Return a task's pickle. Only an errand may hold rows, and so needs the slower pickler."""
    (_Packer if task.errand else cloudpickle.Pickler)(code := io.BytesIO()).dump(task)
    return code.getvalue()


def loads(data: bytes) -> Task:
    """Return the task in a pickle from `dumps`."""
    return _Unpacker(io.BytesIO(data)).load()  # type: ignore[no-any-return]


def write(parts: Sequence[Any], file: IO[bytes]) -> None:
    """Write the parts to a file, after their number and sizes."""
    file.write(struct.pack(f"{len(parts) + 1}q", len(parts), *map(len, parts)))
    for part in parts:
        file.write(bytes(-file.tell() % _ALIGN))
        file.write(part)
    file.flush()


def load(descriptor: int) -> Job:
    """Return the job in a file. Its arrays share their memory with every other process that loads it."""
    view = memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY))
    (count,) = struct.unpack_from("q", view)
    parts, end = [], 8 * (count + 1)
    for size in struct.unpack_from(f"{count}q", view, 8):
        start = end + -end % _ALIGN
        end = start + size
        parts.append(view[start:end])
    return _Unpacker(io.BytesIO(parts[0]), buffers=parts[1:]).load()  # type: ignore[no-any-return]
