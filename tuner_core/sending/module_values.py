"""Give a worker's copy of a module the values that it has in the driver.

What can't be sent stays as the worker's own import made it. The probes tell whether that makes a difference.
"""

from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

from tuner_core.basics.errors import WorkerError
from tuner_core.basics.own_code import is_own
from tuner_core.sending.picklers import Cached, Unpickler
from tuner_core.sending.value_pickles import LargeTable, form_of, with_data

# By a member's name: its pickle, or None if it has none. A class, a function and a holder of something unpicklable
# have members of their own.
Values: TypeAlias = dict[Any, "bytes | LargeTable | Values | None"]

_MOST_ITEMS = 1000  # of a dict that is sent item by item
_MOST_LEVELS = 4
_OF_A_FUNCTION = ("__code__", "__defaults__", "__kwdefaults__")


class Describer:
    """Lists the values of modules. One that several hold has one pickle, and so stays one object in a worker."""

    def __init__(self, sends_large_tables: bool) -> None:
        self._sends_large_tables = sends_large_tables
        self._pickles: dict[int, bytes | LargeTable | None] = {}

    def describe(self, module: ModuleType) -> Values:
        """Return the values of a module as they are now."""
        return self._describe(module, module.__name__, level=1)

    def _describe(self, owner: Any, path: str, level: int) -> Values:
        values: Values = {}
        for name, member in _members(owner).items():
            members_path = f"{path}.{name}"
            definition = _definition(member)
            if definition and f"{definition.__module__}.{definition.__qualname__}" == members_path:
                values[name] = self._describe(definition, members_path, level + 1)
            else:
                values[name] = self._describe_value(member, members_path, level)
        return values

    def _describe_value(self, value: Any, path: str, level: int) -> bytes | LargeTable | Values | None:
        if id(value) not in self._pickles:
            form = form_of(value)
            if isinstance(form, LargeTable) and self._sends_large_tables:
                form = with_data(form, value)
            self._pickles[id(value)] = form
        if self._pickles[id(value)] is None and level < _MOST_LEVELS and _is_holder(value):
            return self._describe(value, path, level + 1)
        return self._pickles[id(value)]


class Adopter:
    """Sets the driver's values in a worker, and takes them back when the job is over."""

    def __init__(self) -> None:
        self._loaded: dict[int, Any] = {}
        self._before: list[tuple[Any, dict[Any, Any]]] = []

    def adopt(self, owner: Any, values: Values) -> None:
        """Replace those members of a module, or of something in it, that differ from the driver's."""
        own = _members(owner)
        self._before.append((owner, own))
        for name in own.keys() - values.keys():  # the driver has deleted it, or an edit to the file has added it
            _delete(owner, name)
        for name, value in values.items():
            if isinstance(value, dict):
                inner = _definition(own.get(name)) or own.get(name)
                if isinstance(inner, type | FunctionType) or _is_holder(inner):
                    self.adopt(inner, value)
            elif isinstance(value, LargeTable):
                self._adopt_table(owner, name, own.get(name), value)
            elif value is not None and (name not in own or form_of(own[name]) != value):
                self._replace(owner, name, value)

    def undo(self) -> None:
        """Put back the members that the import made, without those that the driver or a fit has added."""
        for owner, before in reversed(self._before):
            now = _members(owner)
            for name in now.keys() - before.keys():
                _delete(owner, name)
            for name, member in before.items():
                if name not in now or now[name] is not member:
                    _set(owner, name, member)
                if type(member) is Cached:
                    member.cache_clear()

    def _adopt_table(self, owner: Any, name: Any, own: Any, table: LargeTable) -> None:
        if form_of(own) == LargeTable(table.digest):
            return
        if table.data is None:
            raise WorkerError(f"Your module's large table {name} differs from the one that a worker's import makes.")
        self._replace(owner, name, table.data)

    def _replace(self, owner: Any, name: Any, data: Any) -> None:
        with suppress(Exception):  # unpickling runs the value's own code, which may raise anything
            if id(data) not in self._loaded:
                self._loaded[id(data)] = Unpickler(data).load()
            _set(owner, name, self._loaded[id(data)])


def _members(owner: Any) -> dict[Any, Any]:
    """Return what a user may have set in a module, a class, a function, an instance or a dict."""
    if isinstance(owner, dict):
        return dict(owner)
    members = {name: value for name, value in list(vars(owner).items()) if not _is_pythons(owner, name, value)}
    if isinstance(owner, FunctionType):
        # With its code, a function is the driver's even if its file has been edited since the driver imported it.
        members |= {name: getattr(owner, name) for name in _OF_A_FUNCTION}
    return members


def _is_pythons(owner: Any, name: str, value: Any) -> bool:
    """Tell whether Python itself keeps a member, as it does `__dict__`, or a package's modules."""
    if isinstance(owner, ModuleType) and type(value) is ModuleType:
        return value.__name__ == f"{owner.__name__}.{name}"
    is_method = isinstance(owner, type) and type(value) is FunctionType
    return name.startswith("__") and not is_method


def _definition(member: Any) -> Any:
    """Return the class or function behind a member and any decorators, or None."""
    kind = type(member)  # a proxy may fail on `isinstance`
    if kind is property:
        return _definition(member.fget)
    if kind in (staticmethod, classmethod):
        return _definition(member.__func__)
    if kind in (FunctionType, Cached) and "__wrapped__" in vars(member):
        return _definition(member.__wrapped__)
    return member if issubclass(kind, type | FunctionType) else None


def _is_holder(value: Any) -> bool:
    """Tell whether a value's members can be sent one by one, as for settings that lie beside a connection."""
    if type(value) is dict:
        return len(value) <= _MOST_ITEMS and all(type(key) is str for key in value)
    return is_own(type(value).__module__) and type(value).__dictoffset__ != 0


def _set(owner: Any, name: Any, value: Any) -> None:
    if isinstance(owner, dict):
        owner[name] = value
    elif isinstance(owner, type | FunctionType):
        with suppress(AttributeError, TypeError):  # some classes refuse, as an enum does for its members
            setattr(owner, name, value)
    else:
        vars(owner)[name] = value  # a frozen dataclass would refuse `setattr`


def _delete(owner: Any, name: Any) -> None:
    if isinstance(owner, dict):
        del owner[name]
    elif isinstance(owner, type):
        with suppress(AttributeError, TypeError):
            delattr(owner, name)
    else:
        del vars(owner)[name]
