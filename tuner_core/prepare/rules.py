"""Check the `where` rule against the space, before any fit."""

import difflib
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tuner_core.model.building import configure, within
from tuner_core.space.space import Params, Space
from tuner_core.trials.trial import MODEL

_DRAWS, _LEAST_ALLOWED = 2000, 10


class _Candidate(dict[str, Any]):
    """The dict that a rule gets. `get` and `in` would hide a wrong name, and so refuse one that is like a right one."""

    def __init__(self, params: Params, is_mistaken: Callable[[object], bool]) -> None:
        super().__init__(params)
        self._is_mistaken = is_mistaken

    def __contains__(self, name: object) -> bool:
        if self._is_mistaken(name):
            raise KeyError(name)
        return super().__contains__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def apply_rule(space: Space, where: Callable[[Params], Any] | None, estimator: Any, chooses_model: bool) -> None:
    """Have a space leave out what `where` rejects. Refuse a rule that fails, or leaves next to nothing."""
    if where is None:
        return

    def named(params: Params) -> Params:
        return _with_own_names(params) if chooses_model else params

    examples = [{name: one.decode(0) for name, one in alternative.items()} for alternative in space.alternatives]
    known = tuple(dict.fromkeys(name for example in examples for name in named(example)))

    @cache
    def is_mistaken(name: object) -> bool:
        if name in known or not _meant_by(name, known):
            return False
        # A rule may ask about a parameter that the estimator has, but that this search leaves alone.
        return not any(name in named(configure(estimator, one, None).get_params()) for one in examples)

    def allows(params: Params) -> bool:
        try:
            return bool(where(_Candidate(named(params), is_mistaken)))
        except Exception as error:
            raise ValueError(
                f"where raised {type(error).__name__}: {error} for the candidate {params!r:.300}." + _hint(error, known)
            ) from error

    space.restrict(allows)
    if space.is_counted:
        rejected = None if space.size else "every candidate"
    else:
        n_allowed = sum(
            allows(space.decode(point)) for point in np.random.default_rng(0).random((_DRAWS, space.n_dims))
        )
        rejected = f"{_DRAWS - n_allowed:,} of {_DRAWS:,} random candidates" if n_allowed < _LEAST_ALLOWED else None
    if rejected:
        raise ValueError(
            f"where rejects {rejected}. It must return True for those that may be tried. "
            "If it does, narrow the ranges to what it allows."
        )


def _with_own_names(params: Params) -> Params:
    """Return the parameters of one of several models, also under the names that its own space has."""
    prefixes = [f"{MODEL}__"]
    if type(params.get(MODEL)).__name__ == "CalibratedClassifierCV":  # The search may have wrapped it.
        prefixes.append(f"{MODEL}__estimator__")
    named = dict(params)
    for prefix in prefixes:
        named |= within(prefix, params)
    return named


def _meant_by(name: object, known: tuple[str, ...]) -> list[str]:
    """Return the known names of which one is the last part, or a misspelling."""
    longer = [one for one in known if one.endswith(f"_{name}")]
    return sorted(longer, key=len) or difflib.get_close_matches(str(name), known, 1, cutoff=0.9)


def _hint(error: Exception, known: tuple[str, ...]) -> str:
    if not isinstance(error, KeyError | TypeError):
        return ""
    meant = [name for key in error.args if str(key) not in known for name in _meant_by(str(key), known)]
    full_name = f" That parameter's full name is {meant[0]!r}." if meant else ""
    return f"{full_name} It gets one dict, which may lack other alternatives' parameters: read those with .get."
