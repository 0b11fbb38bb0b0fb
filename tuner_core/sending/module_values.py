"""Give a worker's copy of a module the values that it has in the driver.

A worker imports the module afresh, and so misses what the driver has changed since its own import, as with
`settings.RATE = 0.5`. So the driver pickles each member with a `ValueCollector`, and in the worker a `ValueSetter`
replaces the members that differ. An "owner" here is anything with members: a module, a class, a function, an instance
or a dict.

What can't be sent stays as the worker's own import made it. The probes tell whether that makes a difference.
"""

import logging
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

from tuner_core.basics.errors import WorkerError
from tuner_core.basics.own_code import is_own
from tuner_core.sending.picklers import CachedFunction, Unpickler
from tuner_core.sending.value_pickles import LargeTable, sendable_form, with_pickle

logger = logging.getLogger("tuner_core")

# This maps a member's name to its pickle, or to None if it can't be sent. A class, a function and an object that holds
# something unpicklable are sent member by member, and so have `Values` of their own.
Values: TypeAlias = dict[Any, "bytes | LargeTable | Values | None"]

# These bound the dicts and objects that are sent member by member.
_MAX_DICT_ITEMS = 1000
_MAX_DEPTH = 4

_FUNCTION_ATTRIBUTES = ("__code__", "__defaults__", "__kwdefaults__")


class ValueCollector:
    """Pickles the members of modules in the driver.

    A value that several modules hold has one pickle, and so stays one object in a worker. A table that is too large
    is sent only as a digest, to compare with the worker's own, unless `sends_large_tables` is set.
    """

    def __init__(self, sends_large_tables: bool) -> None:
        self._sends_large_tables = sends_large_tables
        self._forms_by_id: dict[int, bytes | LargeTable | None] = {}

    def collect(self, module: ModuleType) -> Values:
        """Return the values of a module as they are now."""
        return self._collect_members(module, module.__name__, depth=1)

    def _collect_members(self, owner: Any, owner_path: str, depth: int) -> Values:
        """Return the values of an owner, whose path is a dotted name such as "module.Class"."""
        values: Values = {}
        for name, member in _members(owner).items():
            path = f"{owner_path}.{name}"
            definition = _definition(member)
            # A class or function is taken apart only where it was defined, and not where it was imported.
            if definition and f"{definition.__module__}.{definition.__qualname__}" == path:
                values[name] = self._collect_members(definition, path, depth + 1)
            else:
                values[name] = self._collect_value(member, path, depth)
        return values

    def _collect_value(self, value: Any, path: str, depth: int) -> bytes | LargeTable | Values | None:
        form = self._form_of(value)
        if form is None and depth < _MAX_DEPTH and _can_send_by_member(value):
            return self._collect_members(value, path, depth + 1)
        return form

    def _form_of(self, value: Any) -> bytes | LargeTable | None:
        """Return the form in which a value is sent whole, or None if it can't be."""
        if id(value) in self._forms_by_id:
            return self._forms_by_id[id(value)]

        form = sendable_form(value)
        if isinstance(form, LargeTable) and self._sends_large_tables:
            form = with_pickle(form, value)
        self._forms_by_id[id(value)] = form
        return form


class ValueSetter:
    """Sets the driver's values in a worker, and takes them back when the job is over."""

    def __init__(self) -> None:
        self._loaded_by_pickle_id: dict[int, Any] = {}
        self._originals: list[tuple[Any, dict[Any, Any]]] = []  # Each owner, with the members that it had before.

    def set_members(self, owner: Any, values: Values) -> None:
        """Replace those members of a module, or of something in it, that differ from the driver's."""
        members = _members(owner)
        self._originals.append((owner, members))

        # The driver has deleted these, or an edit to the file has added them.
        for name in members.keys() - values.keys():
            _delete(owner, name)

        for name, sent in values.items():
            if sent is None:
                continue
            if isinstance(sent, dict):
                self._set_inner_members(members.get(name), sent)
            elif isinstance(sent, LargeTable):
                self._set_table(owner, name, members.get(name), sent)
            elif name not in members or sendable_form(members[name]) != sent:
                self._load_and_set(owner, name, sent)

    def undo(self) -> None:
        """Put back the members that the import made, without those that the driver or a fit has added."""
        for owner, originals in reversed(self._originals):
            members = _members(owner)
            for name in members.keys() - originals.keys():
                _delete(owner, name)

            for name, original in originals.items():
                if name not in members or members[name] is not original:
                    _set(owner, name, original)
                if type(original) is CachedFunction:
                    original.cache_clear()

    def _set_inner_members(self, member: Any, values: Values) -> None:
        """Set the values within a member that was sent member by member, if the worker's is of such a kind too."""
        owner = _definition(member) or member
        if isinstance(owner, type | FunctionType) or _can_send_by_member(owner):
            self.set_members(owner, values)

    def _set_table(self, owner: Any, name: Any, workers_table: Any, sent: LargeTable) -> None:
        """Replace the worker's table if its digest differs from the driver's. Raise if only the digest was sent."""
        if sendable_form(workers_table) == LargeTable(sent.digest):
            return
        if sent.data is None:
            raise WorkerError(f"Your module's large table {name} differs from the one that a worker's import makes.")
        self._load_and_set(owner, name, sent.data)

    def _load_and_set(self, owner: Any, name: Any, data: Any) -> None:
        loaded = self._loaded_by_pickle_id
        try:
            if id(data) not in loaded:
                loaded[id(data)] = Unpickler(data).load()
            _set(owner, name, loaded[id(data)])
        except Exception:  # Unpickling runs the value's own code, which may raise anything.
            logger.debug("Can't give %r the driver's value in a worker.", name, exc_info=True)


def _members(owner: Any) -> dict[Any, Any]:
    """Return what a user may have set in a module, a class, a function, an instance or a dict."""
    if isinstance(owner, dict):
        return dict(owner)

    members = {}
    for name, value in list(vars(owner).items()):
        if not _is_set_by_python(owner, name, value):
            members[name] = value

    if isinstance(owner, FunctionType):
        # With its code, a function is the driver's even if its file has been edited since the driver imported it.
        for name in _FUNCTION_ATTRIBUTES:
            members[name] = getattr(owner, name)
    return members


def _is_set_by_python(owner: Any, name: str, value: Any) -> bool:
    """Tell whether Python itself keeps a member, as it does `__dict__`, or a package's modules."""
    if isinstance(owner, ModuleType) and type(value) is ModuleType:
        return value.__name__ == f"{owner.__name__}.{name}"
    is_method = isinstance(owner, type) and type(value) is FunctionType
    return name.startswith("__") and not is_method


def _definition(member: Any) -> Any:
    """Return the class or function behind a member and any decorators, or None."""
    kind = type(member)  # A proxy may fail on `isinstance`.
    if kind is property:
        return _definition(member.fget)
    if kind in (staticmethod, classmethod):
        return _definition(member.__func__)
    if kind in (FunctionType, CachedFunction) and "__wrapped__" in vars(member):
        return _definition(member.__wrapped__)
    if issubclass(kind, type | FunctionType):
        return member
    return None


def _can_send_by_member(value: Any) -> bool:
    """Tell whether a value's members can be sent one by one, as when it holds settings and an open connection."""
    kind = type(value)
    if kind is dict:
        if len(value) > _MAX_DICT_ITEMS:
            return False
        return all(type(key) is str for key in value)

    # Only instances of the user's own classes are taken apart. One without a `__dict__` has no members to list.
    return is_own(kind.__module__) and kind.__dictoffset__ != 0


def _set(owner: Any, name: Any, value: Any) -> None:
    if isinstance(owner, dict):
        owner[name] = value
    elif isinstance(owner, type | FunctionType):
        with suppress(AttributeError, TypeError):  # Some classes refuse, as an enum does for its members.
            setattr(owner, name, value)
    else:
        vars(owner)[name] = value  # A frozen dataclass would refuse `setattr`.


def _delete(owner: Any, name: Any) -> None:
    if isinstance(owner, dict):
        del owner[name]
    elif isinstance(owner, type):
        with suppress(AttributeError, TypeError):
            delattr(owner, name)
    else:
        del vars(owner)[name]
