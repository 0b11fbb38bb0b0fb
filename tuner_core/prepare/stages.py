"""Turn `plan`, `sampler`, `scheduler`, `n_trials` and `stages` into the stages that the engine runs.

This also gathers what a plan may know of the models, and adds to the job what the stages' schedulers need.
An *alternative* is one dict of a space, which may be a list of dicts.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tuner_core.adapters.adapter import Boosting, adapter_of
from tuner_core.basics.errors import blame, unknown_name_message
from tuner_core.basics.values import is_count, is_estimator
from tuner_core.contracts.records import Facts, ModelFacts, Stage
from tuner_core.engine.proposals import CheckedStage
from tuner_core.hooks.registry import Registry
from tuner_core.model.building import configure, final_step, within
from tuner_core.model.early_stopping import stops_early
from tuner_core.model.routing import routing_enabled
from tuner_core.options.definitions import Options, is_budget
from tuner_core.prepare import spaces
from tuner_core.prepare.splitting.layout import Layout
from tuner_core.space.dimensions import Dimension, Int
from tuner_core.space.space import Space, values_at
from tuner_core.worker.job import Job

MAX_FITS = 5_000_000


def make_stages(options: Options, space: Space, facts: Facts, registry: Registry) -> list[CheckedStage]:
    """Return the stages of the search. The plan fills in wherever neither a sampler nor a scheduler is named."""
    stages: list[Stage] = []
    for stage in _requested_stages(options):
        if _is_left_to_plan(stage):
            stages += _planned(stage, options.plan, space, facts, registry)
        else:
            stages.append(stage)
    _check_sequence(stages, options)

    checked = [_checked(stage, registry) for stage in stages]
    for checked_stage in checked:
        # A narrowed stage searches only around the best trial, so the size of the whole space doesn't apply to it.
        is_bounded = checked_stage.n_trials or checked_stage.narrow or options.time_budget
        if not is_bounded:
            refuse_huge(checked_stage.budget(space), facts.n_splits)
    return checked


def _requested_stages(options: Options) -> list[Stage]:
    """Return the stages that the user asked for. One without a scheduler or a patience takes the search's."""
    if options.stages and (not _is_auto(options.sampler) or options.n_trials):
        raise ValueError("With stages=, give sampler and n_trials in each Stage, not beside them.")
    requested = options.stages or [Stage(options.sampler, options.n_trials)]

    stages = []
    for stage in requested:
        _check_numbers(stage)
        stage = _with_default_scheduler(stage, options.scheduler)
        stages.append(replace(stage, patience=stage.patience or options.patience))
    if not _is_auto(options.plan) and not any(map(_is_left_to_plan, stages)):
        raise ValueError("A plan chooses the sampler and the scheduler: give plan=, or name those, but not both.")
    return stages


def _check_sequence(stages: Sequence[Stage], options: Options) -> None:
    """Refuse stages that can't run in this order, or would never end."""
    if stages[0].narrow:
        raise ValueError("The first Stage has no best trial to narrow around: drop narrow=True there.")
    is_endless = [stage.n_trials == math.inf for stage in stages]
    if any(is_endless) and not options.time_budget:
        raise ValueError("With n_trials=math.inf the search would never end: set time_budget too.")
    if any(is_endless[:-1]):
        raise ValueError("A Stage with n_trials=math.inf uses all the time, so it must be the last.")


def refuse_huge(n_trials: int, n_splits: int) -> None:
    """Refuse an exhaustive search that wouldn't end."""
    n_fits = n_trials * n_splits
    if n_fits > MAX_FITS:
        raise ValueError(
            f"The grid has {n_trials:,} candidates, or {n_fits:,} fits, over the limit of {MAX_FITS:,}. "
            'Set n_trials or time_budget, sample it with sampler="random", or list fewer values.'
        )


def _check_numbers(stage: Stage) -> None:
    if not is_budget(stage.n_trials):
        raise ValueError(f"A Stage's n_trials must be a whole number of 1 or more, not {stage.n_trials!r}.")
    if stage.patience is not None and not is_count(stage.patience):
        raise ValueError(f"A Stage's patience must be a whole number of 1 or more, not {stage.patience!r}.")


def _with_default_scheduler(stage: Stage, scheduler: Any) -> Stage:
    return replace(stage, scheduler=scheduler) if stage.scheduler is None else stage


def _planned(stage: Stage, spec: Any, space: Space, facts: Facts, registry: Registry) -> list[Stage]:
    """Return the plan's stages in place of one that names neither a sampler nor a scheduler."""
    plan = registry.make("plan", spec)
    with blame(registry.label("plan", spec)):
        is_endless = stage.n_trials == math.inf
        if hasattr(plan, "for_search") and not stage.narrow:  # The facts are of the whole space, not a narrowed one.
            plan = plan.for_search(facts._replace(is_endless=is_endless))

        n_trials = None if is_endless or stage.n_trials is None else int(stage.n_trials)
        planned = list(plan.stages(space, n_trials))
        if not planned or any(type(item) is not Stage for item in planned):
            raise TypeError(f"stages must return one or more Stage objects, not {planned!r:.80}.")
        if is_endless:
            planned[-1] = replace(planned[-1], n_trials=math.inf)
        return [_in_place_of(stage, planned_stage) for planned_stage in planned]


def _in_place_of(requested: Stage, planned: Stage) -> Stage:
    """Check a plan's stage, and return it with the patience and the narrowing that the user asked for."""
    stage = replace(planned, patience=requested.patience or planned.patience)
    _check_numbers(stage)
    stage = _with_default_scheduler(stage, "auto")
    return replace(stage, narrow=stage.narrow or requested.narrow)


def _checked(stage: Stage, registry: Registry) -> CheckedStage:
    return CheckedStage(
        sampler=registry.make("sampler", stage.sampler),
        scheduler=registry.make("scheduler", stage.scheduler),
        n_trials=stage.n_trials,
        narrow=stage.narrow,
        sampler_label=registry.label("sampler", stage.sampler),
        scheduler_label=registry.label("scheduler", stage.scheduler),
        patience=stage.patience,
    )


def _is_left_to_plan(stage: Stage) -> bool:
    return _is_auto(stage.sampler) and _is_auto(stage.scheduler)


def _is_auto(spec: Any) -> bool:
    return spec in ("auto", {"name": "auto"})


def with_scheduler_needs(job: Job, stages: Sequence[CheckedStage], space: Space, layout: Layout) -> Job:
    """Return the job with what its schedulers need: each row's loss, or a parameter to halve over."""
    schedulers = [stage.scheduler for stage in stages]
    reads_row_losses = any(getattr(scheduler, "reads_row_losses", False) for scheduler in schedulers)
    are_rows_independent = not layout.has_ties  # Groups or time would tie them together.
    job = replace(job, gives_row_losses=reads_row_losses and are_rows_independent)

    resources = {scheduler.resource for scheduler in schedulers if hasattr(scheduler, "resource")}
    if len(resources) > 1:
        raise ValueError("The stages halve over different things: give all their schedulers the same resource.")
    name = resources.pop() if resources else None
    if name is None:
        return job
    return replace(job, resource=(name, _highest_resource(name, job.estimator, space)))


def _highest_resource(name: str, estimator: Any, space: Space) -> Any:
    """Return the estimator's own value of the parameter to halve over."""
    if name in space.dimensions:
        raise ValueError(
            f"{name!r} is the resource to halve over, so take it out of the space, and set its highest value."
        )
    params = estimator.get_params()
    if name not in params:
        raise ValueError(unknown_name_message("resource", name, params))
    highest = params[name]
    if not is_count(highest):
        raise ValueError(f"To halve over {name!r}, set it to a whole number in the estimator, not {highest!r}.")
    return highest


def model_facts(job: Job, alternative: Mapping[str, Dimension]) -> ModelFacts:
    """Return what a plan may know of the model that one alternative of the space is for."""
    first_candidate = values_at(0, alternative)
    facts = ModelFacts(_own_values(job.estimator, first_candidate))

    # All other facts are about a booster, and must hold for every candidate.
    path, last = final_step(configure(job.estimator, first_candidate, seed=None))
    fit_params = within(path, job.data.fit_params)
    boosting = adapter_of(last).boosting(last, fit_params)
    # Routed fit parameters have no step's prefix, so `fit_params` may not be what the booster gets.
    if boosting is None or (routing_enabled() and job.data.fit_params):
        return facts
    variants = spaces.variants(job.estimator, Space(alternative))
    if any(_boosting_of(model, path, fit_params) != boosting for model in variants):
        return facts

    rounds = _name_in_space(boosting.rounds, last, path, alternative)
    rate = _name_in_space(boosting.rate, last, path, alternative)
    if rounds and alternative[rounds].size == 1:  # There is nothing to choose, and the one value may be None.
        rounds = None
    if boosting.stops_by_itself or _all_stop_early(variants, job):
        return facts._replace(rounds=rounds, rate=rate)

    curve = _curve_range(alternative[rounds], boosting, job) if rounds else None
    if curve is None:
        return facts
    return facts._replace(rounds=rounds, rate=rate, curve=curve)


def _own_values(estimator: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the untuned values of the parameters in `params`.

    A parameter whose value is an estimator replaces a step. Such steps are put in first, and left out of the result.
    """
    steps = {name: value for name, value in params.items() if is_estimator(value)}
    untuned = configure(estimator, steps, seed=None).get_params()
    return {name: untuned[name] for name in params if name in untuned and name not in steps}


def _boosting_of(model: Any, path: str, fit_params: Mapping[str, Any]) -> Boosting | None:
    """Return how a model adds rounds, if its last step is at `path`."""
    own_path, last = final_step(model)
    if own_path != path:
        return None
    return adapter_of(last).boosting(last, fit_params)


def _name_in_space(name: str, booster: Any, path: str, alternative: Mapping[str, Dimension]) -> str | None:
    """Return the name under which a booster's parameter is tuned, which may be a synonym, or None if it isn't."""
    for synonym in sorted(adapter_of(booster).synonyms(booster, name)):
        if path + synonym in alternative:
            return path + synonym
    return None


def _all_stop_early(models: Sequence[Any], job: Job) -> bool:
    return all(stops_early(model, job.data.fit_params, job.folds.shape) for model in models)


def _curve_range(rounds: Dimension, boosting: Boosting, job: Job) -> tuple[int, int] | None:
    """Return the fewest and the most rounds that one long fit can be scored at, or None if that can't be done."""
    if not isinstance(rounds, Int) or rounds.step:
        return None
    if any(metric.measures_model for metric in job.metrics):  # The long fit may leave a larger model.
        return None
    # Below `least_rounds` a model takes other defaults, so the range must stay on one side of that.
    if rounds.high < boosting.least_rounds:
        return rounds.low, rounds.high
    return max(rounds.low, boosting.least_rounds), rounds.high
