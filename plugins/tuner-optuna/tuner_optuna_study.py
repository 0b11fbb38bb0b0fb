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
        If the metric is a negated loss, the study minimises the loss itself. Each range spans the values tried.
    """
    import optuna

    sign = -1 if result.negated else 1
    study = optuna.create_study(direction="minimize" if result.negated else "maximize", **options)

    distributions = {}
    for name, scale in result.scales.items():
        values = [trial.params[name] for trial in result.trials if name in trial.params]
        if values:
            distributions[name] = _distribution(values, scale)

    for trial in result.trials:
        study.add_trial(_as_optuna_trial(trial, distributions, sign))
    return study


def _as_optuna_trial(trial: Trial, distributions: dict[str, Any], sign: int) -> Any:
    """Return a trial in Optuna's form, with its mean score after each round as the intermediate values."""
    from optuna.trial import TrialState, create_trial

    if trial.status == "failed":
        state = TrialState.FAIL
    elif trial.status == "complete" and trial.is_within_limits:
        state = TrialState.COMPLETE
    else:
        state = TrialState.PRUNED

    score = None
    scores_by_round = {}
    if trial.status != "failed":
        score = sign * trial.mean_score
        for round_number, (_, _, mean_score) in enumerate(trial.rounds):
            scores_by_round[round_number] = sign * mean_score

    params = {name: _storable(value) for name, value in trial.params.items()}
    return create_trial(
        state=state,
        value=score,
        params=params,
        distributions={name: distributions[name] for name in trial.params},
        intermediate_values=scores_by_round,
        user_attrs=_finite_means(trial),
    )


def _distribution(values: Sequence[Any], scale: str) -> Any:
    """Return a distribution that holds all the values which were tried for one parameter."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    # Even a numeric parameter may have had None, in a trial from `start_from`.
    are_numbers = all(isinstance(value, Real) for value in values)
    if scale == "category" or not are_numbers:
        distinct_values = dict.fromkeys(map(_storable, values))
        return CategoricalDistribution(list(distinct_values))

    are_whole = all(isinstance(value, int) for value in values)
    range_class = IntDistribution if are_whole else FloatDistribution
    return range_class(min(values), max(values), log=scale == "log")


def _storable(value: Any) -> Any:
    """Return a value as Optuna can store it: as it is, or else as one line of text."""
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float) and not math.isnan(value):
        return value
    return " ".join(str(value).split())


def _finite_means(trial: Trial) -> dict[str, float]:
    means = {}
    for name in trial.columns:
        mean = trial.mean(name)
        if math.isfinite(mean):
            means[f"mean_{name}"] = mean
    return means
