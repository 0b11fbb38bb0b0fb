"""Checks for plugin authors. Each raises an AssertionError that names the broken rule."""

from tuner_core.testing.adapters import check_adapter
from tuner_core.testing.backends import check_backend
from tuner_core.testing.decomposers import check_decomposer
from tuner_core.testing.features import check_feature
from tuner_core.testing.plans import check_plan
from tuner_core.testing.samplers import check_sampler
from tuner_core.testing.schedulers import check_scheduler
from tuner_core.testing.shortcuts import check_shortcut

__all__ = [
    "check_adapter",
    "check_backend",
    "check_decomposer",
    "check_feature",
    "check_plan",
    "check_sampler",
    "check_scheduler",
    "check_shortcut",
]
