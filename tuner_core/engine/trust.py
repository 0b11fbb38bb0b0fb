"""Which shortcuts a search has checked, and the outcomes to take back when the checks disagree."""

from collections.abc import Sequence

from tuner_core.sharing.graph import TrialGraph
from tuner_core.trials.outcomes import Outcome


class Trust:
    """Collects the workers' verdicts on shortcuts.

    A worker leans on a shortcut only once a check has passed. But until the first verdict arrives, each worker makes a
    check of its own, so one may find a fault after another has gone ahead. Those checks are within one round, and
    only that round is taken back. A guess's check may fail later still: then nothing more leans on the shortcut.

    Attributes
    ----------
    n_planned : int
        About how many cells the search runs in all.
    """

    def __init__(self) -> None:
        self.n_planned = 0
        self._verdicts: dict[str, bool] = {}
        self._graphs: Sequence[TrialGraph] = ()
        self._passed: set[str] = set()  # in this round...
        self._outcomes: list[Outcome] = []  # ...and all that has come in since

    @property
    def verdicts(self) -> tuple[tuple[str, bool], ...]:
        """Each way of a shortcut that was checked, and whether it passed every time."""
        return tuple(self._verdicts.items())

    @property
    def has_failures(self) -> bool:
        """Whether any check has failed."""
        return not all(self._verdicts.values())

    def begin_round(self, graphs: Sequence[TrialGraph], n_cells: int) -> None:
        """Take note of a new round's candidates."""
        self._graphs, self._passed, self._outcomes = graphs, set(), []
        self.n_planned = max(self.n_planned, n_cells)

    def hear_verdicts(self, outcomes: Sequence[Outcome]) -> None:
        """Take in the verdicts that outcomes bring, whether or not these are recorded."""
        for outcome in outcomes:
            for way, passed in outcome.verdicts:
                self._verdicts[way] = passed and self._verdicts.get(way, True)
                if passed:
                    self._passed.add(way)

    def note_recorded(self, outcomes: Sequence[Outcome]) -> None:
        """Remember outcomes that may have to be taken back."""
        if self._passed:
            self._outcomes += [Outcome(one.trial, one.split, fitted=one.fitted) for one in outcomes]

    def tainted(self) -> list[Outcome]:
        """Return the round's outcomes that may have come from a shortcut which then failed a check."""
        if not (wrong := {way for way in self._passed if not self._verdicts[way]}):
            return []
        users = {
            one.number for one in self._graphs if any(node.group and node.group.way in wrong for node in one.nodes)
        }
        return [outcome for outcome in self._outcomes if outcome.trial in users]
