"""Gather what a plan may know of a search."""

from collections.abc import Mapping
from typing import Any

from tuner_core.adapters.adapter import adapter_of
from tuner_core.basics.values import is_estimator
from tuner_core.contracts.records import ModelFacts
from tuner_core.model.building import configure, final_step, within
from tuner_core.model.early_stopping import stops_early
from tuner_core.model.routing import routing_enabled
from tuner_core.prepare.spaces import variants
from tuner_core.space.dimensions import Dimension, Int
from tuner_core.space.space import Space
from tuner_core.worker.job import Job


def model_facts(job: Job, alternative: Mapping[str, Dimension]) -> ModelFacts:
    """Return what is known of the model that one alternative of the space is for."""
    firsts = {name: dimension.decode(0) for name, dimension in alternative.items()}
    steps = {name: value for name, value in firsts.items() if is_estimator(value)}
    own = configure(job.estimator, steps, None).get_params()
    facts = ModelFacts({name: own[name] for name in alternative if name in own and name not in steps})

    path, last = final_step(configure(job.estimator, firsts, None))
    adapter = adapter_of(last)
    params = within(path, job.data.fit_params)
    boosting = adapter.boosting(last, params)
    if boosting is None or (routing_enabled() and job.data.fit_params):
        return facts
    candidates = variants(job.estimator, Space(alternative))
    if any(_boosting_of(candidate, path, params) != boosting for candidate in candidates):
        return facts

    def name_in_space(name: str) -> str | None:
        return next((path + one for one in sorted(adapter.synonyms(last, name)) if path + one in alternative), None)

    rounds = name_in_space(boosting.rounds)
    rate = name_in_space(boosting.rate)
    if rounds and alternative[rounds].size == 1:  # There is nothing to choose, and it may be None.
        rounds = None
    if boosting.stops_by_itself or all(stops_early(one, job.data.fit_params, job.folds.shape) for one in candidates):
        return facts._replace(rounds=rounds, rate=rate)
    dimension = alternative.get(rounds or "")
    if not isinstance(dimension, Int) or dimension.step:
        return facts
    if any(metric.measures_model for metric in job.metrics):  # A curve may leave a larger model than a plain fit.
        return facts
    least = max(dimension.low, boosting.least_rounds) if dimension.high >= boosting.least_rounds else dimension.low
    return facts._replace(rounds=rounds, rate=rate, curve=(least, dimension.high))


def _boosting_of(candidate: Any, path: str, params: Mapping[str, Any]) -> Any:
    own_path, last = final_step(candidate)
    return adapter_of(last).boosting(last, params) if own_path == path else None
