"""Check a call, and put the checked pieces together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tuner_core.cloning import clone
from tuner_core.config import Options
from tuner_core.engine.finalists import Finalists
from tuner_core.engine.stages import CheckedStage
from tuner_core.engine.starts import Start
from tuner_core.model.building import is_pairwise, seed_unset
from tuner_core.model.devices import uses_gpu
from tuner_core.model.routing import routing_enabled
from tuner_core.model.rows import Index, n_columns
from tuner_core.model.scoring import Metric
from tuner_core.prepare import inputs, spaces
from tuner_core.prepare.finishing import ThresholdUse
from tuner_core.prepare.limits import make_limits
from tuner_core.prepare.models import (
    held_params,
    holder,
    is_list,
    joint_space,
    labels,
    refuse_misled_calibration,
)
from tuner_core.prepare.policy import Policy
from tuner_core.prepare.rules import apply_rule
from tuner_core.prepare.sharing import make_sharing
from tuner_core.prepare.splitting.cv import make_cv
from tuner_core.prepare.splitting.description import describe_split
from tuner_core.prepare.splitting.layout import Layout, Rows
from tuner_core.prepare.splitting.split import split
from tuner_core.prepare.stages import make_stages
from tuner_core.prepare.starts import make_starts, name_call, starts_from_own_store
from tuner_core.registry import Registry
from tuner_core.sharing.sharing import Sharing
from tuner_core.space.space import Space
from tuner_core.trials import MODEL, TIMES, Limit
from tuner_core.worker.job import Job

_ENSEMBLE_FINALISTS = 6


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
    threshold : {"tune", "advise"} or None
        Whether the decision threshold is tuned, or a finding may say what that would gain.
    positions : ndarray or None
        Where the job's rows are in X, unless they are all of it.
    scales : dict
        How each parameter is best drawn.
    call : str or None
        A digest of the call, if it starts from its own store.
    """

    job: Job
    space: Space
    stages: Sequence[CheckedStage]
    sharing: Sharing
    options: Options
    registry: Registry
    task: str | None
    splitting: str
    threshold: ThresholdUse
    positions: Index | None
    starts: Sequence[Start]
    limits: Sequence[Limit]
    scales: dict[str, str]
    call: str | None

    @property
    def finalists(self) -> Finalists:
        """The trials that must be complete at the end."""
        count = _ENSEMBLE_FINALISTS if self.options.refit == "ensemble" else 1
        return Finalists(count, MODEL, len(labels(self.space))) if self.job.chooses_model else Finalists(count)


def prepare(estimator: Any, X: Any, y: Any, policy: Policy) -> tuple[Problem, Rows | None]:
    """Check everything, set the test rows aside, and describe the search on the others."""
    options = policy.options
    if not starts_from_own_store(options):
        return _prepare(estimator, X, y, policy, call=None)
    # Which runs it starts from depends on what the call is, and that is known only once it has been prepared.
    if isinstance(options.cv, Iterator):
        options = replace(options, cv=list(options.cv))
    bare, _ = _prepare(estimator, X, y, Policy(replace(options, start_from=None)), call=None)
    return _prepare(estimator, X, y, Policy(options), name_call(bare.job, bare.space, options))


def _prepare(estimator: Any, X: Any, y: Any, policy: Policy, call: str | None) -> tuple[Problem, Rows | None]:
    options, seed = policy.options, policy.seed()
    registry = Registry(options.plugins)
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
    apply_rule(space, options.where)
    starts = make_starts(estimator, space, options, call)
    tried = _with_starts(space, starts)
    if listed and labels(tried).keys() != labels(space).keys():
        raise ValueError("A setting in start_from is for a model that isn't listed: list that too, exactly as before.")
    models = spaces.models_in(estimator, tried, data.X)
    policy.check_space(estimator, tried)
    spaces.refuse_missing_target(models, y)

    layout = policy.layout(data, params.get("groups"), models)
    limits, metrics = make_limits(options, policy.metrics(models, layout, registry), registry)
    cv = make_cv(options.cv, registry, seed)
    data, split_params = inputs.route(data, params, estimator, metrics, cv.splitter)
    if listed and not routing_enabled():
        data = replace(data, fit_params=held_params(data.fit_params))
    rows = Rows(policy.weigh_scores(data, estimator, metrics), layout, split_params, all(map(is_pairwise, models)))
    own_test = None if options.test is None else _own_test(options.test, rows, metrics)
    train, test, folds = split(rows, cv, options.test_size, own_test)
    policy.check_search(cv, train, test, folds, models, metrics)
    refuse_misled_calibration(listed or [], metrics, train.layout)
    folds = policy.with_stops(folds, cv, train, models, tried)
    threshold, keeps = policy.finishing(train, folds, models, metrics[0])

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
        tunes_threshold=threshold == "tune",
        keeps=keeps,
        pinned=policy.pins_threads,
    )
    stages = make_stages(options, space, len(folds), registry)
    is_timed = any(limit.name in TIMES for limit in limits)  # shared work has only estimated times
    sharing, own_plugins = make_sharing(job, space, options.share and not is_timed, registry)
    job = replace(job, objects=[*job.objects, *own_plugins])
    splitting = describe_split(cv, train, test, len(folds), len(data))
    task = spaces.task_of(models)
    parts = job, space, stages, sharing, options, registry, task, splitting, threshold, train.index
    return Problem(*parts, starts=starts, limits=limits, scales=_scales(space, tried), call=call), test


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


def _own_test(test: Sequence[Any], train: Rows, metrics: Sequence[Metric]) -> Rows:
    X, y, weights = (*test, None)[:3]
    if y is None and train.data.y is not None:
        raise ValueError("test= has no y to score against: pass test=(X_test, y_test).")
    data = inputs.weigh_scores(inputs.read_data(X, y, weights, where=" in test="), metrics)
    width, own_width = n_columns(train.data.X), n_columns(data.X)
    if width and own_width and width != own_width:
        raise ValueError(f"X in test= has {own_width} columns, but X has {width}: give both the same.")
    return Rows(data, Layout(len(data)), pairwise=train.pairwise)
