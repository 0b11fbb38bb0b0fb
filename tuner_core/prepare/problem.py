"""Check a call, and put the checked pieces together. `_prepare` is the outline of this folder."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner_core.contracts.records import Facts, ModelFacts
from tuner_core.engine.finalists import Finalists
from tuner_core.engine.proposals import CheckedStage
from tuner_core.engine.starts import Start
from tuner_core.hooks.registry import Registry
from tuner_core.model.building import is_pairwise
from tuner_core.model.devices import uses_gpu
from tuner_core.model.folds import Folds
from tuner_core.model.routing import routing_enabled
from tuner_core.model.rows import Data, Index, take
from tuner_core.model.scoring import Metric
from tuner_core.options.definitions import Options
from tuner_core.prepare import inputs, scorers, spaces
from tuner_core.prepare.candidates import Candidates, copy_estimator, read_candidates
from tuner_core.prepare.models import model_labels, pipeline_fit_params, refuse_misled_calibration
from tuner_core.prepare.policy import Policy
from tuner_core.prepare.row_arguments import refuse_score_without_queries
from tuner_core.prepare.selection import Selector, make_selector
from tuner_core.prepare.sharing_plugins import make_sharing
from tuner_core.prepare.splitting.cv import CVOption, make_cv
from tuner_core.prepare.splitting.layout import Dataset, Layout
from tuner_core.prepare.splitting.split import describe_split, split
from tuner_core.prepare.stages import make_stages, model_facts, with_scheduler_needs
from tuner_core.prepare.start_from import fingerprint_call, starts_from_own_store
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
        The scale on which to plot each parameter.
    call : str or None
        A fingerprint of the user's call, by which the search finds its own earlier attempts in a store. It is set only
        if `start_from` names the store that the search writes to.
    features : list of Feature
        The optional parts, in the order of calling. They fill in `limits` and `n_finalists`.
    tries_every_candidate : bool
        Whether the search goes on even if all its candidates fail alike.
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
    select: Selector
    positions: Index | None
    starts: Sequence[Start]
    scales: dict[str, str]
    call: str | None
    features: Sequence[Any]
    tries_every_candidate: bool
    limits: Sequence[Limit] = ()
    n_finalists: int = 1

    @property
    def finalists(self) -> Finalists:
        """The trials that must be complete at the end."""
        if not self.job.chooses_model:
            return Finalists(self.n_finalists)
        n_models = len(model_labels(self.space))
        return Finalists(self.n_finalists, model_parameter=MODEL, n_models=n_models)


def prepare(estimator: Any, X: Any, y: Any, policy: Policy) -> tuple[Problem, Dataset | None]:
    """Check everything and set the test rows aside. Return the search on the other rows, and the test rows."""
    options = policy.options
    registry = Registry(options.plugins)
    with registry.using_adapters():
        if starts_from_own_store(options):
            return _prepare_from_own_store(estimator, X, y, options, registry)
        return _prepare(estimator, X, y, policy, registry, call=None)


def _prepare(
    estimator: Any, X: Any, y: Any, policy: Policy, registry: Registry, call: str | None
) -> tuple[Problem, Dataset | None]:
    options = policy.options
    seed = policy.seed()
    features = policy.features(registry)

    # Read the estimator, the data and the space. `listed_models` is None unless the user gave a list of models.
    estimator, listed_models = copy_estimator(estimator, policy, seed)
    metadata = inputs.collect_metadata(options)
    weights = policy.take_weights(metadata)
    data = inputs.read_data(X, y, weights, metadata.get("groups"))
    candidates = read_candidates(estimator, listed_models, data, policy, registry, call)

    # Find what ties the rows together, and choose the metrics. `candidates.models` has an example of each kind of
    # model, and `candidates.variants` has the differently configured ones that adapters are asked about.
    queries = policy.queries(data, metadata, candidates.models)
    metadata = _with_queries_as_groups(metadata, queries)
    layout = policy.layout(data, metadata.get("groups"), candidates.variants)
    layout = replace(layout, has_queries=queries is not None)
    metrics = policy.metrics(candidates.variants, candidates.space_with_starts, layout, registry)
    refuse_score_without_queries(queries, options.fit_params or {}, metrics)
    metrics += _metrics_for_features(features, options, metrics, registry)

    # Set the test rows aside and make the folds.
    cv = make_cv(options.cv, registry, seed)
    dataset = _make_dataset(data, layout, metadata, candidates, metrics, cv, policy)
    users_test = inputs.read_own_test(options.test, dataset, metrics)
    train, test, folds = split(dataset, cv, options.test_size, users_test)
    policy.check_search(cv, train, test, folds, candidates.models, metrics)
    refuse_misled_calibration(listed_models or [], metrics, train.layout)
    folds = policy.with_stops(folds, cv, train, candidates.variants)  # This sets rows aside for early stopping.

    # Describe the job, and plan its stages and the fits that it can share.
    job = _make_job(candidates, train, folds, metrics, seed, policy)
    stages = plan_stages(job, candidates.space, options, registry)
    job = with_scheduler_needs(job, stages, candidates.space_with_starts, train.layout)
    sharing, users_plugin_classes = make_sharing(job, candidates.space, options.share, registry)
    job = replace(job, objects=[*job.objects, *users_plugin_classes])

    problem = Problem(
        job=job,
        space=candidates.space,
        stages=stages,
        sharing=sharing,
        options=options,
        registry=registry,
        task=spaces.task_of(candidates.models),
        splitting=describe_split(cv, train, test, folds.splits, len(data)),
        models=candidates.models,
        classes=_classes_in(train),
        select=make_selector(options.select, candidates.space),
        positions=train.index,
        starts=candidates.starts,
        scales=candidates.scales(),
        call=call,
        features=features,
        tries_every_candidate=policy.tries_every_candidate,
    )
    return problem, test


def _prepare_from_own_store(
    estimator: Any, X: Any, y: Any, options: Options, registry: Registry
) -> tuple[Problem, Dataset | None]:
    """Prepare a search that starts from the store that it writes to.

    It may start only from the runs before its own first attempt, or it couldn't resume. That attempt is known by the
    call's fingerprint, which is worked out from a prepared search. So the search is prepared twice, the first time
    without starts.
    """
    if isinstance(options.cv, Iterator):  # It could be read only once.
        options = replace(options, cv=list(options.cv))
    without_starts = Policy(replace(options, start_from=None))
    problem, _ = _prepare(estimator, X, y, without_starts, registry, call=None)
    call = fingerprint_call(problem.job, problem.space, options)
    return _prepare(estimator, X, y, Policy(options), registry, call)


def _with_queries_as_groups(metadata: dict[str, Any], queries: Any) -> dict[str, Any]:
    """Keep a ranker's queries whole, unless the user's own groups do that already."""
    if queries is None or metadata.get("groups") is not None:
        return metadata
    return metadata | {"groups": queries}


def _metrics_for_features(
    features: Sequence[Any], options: Options, metrics: Sequence[Metric], registry: Registry
) -> list[Metric]:
    """Return the metrics that only some feature needs."""
    chosen = [metric.name for metric in metrics]
    scorers_by_name = {}
    for feature in features:
        for name in feature.scorers(options, chosen, registry.catalogue("scorer")):
            if name not in chosen:
                scorers_by_name[name] = name  # A feature asks for a scorer by name, and the metric takes that name.
    if not scorers_by_name:
        return []
    return scorers.named_metrics(list(scorers_by_name.items()), registry)


def _make_dataset(
    data: Data,
    layout: Layout,
    metadata: Mapping[str, Any],
    candidates: Candidates,
    metrics: Sequence[Metric],
    cv: CVOption,
    policy: Policy,
) -> Dataset:
    """Return all the rows, with the weights and other metadata sent to the model, the metrics and the splitter."""
    data, split_params = inputs.route(data, metadata, candidates.estimator, metrics, cv.splitter)
    if candidates.listed_models and not routing_enabled():
        data = replace(data, fit_params=pipeline_fit_params(data.fit_params))
    data = replace(data, offsets=policy.offsets(data, candidates.models, metrics))
    data = policy.weigh_scores(data, candidates.estimator, metrics)
    pairwise = all(map(is_pairwise, candidates.models))
    return Dataset(data, layout, split_params, pairwise)


def _make_job(
    candidates: Candidates, train: Dataset, folds: Folds, metrics: list[Metric], seed: int | None, policy: Policy
) -> Job:
    options = policy.options
    return Job(
        candidates.estimator,
        train.data,
        folds,
        metrics,
        seed,
        objects=candidates.space_with_starts.objects(),
        return_train_score=options.return_train_score,
        error_score=options.error_score,
        fit_timeout=options.fit_timeout,
        time_budget=options.time_budget,
        wants_processes=bool(options.store or options.fit_timeout or options.time_budget),
        uses_gpu=uses_gpu(candidates.models, candidates.space_with_starts),
        chooses_model=candidates.listed_models is not None,
        adapters=candidates.adapters,
        pinned=policy.pins_threads,
    )


def plan_stages(
    job: Job, space: Space, options: Options, registry: Registry, n_finalists: int = 1
) -> list[CheckedStage]:
    """Return the stages to run."""

    def models() -> list[ModelFacts]:
        return [model_facts(job, alternative) for alternative in space.alternatives]

    facts = Facts(
        n_rows=max(len(train) for train, _ in job.folds.splits),
        n_splits=len(job.folds),
        n_finalists=n_finalists,
        has_limits=bool(options.limits),
        is_endless=False,  # `make_stages` sets this for each stage.
        models=models,
    )
    return make_stages(options, space, facts, registry)


def _classes_in(dataset: Dataset) -> NDArray[Any] | None:
    """Return the classes that occur in a data set, as they are written in its y."""
    class_code_by_row = dataset.layout.classes
    if class_code_by_row is None:
        return None
    _, first_rows = np.unique(class_code_by_row, return_index=True)
    return np.ravel(take(dataset.data.y, first_rows))
