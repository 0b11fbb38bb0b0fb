"""A Tuner result as an Optuna study, for Optuna's plots and dashboard."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

from tuner_core import Result, Trial


def to_study(result: Result, **options: Any) -> Any:
    """Return a study with a result's trials. Dropped ones are pruned, and so are those outside the limits.

    Parameters
    ----------
    result : Result
        From a search, or from `load`.
    **options
        For `optuna.create_study`, such as `storage` and `study_name`.

    Returns
    -------
    optuna.Study
        An error has its natural sign, and is minimised. Each range spans the values that were tried.
    """
    import optuna

    sign, states = -1 if result.negated else 1, optuna.trial.TrialState
    study = optuna.create_study(direction="minimize" if result.negated else "maximize", **options)
    values = {name: [one.params[name] for one in result.trials if name in one.params] for name in result.scales}
    distributions = {name: _distribution(one, result.scales[name]) for name, one in values.items() if one}
    for trial in result.trials:
        is_complete = trial.status == "complete" and not trial.excess
        steps = {} if trial.status == "failed" else {step: sign * one[2] for step, one in enumerate(trial.rounds)}
        frozen = optuna.trial.create_trial(
            state=states.FAIL if trial.status == "failed" else states.COMPLETE if is_complete else states.PRUNED,
            value=None if trial.status == "failed" else sign * trial.mean_score,
            params={name: _plain(value) for name, value in trial.params.items()},
            distributions={name: distributions[name] for name in trial.params},
            intermediate_values=steps,
            user_attrs=_means(trial),
        )
        study.add_trial(frozen)
    return study


def _distribution(values: Sequence[Any], scale: str) -> Any:
    from optuna import distributions

    if scale == "category" or not all(isinstance(value, Real) for value in values):  # a start may bring None
        return distributions.CategoricalDistribution(list(dict.fromkeys(map(_plain, values))))
    is_whole = all(isinstance(value, int) for value in values)
    kind = distributions.IntDistribution if is_whole else distributions.FloatDistribution
    return kind(min(values), max(values), log=scale == "log")


def _plain(value: Any) -> Any:
    """Return a value as Optuna can store it."""
    is_plain = value is None or isinstance(value, int | str) or (isinstance(value, float) and not math.isnan(value))
    return value if is_plain else " ".join(str(value).split())


def _means(trial: Trial) -> dict[str, float]:
    return {f"mean_{name}": mean for name in trial.columns if math.isfinite(mean := trial.mean(name))}
