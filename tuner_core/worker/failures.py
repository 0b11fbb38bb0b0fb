"""What is told of an estimator's error."""

import re
import traceback

from tuner_core.basics.values import printable_lines

_OUT_OF_MEMORY = re.compile(
    r"MemoryError|bad[ _]alloc|out of memory|(can't|cannot|could not|failed to) allocate", re.IGNORECASE
)
_FRAME = re.compile(r'^  File ".*?([^/\\]*", line \d+)', re.MULTILINE)
_ERROR_LINE = re.compile(r"^(?!Traceback)\S.*", re.MULTILINE)


def traceback_of(error: BaseException) -> str:
    """Return an error's traceback, without Tuner's own frames."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "tuner_core" not in frame.filename]
    lines = ["Traceback (most recent call last):\n", *traceback.format_list(frames)]
    return printable_lines("".join(lines + traceback.format_exception_only(error)))


def headline_of(text: str) -> str:
    """Return the line of a traceback that names the error."""
    found = _ERROR_LINE.search(text)
    return found[0] if found else text


def kind_of_failure(text: str | None) -> str | None:
    """Return the class of a traceback's error and the line that raised it, or None if there is no error."""
    if text is None:
        return None
    return " ".join([headline_of(text).partition(":")[0], *_FRAME.findall(text)[-1:]])


def lacked_memory(text: str) -> bool:
    """Tell whether an error's text says that memory ran out."""
    return bool(_OUT_OF_MEMORY.search(text))


def is_machines_fault(error: BaseException) -> bool:
    """Tell whether the machine lacked memory, a file or a module, even if a library has wrapped that error."""
    if isinstance(error, MemoryError | OSError | ImportError):
        return True
    cause = error.__cause__ or error.__context__
    return lacked_memory(str(error)) or (cause not in (None, error) and is_machines_fault(cause))
