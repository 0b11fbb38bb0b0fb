"""Optuna's samplers as a Tuner sampler."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tuner_core import Params, Sampler, Space, Trial, hookimpl


class Optuna:
    """Asks one of Optuna's samplers, in a study that is rebuilt from the history for each batch.

    Parameters
    ----------
    sampler : str, default="TPESampler"
        A class in `optuna.samplers` that takes a `seed`.
    batch_size : int, default=4
        Candidates per round.
    **arguments
        For that class.
    """

    def __init__(self, sampler: str = "TPESampler", batch_size: int = 4, **arguments: Any) -> None:
        import optuna  # here, so that installing this plugin doesn't slow down searches that don't use it

        self.sampler, self.batch_size, self.arguments = getattr(optuna.samplers, sampler), batch_size, arguments

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> list[Params]:
        """Return the next batch."""
        import optuna

        axes = _axes(space)
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            sampler = self.sampler(seed=int(rng.integers(2**32)), **self.arguments)
            study = optuna.create_study(direction="maximize", sampler=sampler)
        finally:
            optuna.logging.set_verbosity(verbosity)
        worst = min((trial.mean_score for trial in history if trial.status != "failed"), default=0.0)
        for trial in history:
            point = map(_to_optuna, axes.values(), space.encode(trial.params))
            score = worst if trial.status == "failed" else trial.mean_score
            params = dict(zip(axes, point, strict=True))
            study.add_trial(optuna.trial.create_trial(params=params, distributions=axes, value=score))
        asked = [study.ask(axes).params for _ in range(min(n, self.batch_size))]
        return [space.decode(params[name] for name in axes) for params in asked]


def _axes(space: Space) -> dict[str, Any]:
    """Describe the unit cube to Optuna: an axis without order as a choice among its cells, and others as ranges."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution

    sizes = [len(space.alternatives)] * (len(space.alternatives) > 1)
    for name, dimension in space.dimensions.items():
        alike = all(one[name].size == dimension.size for one in space.alternatives if name in one)
        sizes.append(int(dimension.size) if alike and not dimension.numeric else 0)
    return {
        str(axis): CategoricalDistribution([(cell + 0.5) / size for cell in range(size)])
        if size
        else FloatDistribution(0, 1)
        for axis, size in enumerate(sizes)
    }


def _to_optuna(distribution: Any, u: float) -> float:
    choices = getattr(distribution, "choices", None)
    return float(choices[int(u * len(choices))] if choices else u)


@hookimpl
def tuner_samplers() -> dict[str, Callable[..., Sampler]]:
    """Offer the sampler under the name "optuna"."""
    return {"optuna": Optuna}
