"""Let searches and results that were pickled with releases 0.1 and 0.2 open.

Their pickles name each class by the module that it was in. Later pickles name it as `tuner_core` exports it.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from tuner_core.trials.outcomes import Failure
from tuner_core.trials.trial import SplitTable, Trial, TrialLog

_MOVED_MODULES = {
    "tuner_core.dimensions": "tuner_core.space.dimensions",
    "tuner_core.errors": "tuner_core.basics.errors",
    "tuner_core.estimators": "tuner_core.api.search_cv",
    "tuner_core.identity": "tuner_core.space.names",
    "tuner_core.outcomes": "tuner_core.trials.outcomes",
    "tuner_core.records": "tuner_core.contracts.records",
    "tuner_core.result_fields": "tuner_core.contracts.result_fields",
}
_MODULES_THAT_BECAME_FOLDERS = {
    "tuner_core.space": "tuner_core.space.space",
    "tuner_core.trials": "tuner_core.trials.trial",
}


class _OldSheet:
    """Receives what release 0.1 had in place of a `SplitTable`."""

    done: bytearray
    columns: dict[str, Any]
    errors: dict[int, tuple[str, str]]

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        _, slots = state
        vars(self).update(slots)

    def as_table(self) -> SplitTable:
        table = SplitTable(len(self.done))
        table.done = self.done
        table.columns = self.columns
        table.failures = {split: Failure(*error) for split, error in self.errors.items()}
        return table


class _OldTrial(Trial):
    """Receives a trial of release 0.1, and turns into a `Trial`."""

    __slots__ = ()

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        _, old = state
        tables = {fraction: sheet.as_table() for fraction, sheet in old["sheets"].items()}
        log = TrialLog(old["metric"], old["n_splits"], old["error_score"], tables, old["rounds"], old["finished"])
        super().__init__(old["number"], old["params"], old["key"], old["family"], log)
        self.__class__ = Trial  # type: ignore[assignment]


class _MovedModule(ModuleType):
    """Answers for a module under its old name, and imports it only once a pickle asks for a class."""

    def __init__(self, old_name: str, new_name: str) -> None:
        super().__init__(old_name)
        self._new_name = new_name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(import_module(self._new_name), name)


def _answer_to_old_names() -> None:
    """Make each old module name lead to the module that has its classes now."""
    for old_name, new_name in _MOVED_MODULES.items():
        sys.modules[old_name] = _MovedModule(old_name, new_name)
    for old_name, new_name in _MODULES_THAT_BECAME_FOLDERS.items():
        # The folder must stay in `sys.modules`. Python asks a module's `__getattr__` for the names that it lacks.
        folder = import_module(old_name)
        vars(folder)["__getattr__"] = _MovedModule(old_name, new_name).__getattr__

    # These two classes of release 0.1 have changed as well as moved.
    old_records = sys.modules["tuner_core.records"]
    vars(old_records).update(Sheet=_OldSheet, Trial=_OldTrial)


_answer_to_old_names()
