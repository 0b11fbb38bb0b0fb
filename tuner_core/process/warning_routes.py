"""Send each thread's warnings to the fit that it is running, and leave the warning filters as they were.

`warnings.catch_warnings` swaps the filters of the whole process, and scikit-learn calls it in nearly every fit. Two
such blocks that end out of order leave their filters behind, so the last search to end puts everything back.
"""

import threading
import warnings
from collections.abc import Iterator
from typing import Any

from tuner_core.basics.errors import make_printable
from tuner_core.process.concurrency import SharedContext


class _ThreadState(threading.local):
    # While this is a list, the thread's warnings are added to it instead of being shown.
    log: list[tuple[type[Warning], str]] | None = None


this_thread = _ThreadState()


@SharedContext
def routed_warnings() -> Iterator[None]:
    """Add each warning to `this_thread.log`. Those of a thread without a log are shown as usual."""
    original_show = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *location: Any) -> None:
        if this_thread.log is not None:
            this_thread.log.append((category, str(message)))
            return
        if isinstance(message, Warning):
            make_printable(message)
        original_show(message, category, *location)

    with warnings.catch_warnings():
        warnings.showwarning = show  # type: ignore[assignment]
        yield
