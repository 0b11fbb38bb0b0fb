"""Where a task enters a dask worker. This file is sent as text, since Tuner may be missing there, or be another.

A task that a worker can't unpickle may close it for good, so everything in and out is a plain Python value.
"""

import pickle
import sys
from collections.abc import Callable
from typing import Any


def versions() -> dict[str, str]:
    """Return what must be the same on the driver and the workers. dask's own check leaves out scikit-learn."""
    import sklearn

    import tuner_core
    import tuner_plugins  # noqa: F401  Threads that raced to import a module within it would find it half made.

    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return {"Python": python, "scikit-learn": sklearn.__version__, "Tuner": tuner_core.__version__}


def objection(expected: dict[str, str]) -> str | None:
    """Return why this worker can't take part, if it can't."""
    try:
        own = versions()
    except ImportError as error:
        return f"{error}: install Tuner there, with the same versions as here."
    for name, version in expected.items():
        if own[name] != version:
            return f"It has {name} {own[name]}, but this process has {version}: install the same."
    return None


def set_up(expected: dict[str, str], search: str, parts: Any, idle_seconds: float) -> dict[str, Any]:
    """Write the job to disk. It stays for as long as the driver holds on to this task's result."""

    def act(worker: Any, guest: Any, is_wanted: Callable[[], bool]) -> dict[str, Any]:
        guest.begin(search, parts, lambda visit: is_wanted(), worker.local_directory, idle_seconds)
        return {}

    return _answer(expected, act)


def run(expected: dict[str, str], order: bytes) -> dict[str, Any]:
    """Run a task, if this worker has the job."""

    def act(worker: Any, guest: Any, is_wanted: Callable[[], bool]) -> dict[str, Any]:
        search, opened = pickle.loads(order)
        visit = guest.find(search)
        return {"outcomes": visit.run(opened, is_wanted)} if visit else {}

    return _answer(expected, act)


def _answer(expected: dict[str, str], act: Callable[..., dict[str, Any]]) -> dict[str, Any]:
    from distributed import get_worker

    worker = get_worker()
    key = worker.get_current_task()

    def is_wanted() -> bool:
        """Tell whether the driver still holds this task. It lets go by dying too."""
        state = getattr(worker.state.tasks.get(key), "state", None)
        return state in ("executing", "memory") and worker.status.name not in ("closing", "closed", "failed")

    if reason := objection(expected):
        return {"worker": worker.address, "objection": reason}
    from tuner_core import SearchError
    from tuner_plugins.backends import guest

    try:
        return {"worker": worker.address, **act(worker, guest, is_wanted)}
    except KeyboardInterrupt:  # from a fit. It would close this worker.
        return {"worker": worker.address, "interrupted": True}
    except (SearchError, OSError) as error:
        return {"worker": worker.address, "objection": str(error)}
