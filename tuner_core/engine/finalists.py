"""The trials that must be complete whatever the scheduler did: the best of each model, and enough for an ensemble.

A trial is "complete" once it has been scored on every fold, and "dropped" if the scheduler stopped short of that. Its
`excess` says how far it lies outside the user's `limits`, such as one on the model's size.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tuner_core.space.space import Space
from tuner_core.trials.evidence import most_promising
from tuner_core.trials.ranking import can_win
from tuner_core.trials.trial import Trial

_REPLACEMENTS_AT_ONCE = 3


class Finalists(NamedTuple):
    """What the end of a search needs.

    Attributes
    ----------
    n_complete : int
        How many families must have a complete trial.
    model_parameter : str or None
        If the user gave a list of models, the parameter that chooses among them. Each must have a complete trial.
    n_models : int
        The length of that list.
    """

    n_complete: int = 1
    model_parameter: str | None = None
    n_models: int = 1

    @property
    def n_raced(self) -> int:
        """How many trials the scheduler should complete.

        It leaves a place for each model but the best, since `missing` sees that every model has a complete trial.
        """
        return max(1, self.n_complete - self.n_models + 1)

    def missing(self, trials: Sequence[Trial], space: Space) -> list[Trial]:
        """Return the dropped trials to complete next, or none if there are enough."""
        is_any_outside_limits = not all(trial.is_within_limits for trial in trials)
        if is_any_outside_limits and not any(can_win(trial) for trial in trials):
            # The leaders have broken a limit only on their later folds, so others must take their place.
            within_limits = [trial for trial in trials if trial.status == "dropped" and trial.is_within_limits]
            return most_promising(within_limits)[:_REPLACEMENTS_AT_ONCE]
        if self == Finalists():  # One complete trial is all that is needed, and that is left to the scheduler.
            return []

        complete_by_family = {trial.family: trial for trial in trials if trial.status == "complete"}
        unfinished = [trial for trial in most_promising(trials) if trial.family not in complete_by_family]
        chosen = self._best_of_missing_models(unfinished, complete_by_family.values(), space)

        n_places_left = max(0, self.n_complete - len(complete_by_family) - len(chosen))
        others = [trial for trial in unfinished if trial not in chosen]
        chosen += others[:n_places_left]

        # A family's members share their fits, so they are all completed.
        families = {trial.family for trial in chosen}
        return [trial for trial in trials if trial.family in families and trial.status == "dropped"]

    def _best_of_missing_models(self, ranked: Sequence[Trial], complete: Iterable[Trial], space: Space) -> list[Trial]:
        """Return the first of the ranked trials for each model that has no complete one."""
        covered_models = {self._model_of(trial, space) for trial in complete}
        best = []
        for trial in ranked:
            model = self._model_of(trial, space)
            if model not in covered_models:
                covered_models.add(model)
                best.append(trial)
        return best

    def _model_of(self, trial: Trial, space: Space) -> str:
        if not self.model_parameter:
            return ""
        return space.name_of(trial.params[self.model_parameter])
