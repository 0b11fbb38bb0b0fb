"""Turn `sampler`, `scheduler`, `n_trials` and `stages` into the engine's strategies."""

from typing import Any

from tuner_core.config import Options
from tuner_core.engine.loop import DEFAULT_TRIALS, Strategy
from tuner_core.records import Stage
from tuner_core.registry import Registry
from tuner_core.space.space import Space
from tuner_core.values import is_count

MAX_FITS = 5_000_000
_RECOMMENDED = "frugal", "rotate"


def make_stages(options: Options, space: Space, n_splits: int, registry: Registry) -> list[Strategy]:
    """Return the stages of the search, of which there is one unless `stages` says otherwise."""
    if options.stages and (not _is_auto(options.sampler) or options.n_trials):
        raise ValueError("With stages=, give sampler and n_trials in each Stage, not beside them.")
    stages = options.stages or [Stage(options.sampler, options.n_trials)]
    if stages[0].narrow:
        raise ValueError("The first Stage has no best trial to narrow around: drop narrow=True there.")
    strategies = [_strategy(stage, options, space, registry) for stage in stages]
    for strategy in strategies:
        if not (strategy.n_trials or strategy.narrow or options.time_budget):
            refuse_huge(strategy.budget(space), n_splits)
    return strategies


def refuse_huge(n_trials: int, n_splits: int) -> None:
    """Refuse an exhaustive search that wouldn't end."""
    if n_trials * n_splits > MAX_FITS:
        raise ValueError(
            f"The grid has {n_trials:,} candidates, or {n_trials * n_splits:,} fits, over the limit of {MAX_FITS:,}. "
            'Set n_trials or time_budget, sample it with sampler="random", or list fewer values.'
        )


def _strategy(stage: Stage, options: Options, space: Space, registry: Registry) -> Strategy:
    if stage.n_trials is not None and not is_count(stage.n_trials):
        raise ValueError(f"A Stage's n_trials must be a whole number of 1 or more, not {stage.n_trials!r}.")
    scheduler = options.scheduler if stage.scheduler is None else stage.scheduler
    sampler = stage.sampler
    # There is no need to save on a space that fits the budget.
    recommended = _is_auto(sampler) and _is_auto(scheduler) and space.size > (stage.n_trials or DEFAULT_TRIALS)
    if _is_auto(scheduler):
        sampler, scheduler = _RECOMMENDED if recommended else (sampler, "full")
    return Strategy(
        registry.make("sampler", sampler),
        registry.make("scheduler", scheduler),
        stage.n_trials,
        stage.narrow,
        take_free=recommended,
        sampler_label=registry.label("sampler", sampler),
        scheduler_label=registry.label("scheduler", scheduler),
    )


def _is_auto(spec: Any) -> bool:
    return spec in ("auto", {"name": "auto"})
