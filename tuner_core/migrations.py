"""Let searches and results that were pickled with release 0.1 open. A pickle names each class by its module."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from tuner_core import outcomes, records, space, trials


class _Sheet:
    """Receives what is now a `SplitTable`."""

    done: bytearray
    columns: dict[str, Any]
    errors: dict[int, tuple[str, str]]

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        vars(self).update(state[1])

    def as_table(self) -> trials.SplitTable:
        table = trials.SplitTable(len(self.done))
        table.done, table.columns = self.done, self.columns
        table.failures = {split: outcomes.Failure(*error) for split, error in self.errors.items()}
        return table


class _Trial(trials.Trial):
    """Turns into a `Trial` as it is loaded."""

    __slots__ = ()

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        old = state[1]
        tables = {fraction: sheet.as_table() for fraction, sheet in old["sheets"].items()}
        log = trials.TrialLog(
            old["metric"], old["n_splits"], old["error_score"], tables, old["rounds"], old["finished"]
        )
        super().__init__(old["number"], old["params"], old["key"], old["family"], log)
        self.__class__ = trials.Trial  # type: ignore[assignment]


class _Moved(ModuleType):
    """Answers for a module under its old name, and imports it only once a pickle asks for a class."""

    def __init__(self, old: str, new: str) -> None:
        super().__init__(old)
        self._new = new

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(import_module(self._new), name)


_MOVED = {"tuner_core.dimensions": "tuner_core.space.dimensions", "tuner_core.identity": "tuner_core.space.names"}

vars(records).update(Sheet=_Sheet, Trial=_Trial)
vars(space)["__getattr__"] = _Moved(space.__name__, "tuner_core.space.space").__getattr__
sys.modules |= {old: _Moved(old, new) for old, new in _MOVED.items()}
