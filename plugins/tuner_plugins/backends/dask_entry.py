"""Where a task enters a dask worker. This file is sent as text, since a worker may lack Tuner, or have another version.

A task that a worker can't unpickle may close it for good, so everything in and out is a plain Python value. For the
same reason, nothing of Tuner's is imported at the top of this file.
"""

import pickle
import sys
from collections.abc import Callable
from typing import Any

# An answer has the address of the "worker", and at most one of these keys:
# - "outcomes": a task's packed outcomes and its seconds. `run` leaves it out if the worker lacks the job.
# - "error": why the worker can't take part.
# - "interrupted": True, as a fit has raised KeyboardInterrupt.
Answer = dict[str, Any]


def versions() -> dict[str, str]:
    """Return what must be the same on the driver and the workers. dask's own check leaves out scikit-learn."""
    import sklearn

    import tuner_core

    # The whole package is imported first. Threads that raced to import a module within it would find it half made.
    import tuner_plugins  # noqa: F401

    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return {"Python": python, "scikit-learn": sklearn.__version__, "Tuner": tuner_core.__version__}


def version_error(driver_versions: dict[str, str]) -> str | None:
    """Return a message if this worker lacks Tuner or has other versions than the driver."""
    try:
        own_versions = versions()
    except ImportError as error:
        return f"{error}: install Tuner there, with the same versions as here."
    for name, version in driver_versions.items():
        if own_versions[name] != version:
            return f"It has {name} {own_versions[name]}, but this process has {version}: install the same."
    return None


def set_up(driver_versions: dict[str, str], search_id: str, parts: Any, idle_seconds: float) -> Answer:
    """Write the job to disk, where it stays for as long as the driver holds on to this task's result.

    `parts` are the buffers of the packed job. `idle_seconds` is how long a slot that has no job keeps its process.
    """

    def write_job(worker: Any, is_wanted: Callable[[], bool]) -> Answer:
        from tuner_plugins.backends.remote import begin_search

        begin_search(
            search_id,
            parts,
            is_running=lambda search: is_wanted(),
            folder=worker.local_directory,
            idle_seconds=idle_seconds,
        )
        return {}

    return _answer(driver_versions, write_job)


def run(driver_versions: dict[str, str], request: bytes) -> Answer:
    """Run a task, if this worker has the job. `request` is a pickle of the search's id and a `PackedTask`."""

    def run_task(worker: Any, is_wanted: Callable[[], bool]) -> Answer:
        from tuner_plugins.backends.remote import find_search

        search_id, task = pickle.loads(request)
        search = find_search(search_id)
        if search is None:
            return {}
        return {"outcomes": search.run(task, is_wanted)}

    return _answer(driver_versions, run_task)


def _answer(driver_versions: dict[str, str], action: Callable[[Any, Callable[[], bool]], Answer]) -> Answer:
    """Call `action` if the versions agree, and return its answer or its error, with this worker's address."""
    from distributed import get_worker

    worker = get_worker()
    key = worker.get_current_task()

    def is_wanted() -> bool:
        """Tell whether the driver still holds this task. A driver that dies lets go of it too."""
        state = getattr(worker.state.tasks.get(key), "state", None)
        is_held = state in ("executing", "memory")
        return is_held and worker.status.name not in ("closing", "closed", "failed")

    message = version_error(driver_versions)
    if message:
        return {"worker": worker.address, "error": message}
    from tuner_core import SearchError

    try:
        return {"worker": worker.address, **action(worker, is_wanted)}
    except KeyboardInterrupt:  # It comes from a fit, and would close this worker.
        return {"worker": worker.address, "interrupted": True}
    except (SearchError, OSError) as error:
        return {"worker": worker.address, "error": str(error)}
