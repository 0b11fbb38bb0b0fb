"""Prepare a search over listed candidates as scikit-learn would: unseeded, unshuffled and with no hold-out."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tuner_core.cloning import clone
from tuner_core.config import Options
from tuner_core.engine.loop import Strategy
from tuner_core.model.fitting import routing_enabled
from tuner_core.model.rows import Data
from tuner_core.model.scoring import Metric
from tuner_core.prepare import candidates, inputs, scorers, selection, splitting
from tuner_core.prepare.layout import read_layout
from tuner_core.prepare.problem import Problem, make_job
from tuner_core.records import Trial
from tuner_core.registry import Registry
from tuner_core.space.space import Params, Space
from tuner_core.values import is_count
from tuner_core.worker.capture import skip_frames


def prepare_listed(
    estimator: Any,
    listed: list[Params],
    X: Any,
    y: Any,
    params: Mapping[str, Any],
    metrics: Sequence[Metric],
    options: Options,
    registry: Registry,
) -> Problem:
    """Check everything, and describe the search. `params` are those that `fit` was given."""
    estimator = clone(estimator)
    data, space = inputs.read_data(X, y, groups=params.get("groups")), _space_of(listed)
    models = candidates.models_in(estimator, space, data.X)
    task = candidates.task_of(models)
    candidates.refuse_missing_target(models, y)

    splitter = splitting.make_splitter(options.cv, registry, None)
    if options.store and getattr(splitter, "shuffle", True) and not is_count(getattr(splitter, "random_state", 0), 0):
        raise ValueError("store= needs folds that repeat: give the splitter a whole number as its random_state.")
    data, split_params = inputs.route(data, params, estimator, metrics, splitter)
    if not routing_enabled() and params.get("sample_weight") is not None:
        data = _weigh_where_possible(data, estimator, metrics)
    if options.select == "best" and (options.refit or len(metrics) == 1):
        scorers.refuse_loss(metrics[0], data, task)
    rows = splitting.Rows(data, read_layout(None, len(data), data.y, params.get("groups"), task), split_params)
    folds = splitting.make_folds(splitter, rows, None)

    job = make_job(estimator, data, folds, metrics, space, options, registry, None)
    job = replace(job, pinned=options.backend != "serial")
    stage = Strategy(_Listed(listed), registry.make("scheduler", "full"))
    how = splitting.describe(splitter, rows, None, len(folds), shuffled=False)
    return Problem(job, space, [stage], selection.best, options, registry, task, how)


class _Listed:
    """Proposes the candidates that scikit-learn would."""

    def __init__(self, listed: list[Params]) -> None:
        self._listed = listed

    def count(self, space: Space) -> int:
        return len(self._listed)

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: Any) -> Iterator[Params]:
        return iter(() if history else self._listed)


def _space_of(listed: Sequence[Params]) -> Space:
    """Return a space that holds the candidates."""
    alternatives: dict[tuple[str, ...], dict[str, dict[int, Any]]] = {}
    for params in listed:
        values = alternatives.setdefault(tuple(sorted(params)), {})
        for name, value in params.items():
            values.setdefault(name, {})[id(value)] = value
    return Space([{name: list(seen.values()) for name, seen in one.items()} for one in alternatives.values()])


def _weigh_where_possible(data: Data, estimator: Any, metrics: Sequence[Metric]) -> Data:
    score_params: dict[str, Mapping[str, Any]] = {}
    for metric in metrics:
        if scorers.scikit_learn_weights(metric, estimator):
            score_params[metric.name] = {"sample_weight": data.fit_params["sample_weight"]}
        else:
            message = f"The scoring {metric.name}={metric.scorer} does not support sample_weight, so it is unweighted."
            warnings.warn(message, UserWarning, skip_frames())
    return replace(data, score_params=score_params)
