"""Optuna's samplers as a Tuner sampler, and results as studies."""

import threading
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from tuner_core import Params, Sampler, Space, Trial, hookimpl
from tuner_optuna_study import to_study

__all__ = ["Optuna", "to_study", "tuner_samplers"]

# These read nothing but a study's parameters and scores. The others keep notes in the study, such as a generation or
# a place in a sequence. A rebuilt study lacks those, so they would start afresh in each batch and never learn.
_ACCEPTED = ("TPESampler", "GPSampler", "RandomSampler")
_INSTEAD = {
    "QMCSampler": 'sampler="sobol"',
    "GridSampler": 'sampler="grid"',
    "BruteForceSampler": 'sampler="grid"',
    "PartialFixedSampler": "a list of one value for each fixed parameter",
}
_REFUSED_ARGUMENTS = {
    "seed": "pass random_state to the search",
    "independent_sampler": "it would keep its own state, so the search would not repeat",
    "constraints_func": "Optuna doesn't run the trials, so it would never be called",
}

_verbosity_lock = threading.Lock()


class Optuna:
    """Asks one of Optuna's samplers, in a study that is rebuilt from the history for each batch.

    Parameters
    ----------
    sampler : {"TPESampler", "GPSampler", "RandomSampler"}, default="TPESampler"
        A class in `optuna.samplers`. "GPSampler" needs PyTorch.
    batch_size : int, default=4
        Candidates per round.
    **arguments
        For that class.
    """

    def __init__(self, sampler: str = "TPESampler", batch_size: int = 4, **arguments: Any) -> None:
        import optuna  # here, so that installing this plugin doesn't slow down searches that don't use it

        _check_name(sampler)
        if isinstance(batch_size, bool) or not isinstance(batch_size, int | np.integer) or batch_size < 1:
            raise ValueError(f"batch_size must be a whole number of 1 or more, not {batch_size!r}.")
        for name, reason in _REFUSED_ARGUMENTS.items():
            if name in arguments:
                raise ValueError(f"Leave out {name}: {reason}.")
        self.sampler, self.batch_size, self.arguments = getattr(optuna.samplers, sampler), batch_size, arguments
        self.sampler(**arguments)  # a bad argument must not wait for this sampler's stage

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> list[Params]:
        """Return the next batch."""
        import optuna

        axes = _axes(space)
        study = _new_study(self.sampler(seed=int(rng.integers(2**32)), **self.arguments))
        worst = min((trial.mean_score for trial in history if trial.status != "failed"), default=0.0)
        for trial in history:
            point = map(_to_optuna, axes.values(), space.encode(trial.params))
            score = worst if trial.status == "failed" else trial.mean_score
            params = dict(zip(axes, point, strict=True))
            study.add_trial(optuna.trial.create_trial(params=params, distributions=axes, value=score))
        asked = [study.ask(axes).params for _ in range(min(n, self.batch_size))]
        return [space.decode(params[name] for name in axes) for params in asked]


def _check_name(name: str) -> None:
    import optuna

    accepted = ", ".join(_ACCEPTED)
    if not isinstance(name, str) or name not in optuna.samplers.__all__:
        raise ValueError(f"Unknown Optuna sampler {name!r}. Give one of these names: {accepted}.")
    if name not in _ACCEPTED:
        instead = _INSTEAD.get(name, f"one of {accepted}")
        raise ValueError(f"Optuna's {name} needs a study of its own, which Tuner doesn't keep. Use {instead}.")
    if name == "GPSampler" and not find_spec("torch"):  # Optuna would find out only after its first trials
        raise ValueError('Optuna\'s GPSampler needs PyTorch: install torch, or use sampler="bayes".')


def _new_study(sampler: Any) -> Any:
    """Make a study without the line that Optuna logs for each. Its verbosity is one for all threads."""
    import optuna

    with _verbosity_lock:
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            return optuna.create_study(direction="maximize", sampler=sampler)
        finally:
            optuna.logging.set_verbosity(verbosity)


def _axes(space: Space) -> dict[str, Any]:
    """Describe the unit cube to Optuna: an axis without order as a choice among its cells, and others as ranges."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution

    sizes = [len(space.alternatives)] if len(space.alternatives) > 1 else []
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
