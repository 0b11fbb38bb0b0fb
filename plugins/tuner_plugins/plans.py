"""Plans: the stages of a search for which the user has named no sampler or scheduler."""

from tuner_core import Space, Stage

_WHOLE_SPACE = 60  # by default, a space of up to this many points is searched whole


class Recommended:
    """A small space whole, and any other with `frugal` and `rotate`."""

    def stages(self, space: Space, n_trials: int | None) -> list[Stage]:
        """Return the one stage."""
        if space.size <= (n_trials or _WHOLE_SPACE):
            return [Stage("auto", n_trials, scheduler="full")]
        return [Stage("frugal", n_trials, scheduler="rotate")]
