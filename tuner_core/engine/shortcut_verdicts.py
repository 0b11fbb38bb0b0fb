"""Which shortcuts a search has checked, and the outcomes to take back when the checks disagree."""

from collections.abc import Sequence

from tuner_core.sharing.graph import TrialGraph
from tuner_core.trials.outcomes import Outcome


class ShortcutVerdicts:
    """Collects the workers' verdicts on shortcuts, so that each task can tell its worker of them.

    A worker relies on a shortcut only once a check against a plain fit has passed. A check has a key, which stands for
    the shortcut together with the class and the solver that it works on. Once it has a verdict, it isn't made again.

    Until the first verdict arrives, each worker makes the check itself. So one may find a fault after another has
    passed it and gone ahead. This round's outcomes that may have come from the shortcut are then run again.

    The outcomes of earlier rounds always stand, since the scheduler has acted on them. That matters only if a
    speculative task reports a fault late, and then the shortcut is just used no more.
    """

    def __init__(self) -> None:
        self._always_passed: dict[str, bool] = {}
        self._round_graphs: Sequence[TrialGraph] = ()
        self._passed_in_round: set[str] = set()
        self._recorded_since_a_pass: list[Outcome] = []

    @property
    def verdicts(self) -> tuple[tuple[str, bool], ...]:
        """The key of each check that was made, and whether it passed every time."""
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
