"""A space as samplers see it, in which each range within a tuple or a dict is a parameter of its own."""

from collections.abc import Sequence
from typing import Any

from tuner_core.space.nested import Nested, by_flat_name, flat_name
from tuner_core.space.space import Params, Space
from tuner_core.trials.trial import Limit, Trial


class FlatView:
    """Translates between a space and its flat form.

    In that form `{"sizes": (Int(4, 64), Int(4, 64))}` has the parameters "sizes[0]" and "sizes[1]". A third,
    "sizes[]", has only one value: a label for this *shape*, which is the tuple or dict with its ranges. The label tells
    it from any shape that "sizes" has in another of the space's alternatives.

    Attributes
    ----------
    space : Space
        The flat form. If no range lies within a tuple or a dict, it is the given space itself.
    """

    def __init__(self, space: Space) -> None:
        self._original = space
        self._shapes: dict[str, tuple[str, Nested]] = {}  # This maps a label to a parameter's name and its shape.
        alternatives = [self._flat_alternative(alternative) for alternative in space.alternatives]
        if not self._shapes:
            self.space = space
            return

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
            if flat.get(_label_name(name)) != label:
                continue
            del params[_label_name(name)]
            values = {}
            for path in shape.ranges:
                values[path] = params.pop(flat_name(name, path))
            params[name] = shape.assemble(values)
        return params

    def trials(self, trials: Sequence[Trial], limits: Sequence[Limit]) -> Sequence[Trial]:
        """Return trials of the space with their parameters in the flat form."""
        if not self._shapes:
            return trials
        flat_trials = []
        for trial in trials:
            flat = self.flattened(trial.params)
            key = self.space.key(flat)
            flat_trials.append(trial.renamed(trial.number, flat, key, trial.family, limits))
        return tuple(flat_trials)

    def flattened(self, params: Params) -> Params:
        """Return a candidate's parameters in the flat form."""
        index = self._original.alternative_of(params)
        if index is None:
            return params
        flat = {}
        for name, dimension in self._original.alternatives[index].items():
            if isinstance(dimension, Nested):
                flat[_label_name(name)] = _label(name, dimension)
                flat |= by_flat_name(name, dimension.values_by_path(params[name]))
            else:
                flat[name] = params[name]
        return flat

    def _flat_alternative(self, alternative: Params) -> Params:
        """Return an alternative's dimensions in the flat form, and note its shapes."""
        flat: Params = {}
        for name, dimension in alternative.items():
            if isinstance(dimension, Nested):
                label = _label(name, dimension)
                self._shapes[label] = name, dimension
                flat[_label_name(name)] = [label]
                flat |= by_flat_name(name, dimension.ranges)
            else:
                flat[name] = dimension
        return flat


def _label_name(name: str) -> str:
    """Return the name of the flat parameter that holds a shape's label."""
    return f"{name}[]"


def _label(name: str, shape: Nested) -> str:
    return f"{name}={shape!r}"
