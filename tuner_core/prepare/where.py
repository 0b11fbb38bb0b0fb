"""Check the `where` rule against the space, before any fit.

The rule is the user's function of a candidate's parameters, which returns whether that candidate may be tried.
"""

import difflib
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tuner_core.model.building import configure, within
from tuner_core.prepare.models import CALIBRATED_PREFIX, MODEL_PREFIX, is_calibrator
from tuner_core.space.space import Params, Space, values_at
from tuner_core.trials.trial import MODEL

# In a large space, the rule must allow at least `_LEAST_ALLOWED` of `_N_DRAWS` random candidates.
_LEAST_ALLOWED = 10
_N_DRAWS = 2000


class _Candidate(dict[str, Any]):
    """The dict that a rule gets.

    With a plain dict, `get` and `in` would hide a wrong name, and the rule would silently do nothing. So here they
    raise KeyError for a name that looks like a misspelt or shortened name of a parameter.
    """

    def __init__(self, params: Params, is_mistaken: Callable[[object], bool]) -> None:
        super().__init__(params)
        self._is_mistaken = is_mistaken

    def __contains__(self, name: object) -> bool:
        if self._is_mistaken(name):
            raise KeyError(name)
        return super().__contains__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def apply_where(space: Space, where: Callable[[Params], Any] | None, estimator: Any, chooses_model: bool) -> None:
    """Have a space leave out what `where` rejects. Refuse a rule that fails, or leaves next to nothing.

    `chooses_model` tells whether the search is among several models, whose parameters then have a prefix.
    """
    if where is None:
        return

    def as_rule_sees(params: Params) -> Params:
        return _with_own_names(params) if chooses_model else params

    examples = [values_at(0, alternative) for alternative in space.alternatives]  # Each alternative's first candidate.
    names: list[str] = []
    for example in examples:
        names.extend(as_rule_sees(example))
    known = tuple(dict.fromkeys(names))

    @cache
    def is_mistaken(name: object) -> bool:
        if name in known or not _meant_by(name, known):
            return False
        # A rule may ask about a parameter that the estimator has, but that this search leaves alone.
        for example in examples:
            model = configure(estimator, example, seed=None)
            if name in as_rule_sees(model.get_params()):
                return False
        return True

    def allows(params: Params) -> bool:
        try:
            return bool(where(_Candidate(as_rule_sees(params), is_mistaken)))
        except Exception as error:
            problem = f"where raised {type(error).__name__}: {error} for the candidate {params!r:.300}."
            raise ValueError(problem + _hint(error, known)) from error

    space.restrict(allows)
    _refuse_too_strict(space)


def _refuse_too_strict(space: Space) -> None:
    """Refuse a rule that allows no candidate of a small space, or hardly any of a large one."""
    if space.is_counted:  # The space is small, so its `size` counts only the allowed candidates.
        if space.size:
            return
        rejected = "every candidate"
    else:
        n_allowed = 0
        for point in np.random.default_rng(0).random((_N_DRAWS, space.n_dims)):
            if space.allows(space.decode(point)):
                n_allowed += 1
        if n_allowed >= _LEAST_ALLOWED:
            return
        rejected = f"{_N_DRAWS - n_allowed:,} of {_N_DRAWS:,} random candidates"

    raise ValueError(
        f"where rejects {rejected}. It must return True for those that may be tried. "
        "If it does, narrow the ranges to what it allows."
    )


def _with_own_names(params: Params) -> Params:
    """Return the parameters of one of several models, both with and without their prefix: `model__C` and `C`."""
    named = dict(params) | within(MODEL_PREFIX, params)
    if is_calibrator(params.get(MODEL)):  # The search may have put the user's model in a calibrator.
        named |= within(CALIBRATED_PREFIX, params)
    return named


def _meant_by(name: object, known: tuple[str, ...]) -> list[str]:
    """Return the known names that end in `name`, the shortest first, or else a known name that it misspells."""
    longer = [full_name for full_name in known if full_name.endswith(f"_{name}")]
    if longer:
        return sorted(longer, key=len)
    return difflib.get_close_matches(str(name), known, n=1, cutoff=0.9)


def _hint(error: Exception, known: tuple[str, ...]) -> str:
    """Return advice for a rule that asked for a wrong name or takes wrong arguments, and else an empty text."""
    if not isinstance(error, KeyError | TypeError):
        return ""
    meant = []
    for key in map(str, error.args):
        if key not in known:
            meant += _meant_by(key, known)

    full_name = f" That parameter's full name is {meant[0]!r}." if meant else ""
    return f"{full_name} It gets one dict, which may lack other alternatives' parameters: read those with .get."
