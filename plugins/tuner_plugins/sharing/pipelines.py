"""Pipelines, in which each step feeds the next."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sklearn import get_config

from tuner_core import Part
from tuner_plugins.sharing.estimators import is_exactly


class Pipeline:
    """Takes scikit-learn's `Pipeline` apart into its steps."""

    library = "sklearn"

    def parts(self, estimator: Any, fit_params: Collection[str]) -> Sequence[Part] | None:
        """Return the steps that do something, or None if the pipeline is invalid or has more to do than run them."""
        if not is_exactly(estimator, self.library, "Pipeline"):
            return None
        if hasattr(estimator, "_skl_callbacks"):  # It has callbacks, which its own `fit` must call.
            return None
        if not _has_valid_names(estimator) or not self._has_valid_steps(estimator):
            return None
        if _sets_transform_input(estimator) and not get_config()["enable_metadata_routing"]:  # `fit` refuses that.
            return None

        parts = []
        previous_name = ""  # This stands for the pipeline's own input.
        for name, step in estimator.steps:
            if not _is_skipped(step):
                parts.append(Part(name, step, inputs=(previous_name,), resamples=self._resamples(step)))
                previous_name = name

        if not all(_goes_straight_to_a_step(name, estimator, parts) for name in fit_params):
            return None
        return parts

    def assemble(self, estimator: Any, fitted: Mapping[str, Any]) -> Any:
        """Put the fitted steps in place."""
        estimator.steps = [(name, fitted.get(name, step)) for name, step in estimator.steps]
        return estimator

    def _has_valid_steps(self, pipeline: Any) -> bool:
        *earlier_steps, last_step = [step for _, step in pipeline.steps]
        if not hasattr(last_step, "fit"):
            return False
        return all(_is_skipped(step) or self._may_precede_last(step) for step in earlier_steps)

    def _may_precede_last(self, step: Any) -> bool:
        return hasattr(step, "transform")

    def _resamples(self, step: Any) -> bool:
        return False


class ResamplingPipeline(Pipeline):
    """Takes apart imbalanced-learn's pipeline, whose samplers change the training rows but not the scored ones."""

    library = "imblearn"

    def _may_precede_last(self, step: Any) -> bool:
        """Accept a transformer or a sampler, but no step that is both, and no pipeline."""
        transforms = hasattr(step, "transform")
        return transforms != self._resamples(step) and not hasattr(step, "steps")

    def _resamples(self, step: Any) -> bool:
        return hasattr(step, "fit_resample")


def _has_valid_names(pipeline: Any) -> bool:
    """Tell whether a pipeline has any steps, and their names are distinct and can't be taken for parameters."""
    names = {name for name, _ in pipeline.steps}
    if len(names) == 0 or len(names) < len(pipeline.steps):
        return False
    return not any("__" in name or name in vars(pipeline) for name in names)


def _sets_transform_input(pipeline: Any) -> bool:
    """Tell whether `transform_input` differs from its default, which depends on the version of scikit-learn."""
    default_pipeline = type(pipeline)(pipeline.steps)
    return bool(pipeline.transform_input != default_pipeline.transform_input)


def _is_skipped(step: Any) -> bool:
    if isinstance(step, str):
        return step == "passthrough"
    return step is None


def _goes_straight_to_a_step(fit_param: str, pipeline: Any, parts: Sequence[Part]) -> bool:
    """Tell whether a fit parameter, such as "model__sample_weight", reaches one of the parts unchanged."""
    step_name, _, own_name = fit_param.partition("__")
    if step_name not in [part.name for part in parts]:
        return False
    # The pipeline would send a parameter that is listed in `transform_input` through its earlier steps.
    return not pipeline.transform_input or own_name not in pipeline.transform_input
