"""A Halton sampler for Tuner. Copy this folder to start a sampler package of your own."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.stats import qmc

from tuner_core import Params, Sampler, Space, Trial, hookimpl


class Halton:
    """A scrambled Halton sequence: evenly spread for any number of points."""

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> list[Params]:
        """Return `n` candidates. All chance comes from `rng`, so that a search can be repeated and resumed."""
        return [space.decode(point) for point in qmc.Halton(space.n_dims, rng=rng).random(n)]


@hookimpl
def tuner_samplers() -> dict[str, Callable[..., Sampler]]:
    """Offer the sampler under the name "halton"."""
    return {"halton": Halton}
