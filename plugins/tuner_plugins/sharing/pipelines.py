"""Pipelines, in which each step feeds the next."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tuner_core import Part
from tuner_plugins.sharing.models import is_exactly


class Pipeline:
    """scikit-learn's `Pipeline`."""

    library = "sklearn"

    def parts(self, estimator: Any, fit_params: Collection[str]) -> Sequence[Part] | None:
        """Return the steps that do something, unless the pipeline has more to do than run them."""
        if not is_exactly(estimator, self.library, "Pipeline") or hasattr(estimator, "_skl_callbacks"):
            return None
        if not _has_distinct_steps(estimator) or not self._has_valid_steps(estimator):
            return None
        parts: list[Part] = []
        for name, step in estimator.steps:
            if not _is_skipped(step):
                parts.append(Part(name, step, (parts[-1].name if parts else "",), self._resamples(step)))
        for name in fit_params:
            step_name, _, own = name.partition("__")
            # The pipeline would send a parameter that is listed in `transform_input` through its earlier steps.
            if step_name not in [part.name for part in parts] or own in (estimator.transform_input or ()):
                return None
        return parts

    def assemble(self, estimator: Any, fitted: Mapping[str, Any]) -> Any:
        """Put the fitted steps in place."""
        estimator.steps = [(name, fitted.get(name, step)) for name, step in estimator.steps]
        return estimator

    def _has_valid_steps(self, pipeline: Any) -> bool:
        *earlier, last = (step for _, step in pipeline.steps)
        return hasattr(last, "fit") and all(_is_skipped(step) or self._may_come_early(step) for step in earlier)

    def _may_come_early(self, step: Any) -> bool:
        return hasattr(step, "transform")

    def _resamples(self, step: Any) -> bool:
        return False


class ResamplingPipeline(Pipeline):
    """imbalanced-learn's pipeline, whose samplers change the training rows and let the others pass."""

    library = "imblearn"

    def _may_come_early(self, step: Any) -> bool:
        return hasattr(step, "transform") != self._resamples(step) and not hasattr(step, "steps")

    def _resamples(self, step: Any) -> bool:
        return hasattr(step, "fit_resample")


def _has_distinct_steps(pipeline: Any) -> bool:
    return 0 < len(pipeline.steps) == len({name for name, _ in pipeline.steps})


def _is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")
