"""Check the `where` rule against the space, before any fit."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tuner_core.space.space import Params, Space

_DRAWS, _LEAST_ALLOWED = 2000, 10


def apply_rule(space: Space, where: Callable[[Params], Any] | None) -> None:
    """Have a space leave out what `where` rejects. Refuse a rule that fails, or leaves next to nothing."""
    if where is None:
        return

    def allows(params: Params) -> bool:
        try:
            return bool(where(dict(params)))
        except Exception as error:
            raise ValueError(
                f"where raised {type(error).__name__}: {error} for the candidate {params!r:.300}." + _hint(error, space)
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


def _hint(error: Exception, space: Space) -> str:
    if not isinstance(error, KeyError | TypeError):
        return ""
    meant = [name for name in space.dimensions if any(name.endswith(f"__{key}") for key in error.args)]
    full_name = f" That parameter's full name is {meant[0]!r}." if meant else ""
    return f"{full_name} It gets one dict, which may lack other alternatives' parameters: read those with .get."
