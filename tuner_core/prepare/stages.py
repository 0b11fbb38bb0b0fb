"""Turn `plan`, `sampler`, `scheduler`, `n_trials` and `stages` into the stages that the engine runs."""

import math
from dataclasses import replace
from typing import Any

from tuner_core.basics.errors import blame
from tuner_core.basics.values import is_count
from tuner_core.contracts.records import Facts, Stage
from tuner_core.engine.proposals import CheckedStage
from tuner_core.hooks.registry import Registry
from tuner_core.options.definitions import Options, is_budget
from tuner_core.space.space import Space

MAX_FITS = 5_000_000


def make_stages(options: Options, space: Space, facts: Facts, registry: Registry) -> list[CheckedStage]:
    """Return the stages of the search. The plan fills in wherever neither a sampler nor a scheduler is named."""
    if options.stages and (not _is_auto(options.sampler) or options.n_trials):
        raise ValueError("With stages=, give sampler and n_trials in each Stage, not beside them.")
    given = [
        _with_scheduler(one, options.scheduler) for one in options.stages or [Stage(options.sampler, options.n_trials)]
    ]
    given = [replace(one, patience=one.patience or options.patience) for one in given]
    if not _is_auto(options.plan) and not any(map(_is_open, given)):
        raise ValueError("A plan chooses the sampler and the scheduler: give plan=, or name those, but not both.")
    stages: list[Stage] = []
    for stage in given:
        stages += _planned(stage, options.plan, space, facts, registry) if _is_open(stage) else [stage]
    if stages[0].narrow:
        raise ValueError("The first Stage has no best trial to narrow around: drop narrow=True there.")
    endless = [stage.n_trials == math.inf for stage in stages]
    if any(endless) and not options.time_budget:
        raise ValueError("With n_trials=math.inf the search would never end: set time_budget too.")
    if any(endless[:-1]):
        raise ValueError("A Stage with n_trials=math.inf uses all the time, so it must be the last.")
    checked = [_checked(stage, registry) for stage in stages]
    for one in checked:
        if not (one.n_trials or one.narrow or options.time_budget):
            refuse_huge(one.budget(space), facts.n_splits)
    return checked


def refuse_huge(n_trials: int, n_splits: int) -> None:
    """Refuse an exhaustive search that wouldn't end."""
    if n_trials * n_splits > MAX_FITS:
        raise ValueError(
            f"The grid has {n_trials:,} candidates, or {n_trials * n_splits:,} fits, over the limit of {MAX_FITS:,}. "
            'Set n_trials or time_budget, sample it with sampler="random", or list fewer values.'
        )


def _with_scheduler(stage: Stage, scheduler: Any) -> Stage:
    if not is_budget(stage.n_trials):
        raise ValueError(f"A Stage's n_trials must be a whole number of 1 or more, not {stage.n_trials!r}.")
    if stage.patience is not None and not is_count(stage.patience):
        raise ValueError(f"A Stage's patience must be a whole number of 1 or more, not {stage.patience!r}.")
    return replace(stage, scheduler=scheduler) if stage.scheduler is None else stage


def _planned(stage: Stage, spec: Any, space: Space, facts: Facts, registry: Registry) -> list[Stage]:
    """Return the plan's stages in place of one that names nothing."""
    plan = registry.make("plan", spec)
    with blame(registry.label("plan", spec)):
        is_endless = stage.n_trials == math.inf
        if hasattr(plan, "for_search") and not stage.narrow:  # the facts are of the whole space
            plan = plan.for_search(facts._replace(is_endless=is_endless))
        stages = list(plan.stages(space, None if is_endless or stage.n_trials is None else int(stage.n_trials)))
        if {*map(type, stages)} != {Stage}:
            raise TypeError(f"stages must return one or more Stage objects, not {stages!r:.80}.")
        if is_endless:
            stages[-1] = replace(stages[-1], n_trials=math.inf)
        stages = [replace(one, patience=stage.patience or one.patience) for one in stages]
        return [replace(_with_scheduler(one, "auto"), narrow=one.narrow or stage.narrow) for one in stages]


def _checked(stage: Stage, registry: Registry) -> CheckedStage:
    return CheckedStage(
        registry.make("sampler", stage.sampler),
        registry.make("scheduler", stage.scheduler),
        stage.n_trials,
        stage.narrow,
        registry.label("sampler", stage.sampler),
        registry.label("scheduler", stage.scheduler),
        stage.patience,
    )


def _is_open(stage: Stage) -> bool:
    return _is_auto(stage.sampler) and _is_auto(stage.scheduler)


def _is_auto(spec: Any) -> bool:
    return spec in ("auto", {"name": "auto"})
