"""Check a call, and put the checked pieces together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner_core.adapters.cloning import clone
from tuner_core.basics.errors import unknown
from tuner_core.basics.values import is_count
from tuner_core.contracts.records import Facts, ModelFacts
from tuner_core.engine.finalists import Finalists
from tuner_core.engine.proposals import CheckedStage
from tuner_core.engine.starts import Start
from tuner_core.hooks.registry import Registry
from tuner_core.model.building import is_pairwise, seed_unset
from tuner_core.model.devices import uses_gpu
from tuner_core.model.routing import routing_enabled
from tuner_core.model.rows import Index, n_columns, take
from tuner_core.model.scoring import Metric
from tuner_core.options.definitions import Options
from tuner_core.prepare import inputs, scorers, spaces
from tuner_core.prepare.facts import model_facts
from tuner_core.prepare.models import (
    held_params,
    holder,
    is_list,
    joint_space,
    labels,
    refuse_misled_calibration,
)
from tuner_core.prepare.policy import Policy
from tuner_core.prepare.row_arguments import refuse_blind_score
from tuner_core.prepare.rules import apply_rule
from tuner_core.prepare.selection import Rule, make_rule
from tuner_core.prepare.sharing_plugins import make_sharing
from tuner_core.prepare.splitting.cv import make_cv
from tuner_core.prepare.splitting.description import describe_split
from tuner_core.prepare.splitting.layout import Dataset, Layout
from tuner_core.prepare.splitting.split import split
from tuner_core.prepare.stages import make_stages
from tuner_core.prepare.start_from import make_starts, name_call, starts_from_own_store
from tuner_core.sharing.planner import SharingPlanner
from tuner_core.space.space import Space
from tuner_core.trials.trial import MODEL, Limit
from tuner_core.worker.job import Job


@dataclass(frozen=True)
class Problem:
    """A search that is ready to run. It holds no test rows.

    Attributes
    ----------
    job : Job
        The part that workers need.
    task : {"classifier", "regressor"} or None
        The kind of model.
    splitting : str
        The summary's line on how the rows were split.
    models : list of estimators
        An example of each kind of model in the space.
    classes : ndarray or None
        The classes in the job's rows.
    select : callable
        Picks the winner among the trials that can win.
    positions : ndarray or None
        Where the job's rows are in X, unless they are all of it.
    scales : dict
        How each parameter is best drawn.
    call : str or None
        A digest of the call, if it starts from its own store.
    features : list of Feature
        The optional parts, in the order of calling. They fill in `limits` and `n_finalists`.
    """

    job: Job
    space: Space
    stages: Sequence[CheckedStage]
    sharing: SharingPlanner
    options: Options
    registry: Registry
    task: str | None
    splitting: str
    models: Sequence[Any]
    classes: NDArray[Any] | None
    select: Rule
    positions: Index | None
    starts: Sequence[Start]
    scales: dict[str, str]
    call: str | None
    features: Sequence[Any]
    limits: Sequence[Limit] = ()
    n_finalists: int = 1

    @property
    def finalists(self) -> Finalists:
        """The trials that must be complete at the end."""
        count = self.n_finalists
        return Finalists(count, MODEL, len(labels(self.space))) if self.job.chooses_model else Finalists(count)


def prepare(estimator: Any, X: Any, y: Any, policy: Policy) -> tuple[Problem, Dataset | None]:
    """Check everything, set the test rows aside, and describe the search on the others."""
    options = policy.options
    registry = Registry(options.plugins)
    with registry.using_adapters():
        if not starts_from_own_store(options):
            return _prepare(estimator, X, y, policy, registry, call=None)
        # Which runs it starts from depends on what the call is, and that is known only once it has been prepared.
        if isinstance(options.cv, Iterator):
            options = replace(options, cv=list(options.cv))
        bare, _ = _prepare(estimator, X, y, Policy(replace(options, start_from=None)), registry, call=None)
        return _prepare(estimator, X, y, Policy(options), registry, name_call(bare.job, bare.space, options))


def _prepare(
    estimator: Any, X: Any, y: Any, policy: Policy, registry: Registry, call: str | None
) -> tuple[Problem, Dataset | None]:
    options, seed = policy.options, policy.seed()
    features = policy.features(registry)
    listed = clone(list(estimator)) if policy.takes_several_models and is_list(estimator) else None
    if listed is None:
        spaces.check_estimator(estimator)
    estimator = clone(estimator if listed is None else holder(listed))
    if seed is not None:
        seed_unset(estimator, seed)

    given = {"groups": options.groups, "sample_weight": options.sample_weight}
    params = {name: value for name, value in given.items() if value is not None} | dict(options.fit_params or {})
    data = inputs.read_data(X, y, policy.take_weights(params), params.get("groups"))

    size = _fold_rows(len(data), options), n_columns(data.X) or 1
    if listed is None:
        space = spaces.make_space(options.space, estimator, size, registry)
    else:
        space = joint_space(options.space, listed, size, options.scoring, data.X, registry)
    apply_rule(space, options.where, estimator, chooses_model=listed is not None)
    starts = make_starts(estimator, space, options, call)
    tried = _with_starts(space, starts)
    if listed and labels(tried).keys() != labels(space).keys():
        raise ValueError("A setting in start_from is for a model that isn't listed: list that too, exactly as before.")
    models = spaces.models_in(estimator, tried, data.X)
    policy.check_space(estimator, tried)
    spaces.refuse_missing_target(models, y)

    adapters = spaces.adapters_for(estimator, tried)
    variants = [*models, *policy.variants(estimator, tried)] if adapters else models

    queries = policy.queries(data, params, models)
    if queries is not None and params.get("groups") is None:
        params["groups"] = queries
    layout = policy.layout(data, params.get("groups"), variants)
    layout = replace(layout, has_queries=queries is not None)
    metrics = policy.metrics(variants, tried, layout, registry)
    refuse_blind_score(queries, options.fit_params or {}, metrics)
    metrics += _further_metrics(features, options, metrics, registry)
    cv = make_cv(options.cv, registry, seed)
    data, split_params = inputs.route(data, params, estimator, metrics, cv.splitter)
    if listed and not routing_enabled():
        data = replace(data, fit_params=held_params(data.fit_params))
    data = replace(data, offsets=policy.offsets(data, models, metrics))
    rows = Dataset(policy.weigh_scores(data, estimator, metrics), layout, split_params, all(map(is_pairwise, models)))
    own_test = None if options.test is None else _own_test(options.test, rows, metrics)
    train, test, folds = split(rows, cv, options.test_size, own_test)
    policy.check_search(cv, train, test, folds, models, metrics)
    refuse_misled_calibration(listed or [], metrics, train.layout)
    folds = policy.with_stops(folds, cv, train, variants)

    job = Job(
        estimator,
        train.data,
        folds,
        metrics,
        seed,
        objects=tried.objects(),
        return_train_score=options.return_train_score,
        error_score=options.error_score,
        fit_timeout=options.fit_timeout,
        time_budget=options.time_budget,
        wants_processes=bool(options.store or options.fit_timeout or options.time_budget),
        uses_gpu=uses_gpu(models, tried),
        chooses_model=listed is not None,
        adapters=adapters,
        pinned=policy.pins_threads,
    )
    stages = plan_stages(job, space, options, registry)
    job = _as_scheduled(job, stages, tried, train.layout)
    sharing, own_plugins = make_sharing(job, space, options.share, registry)
    job = replace(job, objects=[*job.objects, *own_plugins])
    problem = Problem(
        job=job,
        space=space,
        stages=stages,
        sharing=sharing,
        options=options,
        registry=registry,
        task=spaces.task_of(models),
        splitting=describe_split(cv, train, test, folds.splits, len(data)),
        models=models,
        classes=_classes_in(train),
        select=make_rule(options.select, space),
        positions=train.index,
        starts=starts,
        scales=_scales(space, tried),
        call=call,
        features=features,
    )
    return problem, test


def plan_stages(
    job: Job, space: Space, options: Options, registry: Registry, n_finalists: int = 1
) -> list[CheckedStage]:
    """Return the stages to run."""

    def models() -> list[ModelFacts]:
        return [model_facts(job, alternative) for alternative in space.alternatives]

    n_rows = max(len(train) for train, _ in job.folds.splits)
    facts = Facts(n_rows, len(job.folds), n_finalists, bool(options.limits), False, models)
    return make_stages(options, space, facts, registry)


def _as_scheduled(job: Job, stages: Sequence[CheckedStage], space: Space, layout: Layout) -> Job:
    """Return the job with what its schedulers need."""
    are_independent = layout.groups is None and layout.times is None and not layout.has_hidden_ties
    reads_row_losses = any(getattr(stage.scheduler, "reads_row_losses", False) for stage in stages)
    job = replace(job, gives_row_losses=reads_row_losses and are_independent)

    names = {stage.scheduler.resource for stage in stages if hasattr(stage.scheduler, "resource")}
    if len(names) > 1:
        raise ValueError("The stages halve over different things: give all their schedulers the same resource.")
    name = names.pop() if names else None
    if name is None:
        return job
    if name in space.dimensions:
        raise ValueError(
            f"{name!r} is the resource to halve over, so take it out of the space, and set its highest value."
        )
    own = job.estimator.get_params()
    if name not in own:
        raise ValueError(unknown("resource", name, own))
    if not is_count(own[name]):
        raise ValueError(f"To halve over {name!r}, set it to a whole number in the estimator, not {own[name]!r}.")
    return replace(job, resource=(name, own[name]))


def _further_metrics(
    features: Sequence[Any], options: Options, metrics: Sequence[Metric], registry: Registry
) -> list[Metric]:
    """Return the metrics that only some feature needs."""
    chosen = [metric.name for metric in metrics]
    asked = [name for feature in features for name in feature.scorers(options, chosen, registry.catalogue("scorer"))]
    further = [(name, name) for name in dict.fromkeys(asked) if name not in chosen]
    return scorers.named_metrics(further, registry) if further else []


def _classes_in(rows: Dataset) -> NDArray[Any] | None:
    if rows.layout.classes is None:
        return None
    _, first_of_each = np.unique(rows.layout.classes, return_index=True)
    return np.ravel(take(rows.data.y, first_of_each))


def _with_starts(space: Space, starts: Sequence[Start]) -> Space:
    """Return a space of all that the search may try, to be checked as one."""
    outside = [start.params for start in starts if start.params not in space]
    if not outside:
        return space
    return Space([*space.alternatives, *({name: [value] for name, value in one.items()} for one in outside)])


def _scales(space: Space, tried: Space) -> dict[str, str]:
    """Return how to draw each parameter. A start's None or text doesn't turn a range into categories."""
    own = space.scales()
    return {name: own.get(name, scale) if scale == "category" else scale for name, scale in tried.scales().items()}


def _fold_rows(n_rows: int, options: Options) -> int:
    """Estimate the training rows of a fold."""
    held = 0 if options.test is not None else options.test_size or 0
    n_splits = options.cv if isinstance(options.cv, int) and options.cv > 1 else 5
    return max(1, int((n_rows - (held * n_rows if held < 1 else held)) * (1 - 1 / n_splits)))


def _own_test(test: Sequence[Any], train: Dataset, metrics: Sequence[Metric]) -> Dataset:
    X, y, weights = (*test, None)[:3]
    if y is None and train.data.y is not None:
        raise ValueError("test= has no y to score against: pass test=(X_test, y_test).")
    data = inputs.weigh_scores(inputs.read_data(X, y, weights, where=" in test="), metrics)
    width, own_width = n_columns(train.data.X), n_columns(data.X)
    if width and own_width and width != own_width:
        raise ValueError(f"X in test= has {own_width} columns, but X has {width}: give both the same.")
    return Dataset(data, Layout(len(data)), pairwise=train.pairwise)
