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
_ACCEPTED_SAMPLERS = ("TPESampler", "GPSampler", "RandomSampler")
_REPLACEMENTS = {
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
        # Optuna is imported late, so that installing this plugin doesn't slow down searches that don't use it.
        import optuna

        _check_name(sampler)
        is_whole_number = isinstance(batch_size, int | np.integer) and not isinstance(batch_size, bool)
        if not is_whole_number or batch_size < 1:
            raise ValueError(f"batch_size must be a whole number of 1 or more, not {batch_size!r}.")
        for name, reason in _REFUSED_ARGUMENTS.items():
            if name in arguments:
                raise ValueError(f"Leave out {name}: {reason}.")

        self.sampler = getattr(optuna.samplers, sampler)
        self.batch_size = batch_size
        self.arguments = arguments
        self.sampler(**arguments)  # A bad argument then raises now, and not when this sampler's stage begins.

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> list[Params]:
        """Return the next batch. Optuna sees each candidate as a point in the unit cube, not by its parameters."""
        axes = _axes(space)
        seed = int(rng.integers(2**32))
        study = _new_study(self.sampler(seed=seed, **self.arguments))
        _add_history(study, history, space, axes)

        batch = []
        for _ in range(min(n, self.batch_size)):
            coordinates = study.ask(axes).params
            batch.append(space.decode(coordinates[name] for name in axes))
        return batch


def _add_history(study: Any, history: Sequence[Trial], space: Space, axes: dict[str, Any]) -> None:
    """Add the trials so far to a study. One that failed gets the worst score of the others."""
    import optuna

    scores = [trial.mean_score for trial in history if trial.status != "failed"]
    worst_score = min(scores, default=0.0)
    for trial in history:
        point = map(_to_optuna, axes.values(), space.encode(trial.params))
        coordinates = dict(zip(axes, point, strict=True))
        score = worst_score if trial.status == "failed" else trial.mean_score
        study.add_trial(optuna.trial.create_trial(params=coordinates, distributions=axes, value=score))


def _check_name(name: str) -> None:
    import optuna

    accepted = ", ".join(_ACCEPTED_SAMPLERS)
    if not isinstance(name, str) or name not in optuna.samplers.__all__:
        raise ValueError(f"Unknown Optuna sampler {name!r}. Give one of these names: {accepted}.")
    if name not in _ACCEPTED_SAMPLERS:
        replacement = _REPLACEMENTS.get(name, f"one of {accepted}")
        raise ValueError(f"Optuna's {name} needs a study of its own, which Tuner doesn't keep. Use {replacement}.")
    if name == "GPSampler" and not find_spec("torch"):  # Optuna would find out only after its first trials.
        raise ValueError('Optuna\'s GPSampler needs PyTorch: install torch, or use sampler="bayes".')


def _new_study(sampler: Any) -> Any:
    """Make a study without the line that Optuna logs for each. All threads share Optuna's verbosity, hence the lock."""
    import optuna

    with _verbosity_lock:
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            return optuna.create_study(direction="maximize", sampler=sampler)
        finally:
            optuna.logging.set_verbosity(verbosity)


def _axes(space: Space) -> dict[str, Any]:
    """Describe the unit cube to Optuna, with a distribution for each axis, named "0", "1" and so on.

    A parameter's axis is a choice if its values have no order, and every alternative that has it lists equally many.
    Otherwise the axis is a range. If the space has several alternatives, an extra first axis chooses among them.
    """
    from optuna.distributions import FloatDistribution

    distributions = []
    if len(space.alternatives) > 1:
        distributions.append(_choice_among(len(space.alternatives)))
    for name, dimension in space.dimensions.items():
        sizes = [alternative[name].size for alternative in space.alternatives if name in alternative]
        has_one_size = all(size == dimension.size for size in sizes)
        if has_one_size and not dimension.numeric:
            distributions.append(_choice_among(int(dimension.size)))
        else:
            distributions.append(FloatDistribution(0, 1))
    return {str(axis): distribution for axis, distribution in enumerate(distributions)}


def _choice_among(n_values: int) -> Any:
    """Return a choice among the midpoints of so many equal parts of an axis."""
    from optuna.distributions import CategoricalDistribution

    midpoints = [(index + 0.5) / n_values for index in range(n_values)]
    return CategoricalDistribution(midpoints)


def _to_optuna(distribution: Any, coordinate: float) -> float:
    """Return a coordinate as a distribution has it: for a choice, the midpoint of the part in which it lies."""
    midpoints = getattr(distribution, "choices", None)
    if not midpoints:
        return float(coordinate)
    index = int(coordinate * len(midpoints))
    return float(midpoints[index])


@hookimpl
def tuner_samplers() -> dict[str, Callable[..., Sampler]]:
    """Offer the sampler under the name "optuna"."""
    return {"optuna": Optuna}
