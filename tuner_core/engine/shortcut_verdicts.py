"""Which shortcuts a search has checked, and the outcomes to take back when the checks disagree."""

from collections.abc import Sequence

from tuner_core.sharing.graph import TrialGraph
from tuner_core.trials.outcomes import Outcome


class ShortcutVerdicts:
    """Collects the workers' verdicts on shortcuts, so that each task can tell its worker of them.

    A worker relies on a shortcut only once a check against a plain fit has passed. But until the first verdict arrives,
    each worker makes a check of its own, so one may find a fault after another has gone ahead. The outcomes that may
    have come from the shortcut are then taken back and run again. Such checks fall within one round, so earlier rounds
    are left alone. The exception is the check of a speculative task, which may report in a later round. Its failure
    ends the use of the shortcut, but takes nothing back.

    A check has a name, which stands for a shortcut together with the class and the solver that it works on.
    """

    def __init__(self) -> None:
        self._always_passed: dict[str, bool] = {}
        self._round_graphs: Sequence[TrialGraph] = ()
        self._passed_in_round: set[str] = set()
        self._recorded_since_a_pass: list[Outcome] = []

    @property
    def verdicts(self) -> tuple[tuple[str, bool], ...]:
        """The name of each check that was made, and whether it passed every time."""
        return tuple(self._always_passed.items())

    @property
    def has_failures(self) -> bool:
        """Whether any check has failed."""
        return not all(self._always_passed.values())

    def begin_round(self, graphs: Sequence[TrialGraph]) -> None:
        """Take note of a new round's trials. The outcomes of earlier rounds can no longer be taken back."""
        self._round_graphs = graphs
        self._passed_in_round = set()
        self._recorded_since_a_pass = []

    def add_verdicts(self, outcomes: Sequence[Outcome]) -> None:
        """Take in the verdicts that outcomes bring, whether or not these are recorded."""
        for outcome in outcomes:
            for check, passed in outcome.verdicts:
                if passed:
                    self._always_passed.setdefault(check, True)
                    self._passed_in_round.add(check)
                else:
                    self._always_passed[check] = False

    def note_recorded(self, outcomes: Sequence[Outcome]) -> None:
        """Remember outcomes that may have to be taken back, once `add_verdicts` has seen them.

        Only what `History.forget` needs of them is kept.
        """
        if not self._passed_in_round:  # Until a check of this round has passed, no outcome can be disputed.
            return
        for outcome in outcomes:
            self._recorded_since_a_pass.append(Outcome(outcome.trial, outcome.split, fitted=outcome.fitted))

    def unreliable_outcomes(self) -> list[Outcome]:
        """Return the round's outcomes that may have come from a shortcut which passed one check and failed another."""
        disputed = {check for check in self._passed_in_round if not self._always_passed[check]}
        if not disputed:
            return []

        affected_trials = set()
        for graph in self._round_graphs:
            for node in graph.nodes:
                if node.group and node.group.check_key in disputed:
                    affected_trials.add(graph.number)
        return [outcome for outcome in self._recorded_since_a_pass if outcome.trial in affected_trials]
