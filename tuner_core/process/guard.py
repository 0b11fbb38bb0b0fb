"""The context that surrounds a whole call of `tune` or `fit`."""

from collections.abc import Iterator
from contextlib import contextmanager

from tuner_core.basics.errors import make_printable
from tuner_core.process.fit_warnings import routed_warnings
from tuner_core.process.native_threads import kept_native_threads


@contextmanager
def guarded() -> Iterator[None]:
    """Leave warning filters and thread limits as they were, and escape control characters in errors and warnings."""
    try:
        with routed_warnings, kept_native_threads:
            yield
    except BaseException as error:
        make_printable(error)
        raise
