"""Plans: the stages of a search for which the user has named no sampler or scheduler."""

from tuner_core import Facts, Space, Stage
from tuner_plugins.samplers.climb import Climb, LowRate
from tuner_plugins.spaces import LARGE

_WHOLE_SPACE = 60  # by default, a space of up to this many points is searched whole
_MOST_ALTERNATIVES = 12  # with more, their starts alone would be the whole search
_PATIENCE = 6
_STEEP_RACE = {"name": "race", "factor": 8}  # with many rows, the first fold says nearly all


class Recommended:
    """A small space whole. Any other with `frugal` and `rotate`, or on large data by climbing."""

    def __init__(self, facts: Facts | None = None) -> None:
        self._facts = facts

    def for_search(self, facts: Facts) -> "Recommended":
        """Return the plan for data of this size."""
        return Recommended(facts)

    def stages(self, space: Space, n_trials: int | None) -> list[Stage]:
        """Return the stages."""
        facts = self._facts
        is_large = facts is not None and facts.n_rows >= LARGE
        if space.size <= (n_trials or _WHOLE_SPACE):
            return [Stage("auto", n_trials, scheduler="race" if is_large else "full")]
        if facts is None or not is_large or len(space.alternatives) > _MOST_ALTERNATIVES:
            return [Stage("frugal", n_trials, scheduler="rotate")]

        models = facts.models()
        is_thorough = n_trials is not None or facts.is_endless
        patience = None if is_thorough else _PATIENCE
        low_rate = LowRate(models, facts.n_finalists)
        n_last = low_rate.count(space) if any(model.rate for model in models) else 0
        if not n_last or (n_trials or n_last + 1) <= n_last:
            return [Stage(Climb(models, is_thorough), n_trials, scheduler=_STEEP_RACE, patience=patience)]
        climb = Stage(Climb(models, bool(n_trials)), n_trials and n_trials - n_last, False, _STEEP_RACE, patience)
        stages = [climb, Stage(low_rate, scheduler=_STEEP_RACE)]
        # With time to spare, the settings around the winner are searched at its low rate.
        return [*stages, Stage("frugal", narrow=True, scheduler="rotate")] if facts.is_endless else stages
