"""The trials that must be complete whatever the scheduler did: the best of each model, and enough for an ensemble."""

from collections.abc import Sequence
from typing import NamedTuple

from tuner_core.space.space import Space
from tuner_core.trials.evidence import most_promising
from tuner_core.trials.ranking import can_win
from tuner_core.trials.trial import Trial

_AT_ONCE = 3


class Finalists(NamedTuple):
    """What the end of a search needs.

    Attributes
    ----------
    n_complete : int
        Complete trials, each from a fit of its own.
    model_parameter : str or None
        The parameter that chooses among the `n_models`, if the user gave a list.
    """

    n_complete: int = 1
    model_parameter: str | None = None
    n_models: int = 1

    @property
    def n_raced(self) -> int:
        """The places that are left for the scheduler to fill, once each model but the best has had one."""
        return max(1, self.n_complete - self.n_models + 1)

    def missing(self, trials: Sequence[Trial], space: Space) -> list[Trial]:
        """Return the dropped trials to complete next, or none if there are enough."""
        if any(trial.excess for trial in trials) and not any(map(can_win, trials)):  # the leaders broke a limit late
            hopeful = [trial for trial in trials if trial.status == "dropped" and not trial.excess]
            return most_promising(hopeful)[:_AT_ONCE]
        if self == Finalists():
            return []
        complete = {trial.family: trial for trial in trials if trial.status == "complete"}
        waiting = [trial for trial in most_promising(trials) if trial.family not in complete]

        def model_of(trial: Trial) -> str:
            return space.name_of(trial.params[self.model_parameter]) if self.model_parameter else ""

        served = set(map(model_of, complete.values()))
        chosen = list({model_of(one): one for one in reversed(waiting) if model_of(one) not in served}.values())
        room = max(0, self.n_complete - len(complete) - len(chosen))
        chosen += [trial for trial in waiting if trial not in chosen][:room]
        families = {trial.family for trial in chosen}
        return [trial for trial in trials if trial.family in families and trial.status == "dropped"]
