"""Work out all that a search may try, from its estimator, its space and its starts, and check that as a whole.

A *start* is a setting from `start_from`, which is tried first and may lie outside the space.
An *alternative* is one dict of a space, which may be a list of dicts.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tuner_core.adapters.adapter import ModelAdapter
from tuner_core.adapters.cloning import clone
from tuner_core.engine.starts import Start
from tuner_core.hooks.registry import Registry
from tuner_core.model.building import seed_unset
from tuner_core.model.rows import Data, n_columns
from tuner_core.options.definitions import Options
from tuner_core.prepare import spaces
from tuner_core.prepare.auto_space import DataSize, make_space
from tuner_core.prepare.models import is_model_list, joint_space, model_labels, pipeline_for
from tuner_core.prepare.policy import Policy
from tuner_core.prepare.splitting.cv import DEFAULT_FOLDS
from tuner_core.prepare.start_from import make_starts
from tuner_core.prepare.where import apply_where
from tuner_core.space.space import Space


class Candidates(NamedTuple):
    """All that a search may try.

    Attributes
    ----------
    estimator : estimator
        What each candidate's parameters are set on.
    listed_models : list of estimators or None
        The models, if the user gave a list of them. `estimator` is then a pipeline whose one step they fill in turn.
    space : Space
        What samplers propose from.
    space_with_starts : Space
        The same, with an alternative for each start that lies outside it.
    models : list of estimators
        An example of each kind of model.
    variants : list of estimators
        The `models`, and further settings of them for adapters to be asked about, such as the ends of the ranges.
    adapters : list of ModelAdapter
        The adapters that apply to some candidate.
    """

    estimator: Any
    listed_models: list[Any] | None
    space: Space
    starts: list[Start]
    space_with_starts: Space
    models: list[Any]
    variants: list[Any]
    adapters: list[ModelAdapter]

    def scales(self) -> dict[str, str]:
        """Return each parameter's scale for plots. A start with None or text doesn't turn a range into categories."""
        without_starts = self.space.scales()
        scales = self.space_with_starts.scales()
        for name, scale in without_starts.items():
            if scales.get(name) == "category":
                scales[name] = scale
        return scales


def copy_estimator(estimator: Any, policy: Policy, seed: int | None) -> tuple[Any, list[Any] | None]:
    """Return the `estimator` and the `listed_models` of `Candidates`, as copies of what the user gave.

    The estimator gets `seed` wherever it lacks one, unless `seed` is None.
    """
    listed_models = None
    if policy.takes_several_models and is_model_list(estimator):
        listed_models = clone(list(estimator))
        estimator = pipeline_for(listed_models)
    else:
        spaces.check_estimator(estimator)

    estimator = clone(estimator)
    if seed is not None:
        seed_unset(estimator, seed)
    return estimator, listed_models


def read_candidates(
    estimator: Any, listed_models: list[Any] | None, data: Data, policy: Policy, registry: Registry, call: str | None
) -> Candidates:
    """Read the options `space`, `where` and `start_from`, and check them against the estimator.

    `call` is the fingerprint by which a search that starts from its own store knows its earlier attempts there. It is
    None for any other search.
    """
    options = policy.options
    size = _estimate_fold_size(data, options)
    if listed_models is None:
        space = make_space(options.space, estimator, size, registry)
    else:
        space = joint_space(options.space, listed_models, size, options.scoring, data.X, registry)
    apply_where(space, options.where, estimator, chooses_model=listed_models is not None)

    starts = make_starts(estimator, space, options, call)
    with_starts = _with_starts(space, starts)
    if listed_models and model_labels(with_starts).keys() != model_labels(space).keys():
        raise ValueError("A setting in start_from is for a model that isn't listed: list that too, exactly as before.")

    models = spaces.models_in(estimator, with_starts, data.X)
    policy.check_space(estimator, with_starts)
    spaces.refuse_missing_target(models, data.y)

    adapters = spaces.adapters_for(estimator, with_starts)
    variants = models
    if adapters:
        variants = models + policy.variants(estimator, with_starts)
    return Candidates(estimator, listed_models, space, starts, with_starts, models, variants, adapters)


def _estimate_fold_size(data: Data, options: Options) -> DataSize:
    """Estimate the size of a fold's training side. The space is needed before the folds can be made."""
    n_rows = len(data)
    n_held: float = 0
    if options.test is None and options.test_size:
        is_share = options.test_size < 1
        n_held = options.test_size * n_rows if is_share else options.test_size

    n_splits = DEFAULT_FOLDS
    if isinstance(options.cv, int) and options.cv > 1:
        n_splits = options.cv

    n_train = int((n_rows - n_held) * (1 - 1 / n_splits))
    return DataSize(n_rows=max(1, n_train), n_features=n_columns(data.X) or 1)


def _with_starts(space: Space, starts: Sequence[Start]) -> Space:
    """Return the space with an alternative for each start that lies outside it."""
    outside = []
    for start in starts:
        if start.params not in space:
            outside.append({name: [value] for name, value in start.params.items()})
    if not outside:
        return space
    return Space([*space.alternatives, *outside])
