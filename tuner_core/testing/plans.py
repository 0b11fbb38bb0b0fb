"""Check a plan."""

import itertools
from collections.abc import Sequence
from typing import Any

from tuner_core.contracts.protocols import Plan
from tuner_core.contracts.records import Facts, ModelFacts
from tuner_core.hooks.registry import Registry
from tuner_core.options.definitions import Options
from tuner_core.prepare.stages import make_stages
from tuner_core.space.space import Space
from tuner_core.testing.rules import must_not_raise, require, require_instance
from tuner_core.testing.samplers import SPACES

_BUDGETS = (None, 1, 5, 200)
_ROW_COUNTS = (500, 10**6)


def check_plan(plan: Plan, plugins: Sequence[Any] = ()) -> None:
    """Ask a plan for its stages on several kinds of space, with several budgets and sizes of data.

    Parameters
    ----------
    plan : Plan
        An instance.
    plugins : list, optional
        Plugins that aren't installed, and provide samplers or schedulers that it names.

    Raises
    ------
    AssertionError
        If a stage can't be run, the stages spend more than `n_trials`, or it raises.
    """
    require_instance(plan, "plan")
    registry = Registry(plugins)
    spaces = [Space(spec) for spec in SPACES]
    for space, n_trials, n_rows in itertools.product(spaces, _BUDGETS, _ROW_COUNTS):
        models = [ModelFacts({})] * len(space.alternatives)
        # `Facts.models` is a function that returns a list, as `models.copy` does.
        facts = Facts(n_rows, n_splits=5, n_finalists=1, has_limits=False, is_endless=False, models=models.copy)
        with must_not_raise("plan"):
            stages = make_stages(Options(plan=plan, n_trials=n_trials), space, facts, registry)

        spent = sum(stage.budget(space) for stage in stages)
        if n_trials is not None:
            require(spent <= n_trials, f"The plan spends too much: {spent} for n_trials={n_trials}.")
