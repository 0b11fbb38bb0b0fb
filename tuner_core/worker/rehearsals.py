"""Fit the user's own estimators on a real fold before a probe shows them a sample.

Their `fit` may keep what it learns from its first rows, a vocabulary say, in a variable or a file. Every later fit,
the final model's too, would then have learnt it from the sample.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sklearn.pipeline import Pipeline

from tuner_core.basics.own_code import is_own_or_script
from tuner_core.basics.values import is_estimator
from tuner_core.model.building import components, configure, final_step
from tuner_core.model.fitting import fit_on_split
from tuner_core.model.routing import routing_enabled
from tuner_core.probes.probe import ProbeFit
from tuner_core.probes.sample import is_small, whole_cell
from tuner_core.space.names import Names

if TYPE_CHECKING:
    from tuner_core.worker.job import Job


class Rehearsals:
    """Remembers with which settings this process has fitted the user's estimators on real rows."""

    def __init__(self, job: "Job") -> None:
        self._job = job
        self._name_of = Names()
        self._done: set[frozenset[tuple[str, str]]] = set()

    def rehearse(self, fit: ProbeFit) -> None:
        """Fit a probe's model on the first fold, as far as its last own step, unless that isn't needed."""
        job = self._job
        if fit.cell or is_small(job.data):
            return
        model = configure(job.estimator, fit.params | fit.smaller, job.seed)
        if not _has_own_estimator(model):
            return
        last_path, _ = final_step(model)
        # Under routing, a fit parameter is refused if the step that asks for it is missing.
        dropped = () if routing_enabled() and job.data.fit_params else _drop_later_steps(model)
        settings = self._settings(fit, (*dropped, last_path))
        if settings in self._done:
            return
        self._done.add(settings)
        fit_params = {name: value for name, value in job.data.fit_params.items() if not name.startswith(dropped)}
        data = replace(job.data, fit_params=fit_params, weights=None if dropped else job.data.weights)
        fit_on_split(model, data, whole_cell(job.folds, 0, fit.rehearsal_fraction), 0)

    def _settings(self, fit: ProbeFit, ignored: tuple[str, ...]) -> frozenset[tuple[str, str]]:
        """Name what a step may keep its vocabulary by. The last model's plain values would cost a whole fit each."""
        return frozenset(
            (name, self._name_of(value))
            for name, value in fit.params.items()
            if _has_own_estimator(value) or not f"{name}__".startswith(ignored)
        )


def _has_own_estimator(value: Any) -> bool:
    return any(is_estimator(part) and is_own_or_script(type(part).__module__) for part in components(value))


def _drop_later_steps(model: Any, path: str = "") -> tuple[str, ...]:
    """End a pipeline at its last own step, which is then fitted but transforms nothing. Return the others' prefixes."""
    if not isinstance(model, Pipeline) or is_own_or_script(type(model).__module__):
        return ()
    last = max(place for place, (_, step) in enumerate(model.steps) if _has_own_estimator(step))
    dropped = tuple(f"{path}{name}__" for name, _ in model.steps[last + 1 :])
    model.steps = model.steps[: last + 1]
    name, step = model.steps[-1]
    if dropped and is_own_or_script(getattr(getattr(step, "fit_transform", None), "__module__", None)):
        model.steps.append((f"after {name}", "passthrough"))  # so that its own `fit_transform` is called
    return dropped + _drop_later_steps(step, f"{path}{name}__")
