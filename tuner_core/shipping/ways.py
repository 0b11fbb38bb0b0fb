"""Choose how the user's code is sent: by value, unless only an import would do."""

import pickle
import threading
from typing import Any, NamedTuple

import cloudpickle

from tuner_core.errors import SearchError
from tuner_core.shipping import by_value
from tuner_core.shipping.by_import import adopt_modules, describe_modules
from tuner_core.shipping.import_effects import changes_a_library
from tuner_core.shipping.picklers import Pickle

_is_importing = threading.Event()


class Ways(NamedTuple):
    """The user's code, in one form or both, and any reason why it can't be sent by value."""

    to_import: bytes | None
    by_value: Pickle | None
    obstacle: str


def ways_to_send(items: list[Any], by_import: bool) -> Ways:
    """Return the forms of some functions, classes and modules. Both, if an import is better where it can be had."""

    def to_import() -> bytes:
        return cloudpickle.dumps((items, describe_modules(items)))  # type: ignore[no-any-return]

    if by_import:
        return Ways(to_import(), None, "it couldn't be loaded")
    try:
        pickled, modules = by_value.dump(items)
    except Exception as error:  # it may read a lock or a connection, which only an import can make
        return Ways(to_import(), None, str(error) or type(error).__name__)
    if any(map(changes_a_library, modules - {"__main__"})):
        return Ways(to_import(), pickled, "")
    return Ways(None, pickled, "")


def load_code(ways: Ways) -> Any:
    """Return the items. A worker that has the user's files must import them: by value, their effect would be lost."""
    if ways.to_import:
        _is_importing.set()
        try:
            items, states = pickle.loads(ways.to_import)
            adopt_modules(states)
            return items
        except ModuleNotFoundError as error:
            if not ways.by_value:
                raise SearchError(
                    f"Your code can't be sent ({ways.obstacle}), and can't be imported there either ({error}). "
                    "Make locks and connections inside the function that uses them, or install your project there."
                ) from error
        finally:
            _is_importing.clear()
    assert ways.by_value
    return by_value.load(ways.by_value)


def refuse_search_on_import() -> None:
    """Refuse a search that a worker's import has started. Its own workers would do the same, without end."""
    if _is_importing.is_set():
        raise SearchError(
            'Workers must import your module, and that starts a search: put it under if __name__ == "__main__":'
        )
