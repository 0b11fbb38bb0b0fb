"""Turn an estimator's error into text, and tell from it what kind of failure it was."""

import os
import re
import traceback
from pathlib import Path

from tuner_core.basics.values import printable_lines

_OWN_FOLDER = f"{Path(__file__).parents[1]}{os.sep}"
_OUT_OF_MEMORY = re.compile(
    r"MemoryError|bad[ _]alloc|out of memory|(can't|cannot|could not|failed to) allocate", re.IGNORECASE
)
# This captures a frame's file name, without its folder, and its line number.
_FRAME = re.compile(r'^  File ".*?([^/\\]*", line \d+)', re.MULTILINE)
_ERROR_LINE = re.compile(r"^(?!Traceback)\S.*", re.MULTILINE)


def traceback_of(error: BaseException) -> str:
    """Return an error's traceback, without Tuner's own frames."""
    all_frames = traceback.extract_tb(error.__traceback__)
    frames = [frame for frame in all_frames if not frame.filename.startswith(_OWN_FOLDER)]

    lines = ["Traceback (most recent call last):\n"]
    lines += traceback.format_list(frames)
    lines += traceback.format_exception_only(error)
    return printable_lines("".join(lines))


def headline_of(text: str) -> str:
    """Return the line of a traceback that names the error."""
    match = _ERROR_LINE.search(text)
    return match.group() if match else text


def kind_of_failure(text: str | None) -> str | None:
    """Return the class of a traceback's error and the line that raised it, or None if there is no error."""
    if text is None:
        return None
    error_class, _, _ = headline_of(text).partition(":")
    frames = _FRAME.findall(text)
    if not frames:
        return error_class
    return f"{error_class} {frames[-1]}"


def lacked_memory(text: str) -> bool:
    """Tell whether an error's text says that memory ran out."""
    return bool(_OUT_OF_MEMORY.search(text))


def is_machines_fault(error: BaseException) -> bool:
    """Tell whether the machine lacked memory, a file or a module, even if a library has wrapped that error."""
    seen_ids = set()  # Two errors may each be the cause of the other.
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen_ids:
        if isinstance(cause, MemoryError | OSError | ImportError) or lacked_memory(str(cause)):
            return True
        seen_ids.add(id(cause))
        cause = cause.__cause__ or cause.__context__
    return False
