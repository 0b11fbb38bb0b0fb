"""A broken shortcut or decomposer costs only time, so it is logged and skipped."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tuner_core.basics.values import printable

logger = logging.getLogger("tuner_core")


def fault_note(plugin: str, error: BaseException) -> str:
    """Say that a plugin is skipped, and why."""
    return printable(f"The {plugin} is skipped, as it failed with {type(error).__name__}: {error}")


@contextmanager
def skipping(plugin: str, plugins: dict[str, Any]) -> Iterator[None]:
    """If the block fails, log that and remove `plugin` from `plugins`."""
    try:
        yield
    except Exception as error:  # A plugin may raise anything.
        plugins.pop(plugin, None)
        logger.warning("%s", fault_note(plugin, error))
