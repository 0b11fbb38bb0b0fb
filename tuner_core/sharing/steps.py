"""The steps of a pipeline."""

from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from tuner_core.cloning import clone
from tuner_core.model.building import configure, is_skipped, seed_unset, within


class Step(NamedTuple):
    """A part of a candidate that can be fitted on its own.

    Attributes
    ----------
    path : str
        The prefix of its parameters' names, such as "encode__scale__". Empty for the whole estimator.
    estimator : estimator
        The unfitted template.
    params : dict
        The candidate's parameters for it, without the prefix.
    swapped : bool
        Whether the template comes from the candidate.
    """

    path: str
    estimator: Any
    params: dict[str, Any]
    swapped: bool = False

    def build(self, seed: int | None) -> Any:
        """Return the unfitted step, seeded as it would be within the whole."""
        template = self.estimator
        if self.swapped and seed is not None:
            template = clone(template)
            seed_unset(template, seed)
        return configure(template, self.params, seed)


def split_steps(step: Step) -> list[Step]:
    """Flatten plain pipelines into their steps. Anything else stays in one piece."""
    pipeline = step.estimator
    if type(pipeline) is not Pipeline or hasattr(pipeline, "_skl_callbacks"):
        return [step]
    if pipeline.transform_input not in (None, ("X_val",)):  # the defaults before and from scikit-learn 1.10
        return [step]
    parts = {name: step.params.get(name, part) for name, part in pipeline.steps}
    if not parts or len(parts) != len(pipeline.steps) or any(key.split("__")[0] not in parts for key in step.params):
        return [step]
    *transformers, last = parts.values()
    if not hasattr(last, "fit") or not all(is_skipped(part) or hasattr(part, "transform") for part in transformers):
        return [step]
    steps = []
    for name, part in parts.items():
        if not is_skipped(part):
            swapped = step.swapped or name in step.params
            steps += split_steps(Step(f"{step.path}{name}__", part, within(f"{name}__", step.params), swapped))
    return steps
