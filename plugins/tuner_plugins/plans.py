"""Plans: the stages of a search for which the user has named no sampler or scheduler.

A small space is searched whole. A larger one gets Bayesian optimisation, with one fold for each candidate. On large
data it gets hill climbing instead, which moves one parameter at a time from the model's own setting. A booster climbs
at a high learning rate, so that its fits are short, and its best setting is then fitted again at a low one.
"""

from tuner_core import Facts, Space, Stage
from tuner_plugins.samplers.climb import Climb, LowRate
from tuner_plugins.spaces import LARGE_DATA_ROWS

_WHOLE_SPACE = 60  # By default, a space of up to this many points is searched whole.
_MOST_ALTERNATIVES = 12  # With more dicts in a space, the first fits for each would use up a climb's budget.
_STEEP_RACE = {"name": "race", "factor": 8}  # With many rows one fold says nearly all, so one in 8 goes on.


class Recommended:
    """Searches a small space whole. A larger one is climbed on large data, and otherwise gets `frugal` and `rotate`.

    `frugal` is the sampler for Bayesian optimisation, and `rotate` is the scheduler that gives each candidate one fold.
    """

    def __init__(self, facts: Facts | None = None) -> None:
        self._facts = facts

    def for_search(self, facts: Facts) -> "Recommended":
        """Return the plan for data of this size."""
        return Recommended(facts)

    def stages(self, space: Space, n_trials: int | None) -> list[Stage]:
        """Return the stages."""
        facts = self._facts
        is_large = facts is not None and facts.n_rows >= LARGE_DATA_ROWS
        if space.size <= (n_trials or _WHOLE_SPACE):
            scheduler = "race" if is_large else "full"
            return [Stage("auto", n_trials, scheduler=scheduler)]
        if facts is not None and is_large and _suits_climbing(facts, space):
            return _climbing_stages(facts, space, n_trials)
        return [Stage("frugal", n_trials, scheduler="rotate")]


def _suits_climbing(facts: Facts, space: Space) -> bool:
    # Under limits, the best setting lies at a border, which a model of the scores finds and single steps miss.
    if facts.has_limits:
        return False
    return len(space.alternatives) <= _MOST_ALTERNATIVES


def _climbing_stages(facts: Facts, space: Space, n_trials: int | None) -> list[Stage]:
    """Return a climb, and then a stage at a low learning rate if there is a booster and the budget has room."""
    models = facts.models()
    low_rate = LowRate(models, is_for_ensemble=facts.n_finalists > 1)
    n_low_rate = low_rate.count(space)

    # A climb with patience ends once no step is worth a fit. Without it, the climb spends its whole budget.
    # `n_trials` is None in an endless search too, where the climb must end only if other stages follow it.
    has_room = n_trials is None or n_trials > n_low_rate
    if n_low_rate == 0 or not has_room:
        climb = Climb(models, has_patience=n_trials is None and not facts.is_endless)
        return [Stage(climb, n_trials, scheduler=_STEEP_RACE)]

    climb = Climb(models, has_patience=n_trials is None)
    n_climbing = None if n_trials is None else n_trials - n_low_rate
    stages = [
        Stage(climb, n_climbing, scheduler=_STEEP_RACE),
        Stage(low_rate, scheduler=_STEEP_RACE),
    ]
    if facts.is_endless:
        # The search goes on until `time_budget` is up, so the settings around the winner are tried at its low rate.
        stages.append(Stage("frugal", narrow=True, scheduler="rotate"))
    return stages
