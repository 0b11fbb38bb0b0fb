"""The hooks that a plugin can implement. They run only in the process that called the search.

Most of them return a dict from a name to a factory, which is usually a class. A user who writes
`scheduler={"name": "halving", "factor": 2}` gets what the factory called "halving" returns for `factor=2`.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import pluggy

from tuner_core.adapters.adapter import ModelAdapter
from tuner_core.contracts.protocols import Decomposer, Plan, Sampler, Scheduler, Shortcut
from tuner_core.contracts.records import Event
from tuner_core.engine.backend import Backend

if TYPE_CHECKING:
    from tuner_core.features.feature import Feature

hookspec = pluggy.HookspecMarker("tuner_core")
hookimpl = pluggy.HookimplMarker("tuner_core")


@hookspec
def tuner_spaces() -> Mapping[str, Callable[[Any, int, int], Mapping[str, Any]]]:
    """Return, by estimator class name, functions of (estimator, n_rows, n_features) that give a space."""


@hookspec
def tuner_plans() -> Mapping[str, Callable[..., Plan]]:
    """Return plan factories by name."""


@hookspec
def tuner_samplers() -> Mapping[str, Callable[..., Sampler]]:
    """Return sampler factories by name."""


@hookspec
def tuner_schedulers() -> Mapping[str, Callable[..., Scheduler]]:
    """Return scheduler factories by name."""


@hookspec
def tuner_splitters() -> Mapping[str, Callable[..., Any]]:
    """Return factories of scikit-learn splitters by name."""


@hookspec
def tuner_scorers() -> Mapping[str, Callable[..., Any]]:
    """Return factories of scikit-learn scorers by name."""


@hookspec
def tuner_backends() -> Mapping[str, Callable[..., Backend]]:
    """Return backend factories by name."""


@hookspec
def tuner_decomposers() -> Mapping[str, Callable[[], Decomposer]]:
    """Return decomposer factories by name."""


@hookspec
def tuner_shortcuts() -> Mapping[str, Callable[[], Shortcut]]:
    """Return shortcut factories by name."""


@hookspec
def tuner_adapters() -> Mapping[str, Callable[[], ModelAdapter]]:
    """Return model adapter factories by name."""


@hookspec
def tuner_features() -> Mapping[str, Callable[[], "Feature"]]:
    """Return feature factories by name."""


@hookspec
def tuner_event(event: Event) -> None:
    """Observe a search: its start, its progress, each finished trial and its end."""
