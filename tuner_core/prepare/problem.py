"""Put the checked pieces together."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tuner_core.cloning import clone
from tuner_core.config import Options
from tuner_core.engine.loop import Strategy
from tuner_core.model.building import is_pairwise, seed_unset
from tuner_core.model.folds import Folds
from tuner_core.model.rows import Data, n_columns
from tuner_core.model.scoring import Metric
from tuner_core.prepare import candidates, inputs, scorers, splitting
from tuner_core.prepare.layout import Layout, read_layout, time_codes
from tuner_core.prepare.selection import Rule, make_rule
from tuner_core.prepare.splitting import Rows
from tuner_core.prepare.stages import make_stages
from tuner_core.registry import Registry
from tuner_core.space.space import Space
from tuner_core.values import is_estimator
from tuner_core.worker.worker import Job


@dataclass(frozen=True)
class Problem:
    """A search that is ready to run. It holds no test rows."""

    job: Job
    space: Space
    stages: Sequence[Strategy]
    rule: Rule
    options: Options
    registry: Registry
    task: str | None
    splitting: str
    seed: int = 0


def prepare(estimator: Any, X: Any, y: Any, options: Options) -> tuple[Problem, Rows | None]:
    """Check everything, set the test rows aside, and describe the search on the others."""
    registry = Registry(options.plugins)
    seed = secrets.randbits(32) if options.random_state is None else int(options.random_state)
    if options.store and options.random_state is None:
        raise ValueError("store= needs a random_state, or the same call could never resume.")
    candidates.check_estimator(estimator)
    estimator = clone(estimator)
    seed_unset(estimator, seed)
    params = {"groups": options.groups, "sample_weight": options.sample_weight, **(options.fit_params or {})}
    data = inputs.read_data(X, y, params.pop("sample_weight"), params["groups"])

    size = _fold_rows(len(data), options), n_columns(data.X) or 1
    space = candidates.make_space(options.space, estimator, size, registry)
    models = candidates.models_in(estimator, space, data.X)
    candidates.refuse_typos(estimator, space)
    task = candidates.task_of(models)
    candidates.refuse_missing_target(models, y)
    layout = read_layout(data.X, len(data), data.y, params["groups"], task)

    automatic = isinstance(options.scoring, str) and options.scoring == "auto"
    metrics = scorers.make_metrics(scorers.automatic(models, task, layout) if automatic else options.scoring, registry)
    scorers.refuse_missing_score(metrics, models)
    splitter = splitting.make_splitter(options.cv, registry, seed)
    data, split_params = inputs.route(data, params, estimator, metrics, splitter)
    data = inputs.weigh_scores(data, metrics)

    test_size = options.test_size if options.test is None else None
    rows = Rows(data, splitting.follow(splitter, layout), split_params, all(map(is_pairwise, models)))
    train, test, folds = splitting.split(rows, splitter, test_size, seed)
    if options.test is not None:
        test = _own_test(options.test, rows, metrics)
    scorers.refuse_loss(metrics[0], train.data, task)
    if data.weights is not None:
        inputs.refuse_unweighted(train.data, models, metrics, task)
    if automatic or isinstance(splitter, int):  # else both were the user's own choice
        splitting.refuse_rare_classes(train.layout, test.layout if test else None, folds, metrics[0].standard or "")

    job = make_job(estimator, train.data, folds, metrics, space, options, registry, seed)
    how = splitting.describe(splitter, train, test, len(folds))
    stages = make_stages(options, space, len(folds), registry)
    return Problem(job, space, stages, make_rule(options.select, space), options, registry, task, how, seed), test


def make_job(
    estimator: Any,
    data: Data,
    folds: Folds,
    metrics: Sequence[Metric],
    space: Space,
    options: Options,
    registry: Registry,
    seed: int | None,
) -> Job:
    """Return what the workers need."""
    steps = [*estimator.get_params().values(), estimator, *space.objects()]
    steps += [part for step in space.objects() if is_estimator(step) for part in step.get_params().values()]
    offered = [registry.make("shortcut", name) for name in sorted(registry.catalogue("shortcut"))]
    return Job(
        estimator,
        data,
        folds,
        metrics,
        seed,
        # Only those that apply, so that workers needn't have every plugin that the driver has.
        shortcuts=[one for one in offered if any(one.parameter(step) for step in steps if is_estimator(step))],
        objects=space.objects(),
        share=options.share,
        return_train_score=options.return_train_score,
        error_score=options.error_score,
        fit_timeout=options.fit_timeout,
        time_budget=options.time_budget,
        wants_processes=bool(options.store or options.fit_timeout or options.time_budget),
    )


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
    layout = Layout(len(data), times=time_codes(data.X))
    return Rows(data, layout if train.layout.times is None else layout.in_time(), pairwise=train.pairwise)
