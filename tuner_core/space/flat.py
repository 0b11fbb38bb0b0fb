"""A space as samplers see it, in which each range within a tuple or a dict is a parameter of its own."""

from collections.abc import Sequence
from typing import Any

from tuner_core.space.nested import Nested, flat_name
from tuner_core.space.space import Params, Space
from tuner_core.trials.trial import Limit, Trial


class FlatView:
    """Translates between a space and its flat form.

    In that form `{"sizes": (Int(4, 64), Int(4, 64))}` has the parameters "sizes[0]" and "sizes[1]". A third,
    "sizes[]", has only one value, which tells this shape from any other.

    Attributes
    ----------
    space : Space
        The flat form. Without such ranges, it is the space itself.
    """

    def __init__(self, space: Space) -> None:
        self._whole = space
        self._shapes: dict[str, tuple[str, Nested]] = {}  # by a label, each after its parameter's name
        alternatives = [self._flat_alternative(alternative) for alternative in space.alternatives]
        self.space = space
        if self._shapes:
            self.space = Space(alternatives)
            self.space.name_of = space.name_of
            self.space.resolution = space.resolution
            if space.where:
                self.space.restrict(lambda flat: space.allows(self.assembled(flat)))

    def assembled(self, flat: Any) -> Any:
        """Return a sampler's proposal as the estimator takes it."""
        if not self._shapes or not isinstance(flat, dict):
            return flat
        params = dict(flat)
        for label, (name, shape) in self._shapes.items():
            if flat.get(f"{name}[]") == label:
                del params[f"{name}[]"]
                params[name] = shape.assemble({path: params.pop(flat_name(name, path)) for path in shape.ranges})
        return params

    def trials(self, trials: Sequence[Trial], limits: Sequence[Limit]) -> Sequence[Trial]:
        """Return trials of the space with their parameters in the flat form."""
        if not self._shapes:
            return trials
        flat_trials = []
        for trial in trials:
            flat = self.flattened(trial.params)
            flat_trials.append(trial.renamed(trial.number, flat, self.space.key(flat), trial.family, limits))
        return tuple(flat_trials)

    def _flat_alternative(self, alternative: Params) -> Params:
        flat: Params = {}
        for name, dimension in alternative.items():
            if isinstance(dimension, Nested):
                self._shapes[_label(name, dimension)] = name, dimension
                flat[f"{name}[]"] = [_label(name, dimension)]
                flat |= {flat_name(name, path): part for path, part in dimension.ranges.items()}
            else:
                flat[name] = dimension
        return flat

    def flattened(self, params: Params) -> Params:
        """Return a candidate's parameters in the flat form."""
        index = self._whole.alternative_of(params)
        if index is None:
            return params
        flat = {}
        for name, dimension in self._whole.alternatives[index].items():
            if isinstance(dimension, Nested):
                flat[f"{name}[]"] = _label(name, dimension)
                flat |= {flat_name(name, path): part for path, part in dimension.parts_of(params[name]).items()}
            else:
                flat[name] = params[name]
        return flat


def _label(name: str, shape: Nested) -> str:
    return f"{name}={shape!r}"
