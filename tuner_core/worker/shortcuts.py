"""Which shortcuts a worker may lean on: those that have passed a check, and that save more than it costs."""

import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tuner_core.contracts.protocols import Shortcut
from tuner_core.model.rows import Data
from tuner_core.process.fit_warnings import WarningRecorder
from tuner_core.sharing.graph import Node, ShortcutGroup
from tuner_core.worker.builder import PartBuilder
from tuner_core.worker.checks import Check
from tuner_core.worker.task import Task

if TYPE_CHECKING:
    from tuner_core.worker.job import Job

_CHECK_FITS = 2  # what a check costs where the rows are few...
_FEW_ROWS = 150  # ...which is up to about this many
_PARTLY = 0.5  # of a fit: a guess at what is saved for a candidate that doesn't come free


class Shortcuts:
    """One worker's shortcuts."""

    def __init__(self, job: "Job") -> None:
        self.is_seeded = job.seed is not None
        self._all_rows = min(len(train) for train, _ in job.folds.splits)
        self._own: dict[str, Shortcut] = {}
        self._verdicts: dict[str, bool] = {}
        self._unproven: set[str] = set()  # the groups on which a check could show nothing
        self._news: list[tuple[str, bool]] = []
        self._n_rows, self._n_planned = 0.0, 0

    def begin(self, task: Task) -> bool:
        """Take over what the driver knows. Return whether a shortcut that has been at work here has proved wrong."""
        self._verdicts, self._news = dict(task.verdicts), []
        self._n_rows, self._n_planned = self._all_rows * task.fraction, task.n_planned
        wrong = [way for way in self._own if self._verdicts.get(way) is False]
        for way in wrong:
            del self._own[way]
        return bool(wrong)

    def news(self) -> tuple[tuple[str, bool], ...]:
        """Return the verdicts that the driver hasn't been told."""
        news, self._news = self._news, []
        return tuple(news)

    def own(self, group: ShortcutGroup) -> Shortcut:
        """Return this worker's copy of a group's shortcut, which may remember things from one fold to the next."""
        if group.way not in self._own:
            self._own[group.way] = copy.copy(group.shortcut)
        return self._own[group.way]

    def may_gain(self, nodes: Sequence[Node]) -> bool:
        """Tell whether a group is worth its shortcut. For one that needs a check, all the search's savings must pay."""
        members = [node.group for node in nodes if node.group]
        group, n_fits = members[0], len({member.order for member in members})
        quicker_from = getattr(group.shortcut, "quicker_from", None)
        n_quicker = n_fits - 1
        if quicker_from is not None:
            n_quicker = n_fits if self._n_rows >= quicker_from else 0
        saved = len(members) - n_fits + _PARTLY * n_quicker
        if not self.needs_check(group):
            return saved > 0 and self.is_trusted(group)
        cost = _CHECK_FITS * _FEW_ROWS / max(self._n_rows, _FEW_ROWS)
        return group.key not in self._unproven and saved / len(members) * self._n_planned >= cost

    def needs_check(self, group: ShortcutGroup) -> bool:
        """Tell whether a group's shortcut has no verdict yet."""
        return group.way not in self._verdicts

    def is_trusted(self, group: ShortcutGroup) -> bool:
        """Tell whether a group's shortcut has passed its check."""
        return self._verdicts.get(group.way, False)

    def check(
        self, group: ShortcutGroup, nodes: Sequence[Node], builder: PartBuilder, data: Data, to_score: Callable[[], Any]
    ) -> list[str]:
        """Check a group's shortcut, and return what the driver should log."""
        with WarningRecorder([]):  # a check's warnings are about its few rows
            verdict = Check(group, nodes, builder).run(data, to_score)
        if verdict is None:
            self._unproven.add(group.key)
            return []
        self._verdicts[group.way] = verdict.passed
        self._news.append((group.way, verdict.passed))
        return [verdict.note] if verdict.note else []
