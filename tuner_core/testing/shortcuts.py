"""Check a shortcut or a decomposer."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid
from sklearn.utils.validation import has_fit_parameter

from tuner_core.contracts.protocols import Decomposer, Shortcut
from tuner_core.model.building import configure, seed_unset
from tuner_core.model.fitting import arguments
from tuner_core.model.rows import fresh, n_rows
from tuner_core.model.scoring import Metric
from tuner_core.options.definitions import Options
from tuner_core.prepare.policy import Policy
from tuner_core.prepare.problem import prepare
from tuner_core.sharing.graph import TrialGraph
from tuner_core.sharing.planner import SharingPlanner
from tuner_core.testing import examples
from tuner_core.testing.rules import must_not_raise, require, require_instance
from tuner_core.worker.builder import PartBuilder
from tuner_core.worker.cache import FoldCache
from tuner_core.worker.fold import Fold
from tuner_core.worker.graph_fit import GraphFit
from tuner_core.worker.groups import Groups
from tuner_core.worker.separate_fit import SeparateFit, are_close, methods_of
from tuner_core.worker.shortcuts import Shortcuts
from tuner_core.worker.task import Unit

Grid = Mapping[str, Sequence[Any]]

_TOLERANCE = 1e-10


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
        models = list(filter(shortcut.parameters, examples.models() if estimator is None else [estimator]))
        require(models, "The shortcut applies to no known model: pass an estimator that it applies to.")
        for model in models:
            size_parameter = getattr(shortcut, "size_parameter", None)
            values = grid or examples.grid(model, size_parameter, shortcut.parameters(model))
            require(values, "The shortcut has no size_parameter: pass a grid of the parameters that it shares along.")
            require(set(values) <= set(shortcut.parameters(model)), "The grid has parameters that it doesn't list.")
            data = _data(model, X, y)
            weights = {"sample_weight": 1.0 + np.arange(n_rows(data[0]) or 0) % 5}
            shares = []
            for group in _groups(shortcut, model, list(ParameterGrid(values))):
                # A smaller group too, since what a candidate gets must not depend on the others.
                shares += [_check_group(shortcut, some, *data, {}) for some in (group, group[1:]) if some]
                if has_fit_parameter(model, "sample_weight"):
                    _check_group(shortcut, group, *data, weights)
            require(
                any(shares), "The shortcut yields nothing but None: pass an estimator and data that it can share on."
            )


def _groups(shortcut: Any, model: Any, candidates: Sequence[Mapping[str, Any]]) -> list[list[Any]]:
    """Return the candidates in the groups and the order in which a search would hand them over."""
    size, groups = getattr(shortcut, "size_parameter", ""), defaultdict(list)
    for params in sorted(candidates, key=lambda params: -params.get(size, 0)):
        estimator = _seeded(model, params)
        groups[shortcut.group(estimator) if hasattr(shortcut, "group") else ""].append(estimator)
    order = getattr(shortcut, "order", lambda estimator: ())
    return [sorted(group, key=order) for key, group in groups.items() if key is not None]


def _check_group(shortcut: Shortcut, group: Sequence[Any], X: Any, y: Any, params: Mapping[str, Any]) -> bool:
    """Compare one group's fits, and return whether the shortcut gave any."""
    # All are collected first, so that one which is changed by the making of a later one shows.
    yielded = shortcut.fit([_seeded(one, {}) for one in group], fresh(X), fresh(y), **params)
    fits = list(itertools.islice(yielded, len(group)))
    require(len(fits) == len(group), f"The shortcut yields too few: {len(fits)} for {len(group)} candidates.")
    models = [shared and (shared.build() if shared.build else shared.model) for shared in fits]
    for unfitted, shared, model in zip(group, fits, models, strict=True):
        if shared is not None:
            separate = SeparateFit(_seeded(unfitted, {}), X, y, params)
            difference = separate.difference(shared._replace(model=model, build=None), X, _TOLERANCE)
            require(not difference, f"The shortcut changes a score of {unfitted!r}: {difference}.")
    return any(fits)


def check_decomposer(decomposer: Decomposer, estimator: Any, grid: Grid, X: Any = None, y: Any = None) -> None:
    """Fit candidates part by part, and compare their predictions, and those of the assembled models, with whole fits.

    Parameters
    ----------
    decomposer : Decomposer
        An instance.
    estimator : estimator
        A model that is a composite which it takes apart, or a pipeline that holds one.
    grid : dict
        Values for some parameters of the composite's parts.
    X, y : array-like, optional
        By default, a small generated problem.

    Raises
    ------
    AssertionError
        If it changes a result, takes nothing apart, or raises.
    """
    require_instance(decomposer, "decomposer")
    require(hasattr(estimator, "predict"), "check_decomposer needs a model: put the composite in a pipeline with one.")
    problem = prepare(estimator, *_data(estimator, X, y), Policy(Options(dict(grid), cv=2, test_size=None)))[0]
    job, installed = problem.job, problem.registry.catalogue("decomposer")
    decomposers = {"decomposer": decomposer} | {name: problem.registry.make("decomposer", name) for name in installed}
    sharing = SharingPlanner(job.estimator, problem.space, job.data, job.seed, decomposers, {})
    builder, cache = (
        PartBuilder(job.estimator, job.seed, False),
        FoldCache(Fold(job.data, job.folds, 0, 1.0, False, memory=0)),
    )
    for params in ParameterGrid(grid):
        graph, train, rows = TrialGraph.of(0, sharing.root_of(params)), cache.fold.training(), cache.fold.side("test").X
        require(
            _uses(graph.root, decomposer),
            f"The decomposer takes nothing apart for {params}. If it raised, the log says what.",
        )
        whole = configure(job.estimator, params, job.seed).fit(train.X, train.y)
        with must_not_raise("decomposer"):
            in_parts = GraphFit(graph, cache, Groups(Unit(0, 0, 0, ()), builder, Shortcuts(job)), builder)
            in_parts.fit_parts(is_seeded=False)
            in_parts.fit_model(scorers_may_draw=False)
            predictions, assembled = in_parts.predictions("test"), in_parts.whole_model(is_only_user=True)
            for method in methods_of(whole):
                right, rule = getattr(whole, method)(fresh(rows)), f"The decomposer changes a score: {method} of the"
                require(_same(getattr(predictions, method)(predictions.X_), right), f"{rule} parts differs.")
                require(_same(getattr(assembled, method)(fresh(rows)), right), f"{rule} assembled model differs.")
            if hasattr(whole, "score"):
                own_score = cache.fold.truth("test").score(Metric("score", None), predictions)
                right = whole.score(*arguments(fresh(rows), cache.fold.side("test").y))
                require(_same(own_score, right), "The decomposer changes a score: the last part's own score differs.")


def _uses(node: Any, decomposer: Decomposer) -> bool:
    return node.decomposer is decomposer or any(_uses(part, decomposer) for part in (node.parts or {}).values())


def _seeded(model: Any, params: Mapping[str, Any]) -> Any:
    copy = configure(model, params, 0)
    seed_unset(copy, 0)
    return copy


def _data(model: Any, X: Any, y: Any) -> tuple[Any, Any]:
    return examples.data(model) if X is None else (X, y)


def _same(result: Any, right: Any) -> bool:
    return are_close(result, right, _TOLERANCE)
