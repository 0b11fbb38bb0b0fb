"""Which shortcuts a worker may use: those that have passed a check, and that save more than the check costs."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

from tuner_core.contracts.protocols import Shortcut
from tuner_core.model.rows import Data
from tuner_core.process.fit_warnings import WarningRecorder
from tuner_core.sharing.graph import GroupPlace, Node
from tuner_core.worker.builder import PartBuilder
from tuner_core.worker.job_fields import JobFields
from tuner_core.worker.shortcut_check import ShortcutCheck
from tuner_core.worker.task import Task

# A check costs about as much as this many fits on this many rows.
_CHECK_FITS = 2
_CHECK_ROWS = 150
# A rough estimate of the share of a fit that is saved where a shortcut makes it quicker, but not free.
_SAVED_BY_QUICKER_FIT = 0.5


class Shortcuts:
    """One worker's shortcuts, and the verdicts of their checks.

    A *group* is the nodes that a shortcut fits together. Before its first use, the shortcut is checked against plain
    fits. The verdict holds for all groups with the same `check_key`, which names the shortcut, the model's class and
    its solver. Each task brings the verdicts that the driver knows, and each outcome takes new ones back, so that other
    workers needn't check again.
    """

    def __init__(self, job: JobFields) -> None:
        self.is_seeded = job.seed is not None
        self._smallest_fold_rows = min(len(train_rows) for train_rows, _ in job.folds.splits)
        self._copies: dict[str, Shortcut] = {}
        self._verdicts: dict[str, bool] = {}
        self._new_verdicts: list[tuple[str, bool]] = []
        self._inconclusive_groups: set[str] = set()  # The keys of groups on which a check gave no verdict.
        self._n_rows = 0.0
        self._n_planned_cells = 0

    def begin_task(self, task: Task) -> bool:
        """Take over what the driver knows. Return whether a shortcut that was used here has since failed a check."""
        self._verdicts = dict(task.verdicts)
        self._new_verdicts = []
        self._n_rows = self._smallest_fold_rows * task.fraction
        self._n_planned_cells = task.n_planned

        failed_keys = [check_key for check_key in self._copies if self._verdicts.get(check_key) is False]
        for check_key in failed_keys:
            del self._copies[check_key]
        return bool(failed_keys)

    def take_new_verdicts(self) -> tuple[tuple[str, bool], ...]:
        """Return the verdicts that the driver hasn't been told."""
        verdicts = tuple(self._new_verdicts)
        self._new_verdicts = []
        return verdicts

    def own_copy(self, group: GroupPlace) -> Shortcut:
        """Return this worker's copy of a group's shortcut, which may remember things from one fold to the next."""
        if group.check_key not in self._copies:
            self._copies[group.check_key] = copy.copy(group.shortcut)
        return self._copies[group.check_key]

    def may_gain(self, nodes: Sequence[Node]) -> bool:
        """Tell whether a group is worth its shortcut.

        If the shortcut has yet to be checked, what it would save in the whole search must pay for the check.
        """
        # A node's `group` is its own place in the group. For what all places have in common, any of them will do.
        members = [node.group for node in nodes if node.group]
        group = members[0]
        saved_fits = self._saved_fits(members)
        if not self.needs_check(group):
            return saved_fits > 0 and self.is_trusted(group)
        if group.key in self._inconclusive_groups:
            return False

        # The saving and the cost are counted in fits on the task's rows. With more rows, a check is worth fewer fits.
        saved_in_search = saved_fits / len(members) * self._n_planned_cells
        check_cost = _CHECK_FITS * _CHECK_ROWS / max(self._n_rows, _CHECK_ROWS)
        return saved_in_search >= check_cost

    def _saved_fits(self, members: Sequence[GroupPlace]) -> float:
        """Return about how many plain fits a shortcut saves on the members of one group."""
        n_real_fits = len({member.order for member in members})  # Members with the same `order` cost one fit.
        n_free = len(members) - n_real_fits

        # A shortcut may say from how many rows it speeds up even a single fit.
        quicker_from = getattr(members[0].shortcut, "quicker_from", None)
        if quicker_from is None:
            n_quicker = n_real_fits - 1  # All but the first may reuse some of its work.
        elif self._n_rows >= quicker_from:
            n_quicker = n_real_fits
        else:
            n_quicker = 0
        return n_free + _SAVED_BY_QUICKER_FIT * n_quicker

    def needs_check(self, group: GroupPlace) -> bool:
        """Tell whether a group's shortcut has no verdict yet."""
        return group.check_key not in self._verdicts

    def is_trusted(self, group: GroupPlace) -> bool:
        """Tell whether a group's shortcut has passed its check."""
        return self._verdicts.get(group.check_key, False)

    def check(
        self,
        group: GroupPlace,
        nodes: Sequence[Node],
        builder: PartBuilder,
        data: Data,
        rows_to_score: Callable[[], Any],
    ) -> list[str]:
        """Check a group's shortcut, and return what the driver should log."""
        with WarningRecorder(filters=[]):  # A check's warnings are about its few rows, so they are dropped.
            verdict = ShortcutCheck(group, nodes, builder).run(data, rows_to_score)
        if verdict is None:
            self._inconclusive_groups.add(group.key)
            return []

        self._verdicts[group.check_key] = verdict.passed
        self._new_verdicts.append((group.check_key, verdict.passed))
        return [verdict.note] if verdict.note else []
