"""Plans: the stages of a search for which the user has named no sampler or scheduler."""

from tuner_core import Facts, Space, Stage
from tuner_plugins.samplers.climb import Climb, LowRate
from tuner_plugins.spaces import LARGE

_WHOLE_SPACE = 60  # by default, a space of up to this many points is searched whole
_MOST_ALTERNATIVES = 12  # with more, their starts alone would be the whole search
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
        # Under limits, the best setting lies at a border, which a model of the scores finds and single steps miss.
        if facts is None or not is_large or facts.has_limits or len(space.alternatives) > _MOST_ALTERNATIVES:
            return [Stage("frugal", n_trials, scheduler="rotate")]
        return _climbing_stages(facts, space, n_trials)


def _climbing_stages(facts: Facts, space: Space, n_trials: int | None) -> list[Stage]:
    models = facts.models()
    low_rate = LowRate(models, is_for_ensemble=facts.n_finalists > 1)
    n_last = low_rate.count(space)
    n_first = None if n_trials is None else n_trials - n_last

    if n_last == 0 or (n_first is not None and n_first < 1):
        climb = Climb(models, has_patience=n_trials is None and not facts.is_endless)
        return [Stage(climb, n_trials, scheduler=_STEEP_RACE)]

    climb = Climb(models, has_patience=n_trials is None)
    stages = [Stage(climb, n_first, scheduler=_STEEP_RACE), Stage(low_rate, scheduler=_STEEP_RACE)]
    if facts.is_endless:  # With time to spare, the settings around the winner are searched at its low rate.
        stages.append(Stage("frugal", narrow=True, scheduler="rotate"))
    return stages
