"""Check a shortcut."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid
from sklearn.utils.validation import has_fit_parameter

from tuner_core.contracts.protocols import SharedFit, Shortcut
from tuner_core.model.building import configure, seed_unset
from tuner_core.model.rows import deep_copy, n_rows
from tuner_core.space.space import Params
from tuner_core.testing import examples
from tuner_core.testing.examples import Grid
from tuner_core.testing.rules import TOLERANCE, must_not_raise, require, require_instance
from tuner_core.worker.separate_fit import SeparateFit


def check_shortcut(
    shortcut: Shortcut, estimator: Any = None, X: Any = None, y: Any = None, grid: Grid | None = None
) -> None:
    """Compare what a shortcut yields for a group of candidates with separate fits, with and without weights.

    Parameters
    ----------
    shortcut : Shortcut
        An instance.
    estimator : estimator, optional
        A model or transformer that it applies to. By default, all that it applies to among scikit-learn's common
        ones, and the model adapters' `examples`.
    X, y : array-like, optional
        By default, a small generated problem.
    grid : dict, optional
        The values in which the candidates differ. By default, a few of the shortcut's `size_parameter`, and of
        common parameters such as `max_depth`.

    Raises
    ------
    AssertionError
        If it changes a result, yields too few, applies to nothing, or raises.
    """
    require_instance(shortcut, "shortcut")
    with must_not_raise("shortcut"):
        known_models = examples.models() if estimator is None else [estimator]
        models = [model for model in known_models if shortcut.parameters(model)]
        require(models, "The shortcut applies to no known model: pass an estimator that it applies to.")
        for model in models:
            candidates = _candidates(shortcut, model, grid)
            model_X, model_y = examples.data(model) if X is None else (X, y)
            _check_model(shortcut, model, candidates, model_X, model_y)


def _candidates(shortcut: Shortcut, model: Any, grid: Grid | None) -> list[Params]:
    """Return each combination of the values in the user's grid, or else in an example of one."""
    if not grid:
        size_parameter = getattr(shortcut, "size_parameter", None)
        grid = examples.grid(model, size_parameter, shortcut.parameters(model))
    require(grid, "The shortcut has no size_parameter: pass a grid of the parameters that it shares along.")
    require(set(grid) <= set(shortcut.parameters(model)), "The grid has parameters that it doesn't list.")
    return list(ParameterGrid(grid))


def _check_model(shortcut: Shortcut, model: Any, candidates: Sequence[Params], X: Any, y: Any) -> None:
    """Check each group that the candidates of one model fall into."""
    row_numbers = np.arange(n_rows(X) or 0)
    weights = 1.0 + row_numbers % 5

    has_shared_a_fit = False
    for group in _groups(shortcut, model, candidates):
        # The group is also tried without its first candidate, since what one gets must not depend on the others.
        for estimators in group, group[1:]:
            if estimators and _check_group(shortcut, estimators, X, y, fit_params={}):
                has_shared_a_fit = True
        if has_fit_parameter(model, "sample_weight"):
            _check_group(shortcut, group, X, y, fit_params={"sample_weight": weights})
    require(has_shared_a_fit, "The shortcut yields nothing but None: pass an estimator and data that it can share on.")


def _groups(shortcut: Any, model: Any, candidates: Sequence[Params]) -> list[list[Any]]:
    """Return the candidates' estimators in the groups, and in the order, in which a search would hand them over."""
    size_parameter = getattr(shortcut, "size_parameter", "")
    largest_first = sorted(candidates, key=lambda params: -params.get(size_parameter, 0))

    groups = defaultdict(list)
    for params in largest_first:
        estimator = _seeded_copy(model, params)
        key = shortcut.group(estimator) if hasattr(shortcut, "group") else ""
        if key is not None:
            groups[key].append(estimator)

    if hasattr(shortcut, "order"):
        for group in groups.values():
            group.sort(key=shortcut.order)
    return list(groups.values())


def _check_group(shortcut: Shortcut, group: Sequence[Any], X: Any, y: Any, fit_params: Mapping[str, Any]) -> bool:
    """Compare one group's shared fits with separate ones, and tell whether the shortcut gave any."""
    copies = [_seeded_copy(estimator, {}) for estimator in group]
    yielded = shortcut.fit(copies, deep_copy(X), deep_copy(y), **fit_params)

    # All models are made before any is compared, so that it shows if making a later one changes an earlier one.
    shared_fits = list(itertools.islice(yielded, len(group)))
    n_yielded = len(shared_fits)
    require(n_yielded == len(group), f"The shortcut yields too few: {n_yielded} for {len(group)} candidates.")
    models = [_model_of(shared_fit) for shared_fit in shared_fits]

    for estimator, shared_fit, model in zip(group, shared_fits, models, strict=True):
        if shared_fit is None:
            continue
        separate_fit = SeparateFit(_seeded_copy(estimator, {}), X, y, fit_params)
        difference = separate_fit.difference(shared_fit._replace(model=model, build=None), X, TOLERANCE)
        require(not difference, f"The shortcut changes a score of {estimator!r}: {difference}.")
    return any(shared_fits)


def _model_of(shared_fit: SharedFit | None) -> Any:
    if not shared_fit:
        return None
    if shared_fit.build:
        return shared_fit.build()
    return shared_fit.model


def _seeded_copy(model: Any, params: Mapping[str, Any]) -> Any:
    """Return an unfitted copy of a model with some parameters set, and with a seed wherever it lacks one."""
    estimator = configure(model, params, seed=0)
    seed_unset(estimator, seed=0)
    return estimator
