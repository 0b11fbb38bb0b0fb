"""Fit the user's own steps on a real fold before a probe shows them a sample.

Such a step may keep what it learns from its first rows, a vocabulary say, in a variable or a file. Every later fit,
the final model's too, would then have learnt it from the sample.
"""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from sklearn.pipeline import Pipeline

from tuner_core.model.building import configure, nested
from tuner_core.model.fitting import fit_on_split
from tuner_core.own_code import is_own_or_script
from tuner_core.probes.probe import ProbeFit
from tuner_core.probes.sample import is_small, whole_cell
from tuner_core.space.names import Names
from tuner_core.space.space import Params
from tuner_core.values import is_estimator

if TYPE_CHECKING:
    from tuner_core.worker.job import Job


class _OwnSteps(NamedTuple):
    """A model up to its last step with the user's code, and a name for the parameters that it has so far."""

    model: Any
    key: frozenset[tuple[str, str]]


class Rehearsals:
    """Remembers which of the user's steps this process has fitted on real rows, and with which parameters."""

    def __init__(self, job: "Job") -> None:
        self._job = job
        self._name_of = Names()
        self._done: set[frozenset[tuple[str, str]]] = set()

    def rehearse(self, fit: ProbeFit) -> None:
        """Fit a probe's own steps on the first fold, unless that isn't needed."""
        steps = self._unrehearsed(fit)
        if steps is None:
            return
        self._done.add(steps.key)
        fold = whole_cell(self._job.folds, 0, fit.rehearsal)
        # The steps alone are refused if a fit parameter is routed to a later one. The probe tells any other error.
        for model in steps.model, self._model(fit.params | fit.smaller):
            with suppress(Exception, SystemExit):
                fit_on_split(model, self._job.data, fold, 0)
                return

    def leave_to_cell(self, fit: ProbeFit, params: Params) -> bool:
        """Tell whether a cell with these parameters does a probe's rehearsal. If so, the caller must run it first."""
        steps = self._unrehearsed(fit)
        steps_of_cell = self._own_steps(params, {}) if steps else None
        if steps is None or steps_of_cell is None or steps.key != steps_of_cell.key:
            return False
        self._done.add(steps.key)
        return True

    def _unrehearsed(self, fit: ProbeFit) -> _OwnSteps | None:
        if fit.cell or is_small(self._job.data):
            return None
        steps = self._own_steps(fit.params, fit.smaller)
        return steps if steps and steps.key not in self._done else None

    def _own_steps(self, params: Params, smaller: Params) -> _OwnSteps | None:
        try:
            model = self._model(params | smaller)
        except Exception:  # the fit will say what is wrong
            return None
        if not _has_own_code(model):
            return None
        skipped = _skip_later_steps(model)
        kept = [name for name in params if not f"{name}__".startswith(skipped)]
        key = frozenset((name, self._name_of(params[name])) for name in kept)
        return _OwnSteps(model, key)

    def _model(self, params: Params) -> Any:
        return configure(self._job.estimator, params, self._job.seed)


def _has_own_code(value: Any) -> bool:
    """Tell whether a value, or anything in it, is a function or an object that the user has written."""
    for part in nested(value):
        if is_own_or_script(getattr(part, "__module__", None)):
            return True
        if isinstance(part, partial) and _has_own_code(part.func):
            return True
        if is_estimator(part) and _has_own_code(part.get_params(deep=False)):
            return True
    return False


def _skip_later_steps(model: Any, path: str = "") -> tuple[str, ...]:
    """Switch off the steps after the last one with the user's code, and return the prefixes of their parameters."""
    if not isinstance(model, Pipeline) or is_own_or_script(type(model).__module__):
        return ()
    skipped: tuple[str, ...] = ()
    for name, step in reversed(model.steps):
        prefix = f"{path}{name}__"
        if _has_own_code(step):
            return skipped + _skip_later_steps(step, prefix)
        model.set_params(**{name: "passthrough"})
        skipped += (prefix,)
    return skipped
