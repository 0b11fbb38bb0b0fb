"""Send each thread's warnings to the fit that it is running, and leave the warning filters as they were.

`warnings.catch_warnings` swaps the filters of the whole process, and scikit-learn calls it in nearly every fit. Two
such blocks that end out of order leave their filters behind, so the last search to end puts everything back.
"""

import threading
import warnings
from collections.abc import Iterator
from typing import Any

from tuner_core.basics.errors import make_printable
from tuner_core.process.overlap import Overlapping


class _Route(threading.local):
    log: list[tuple[type[Warning], str]] | None = None


route = _Route()  # while a thread's `log` is a list, its warnings go there


@Overlapping
def routed_warnings() -> Iterator[None]:
    """Make warnings follow `route`. Those of other threads are shown as usual."""
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if route.log is not None:
            route.log.append((category, str(message)))
            return
        if isinstance(message, Warning):
            make_printable(message)
        usual(message, category, *place)

    with warnings.catch_warnings():
        warnings.showwarning = show  # type: ignore[assignment]
        yield
