"""The rules that pick a winner among the complete trials."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tuner_core.basics.errors import unknown
from tuner_core.basics.values import is_number
from tuner_core.space.space import Space
from tuner_core.trials.ranking import tied_for_best
from tuner_core.trials.trial import Trial

Rule = Callable[[Sequence[Trial]], Trial]

_SIGNS = {"lower": 1, "higher": -1}


def make_rule(select: Any, space: Space) -> Rule:
    """Return the rule for the `select` option."""
    if callable(select):
        return partial(_by_function, select)
    spec = dict(select) if isinstance(select, Mapping) else {"name": select}
    if spec == {"name": "best"}:
        return best
    simpler = spec.pop("simpler", None)
    is_valid = isinstance(simpler, Mapping) and simpler and all(way in ("lower", "higher") for way in simpler.values())
    if spec != {"name": "one_se"} or not is_valid:
        raise ValueError(
            'select must be "best", a function, or the one-standard-error rule with the way that is simpler, '
            f'as in {{"name": "one_se", "simpler": {{"max_depth": "lower", "alpha": "higher"}}}}, not {select!r}.'
        )
    for name in simpler:
        if name not in space.dimensions:
            raise ValueError(unknown("parameter in select:", name, space.dimensions))
    return partial(_one_standard_error, simpler, space)


def best(trials: Sequence[Trial]) -> Trial:
    """Pick the highest mean score."""
    return tied_for_best(trials)[0]


def _one_standard_error(simpler: Mapping[str, str], space: Space, trials: Sequence[Trial]) -> Trial:
    top = best(trials)
    floor = top.mean_score - top.std_score / math.sqrt(max(top.n_splits - 1, 1))

    def size(trial: Trial, name: str) -> float:
        value = trial.params.get(name)
        if value is None:  # which mostly means no limit
            return math.inf
        if is_number(value):
            return float(value)
        listed = (one[name] for one in space.alternatives if name in one and value in one[name])
        return next((one.encode(value) for one in listed), math.inf)  # its place in the list

    near = [trial for trial in trials if trial.mean_score >= floor]
    for name, way in simpler.items():
        simplest = min(_SIGNS[way] * size(trial, name) for trial in near)
        near = [trial for trial in near if _SIGNS[way] * size(trial, name) == simplest]
    return best(near)


def _by_function(function: Callable[[Sequence[Trial]], Any], trials: Sequence[Trial]) -> Trial:
    chosen = function(list(trials))
    if not any(chosen is trial for trial in trials):
        raise ValueError(f"The select function must return one of the trials that it is given, not {chosen!r:.80}.")
    return chosen  # type: ignore[no-any-return]
