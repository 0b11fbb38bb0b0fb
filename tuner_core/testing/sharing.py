"""Check a shortcut or a decomposer."""

import importlib.util
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import datasets, ensemble, neighbors
from sklearn.base import is_classifier
from sklearn.model_selection import ParameterGrid
from sklearn.utils.validation import has_fit_parameter

from tuner_core.config import Options
from tuner_core.model.building import configure, seed_unset
from tuner_core.model.fitting import arguments
from tuner_core.model.rows import fresh, n_rows
from tuner_core.model.scoring import Metric
from tuner_core.prepare.policy import Policy
from tuner_core.prepare.problem import prepare
from tuner_core.protocols import Decomposer, SharedFit, Shortcut
from tuner_core.sharing.graph import TrialGraph
from tuner_core.sharing.sharing import Sharing
from tuner_core.testing.rules import must_not_raise, require, require_instance
from tuner_core.worker.builder import Builder
from tuner_core.worker.cache import FoldCache
from tuner_core.worker.fold import Fold
from tuner_core.worker.graph_fit import GraphFit
from tuner_core.worker.groups import Groups
from tuner_core.worker.task import Unit

Grid = Mapping[str, Sequence[Any]]

_METHODS = ("predict", "predict_proba", "decision_function", "transform")
_SIZES = [12, 5, 2, 1]


def check_shortcut(
    shortcut: Shortcut, estimator: Any = None, X: Any = None, y: Any = None, grid: Grid | None = None
) -> None:
    """Compare what a shortcut yields for a group of candidates with separate fits, with and without weights.

    Parameters
    ----------
    shortcut : Shortcut
        An instance.
    estimator : estimator, optional
        A model or transformer that it applies to. By default, all that it applies to among scikit-learn's ensembles
        and neighbours, and LightGBM and XGBoost if they are installed.
    X, y : array-like, optional
        By default, a small generated problem.
    grid : dict, optional
        The values in which the candidates differ. By default, a few of the shortcut's `size_parameter`.

    Raises
    ------
    AssertionError
        If it changes a result, yields too few, applies to nothing, or raises.
    """
    require_instance(shortcut, "shortcut")
    size = getattr(shortcut, "size_parameter", "")
    require(grid or size, "The shortcut has no size_parameter: pass a grid of the parameters that it shares along.")
    candidates = sorted(ParameterGrid(grid or {size: _SIZES}), key=lambda params: -params.get(size, 0))
    with must_not_raise("shortcut"):
        models = [model for model in (_models() if estimator is None else [estimator]) if shortcut.parameters(model)]
        require(models, "The shortcut applies to no known model: pass an estimator that it applies to.")
        for model in models:
            require(
                set(candidates[0]) <= set(shortcut.parameters(model)), "The grid has parameters that it doesn't list."
            )
            data = _data(model, X, y)
            # A smaller group too, since what a candidate gets must not depend on the others.
            for group in (candidates, candidates[1:]):
                _check_group(shortcut, [_seeded(model, params) for params in group], *data, {})
            if has_fit_parameter(model, "sample_weight"):
                weights = {"sample_weight": 1.0 + np.arange(n_rows(data[0]) or 0) % 5}
                _check_group(shortcut, [_seeded(model, params) for params in candidates], *data, weights)


def _check_group(shortcut: Shortcut, group: Sequence[Any], X: Any, y: Any, params: Mapping[str, Any]) -> None:
    if not group:
        return
    # All are collected first, so that one which is changed by the making of a later one shows.
    yielded = shortcut.fit([_seeded(one, {}) for one in group], fresh(X), fresh(y), **params)
    fits = list(itertools.islice(yielded, len(group)))
    require(len(fits) == len(group), f"The shortcut yields too few: {len(fits)} for {len(group)} candidates.")
    require(any(fits), "The shortcut yields nothing but None: pass an estimator and data that it can share on.")
    models = [shared and (shared.build() if shared.build else shared.model) for shared in fits]
    for unfitted, shared, model in zip(group, fits, models, strict=True):
        if shared is not None:
            _check_fit(shared, model, unfitted, X, y, params)


def _check_fit(shared: SharedFit, model: Any, unfitted: Any, X: Any, y: Any, params: Mapping[str, Any]) -> None:
    def compare(way: str, method: str, result: Any, right: Any) -> None:
        rule = f"The shortcut changes a score: by its {way}, {method} of {unfitted!r} differs."
        require(result is None or _same(result, right), rule)

    separate = _seeded(unfitted, {})
    if hasattr(separate, "fit_transform"):
        output = model.transform(X) if shared.output is None and model is not None else shared.output
        compare("output", "fit_transform", output, separate.fit_transform(fresh(X), y, **params))
    else:
        separate.fit(fresh(X), y, **params)
    for method in _methods(separate):
        right = getattr(separate, method)(X)
        compare("model", method, None if model is None else getattr(model, method)(X), right)
        if shared.predict and method != "transform":
            compare("predict", method, shared.predict(method, X), right)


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
    sharing = Sharing(job.estimator, problem.space, job.data, job.seed, decomposers, {})
    builder, cache = (
        Builder(job.estimator, job.seed, False),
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
            in_parts = GraphFit(graph, cache, Groups(Unit(0, 0, 0, ()), builder), builder)
            in_parts.fit(is_seeded=False)
            predictions, assembled = in_parts.predictions("test"), in_parts.whole_model(is_only_user=True)
            for method in _methods(whole):
                right, rule = getattr(whole, method)(fresh(rows)), f"The decomposer changes a score: {method} of the"
                require(_same(getattr(predictions, method)(predictions.X_), right), f"{rule} parts differs.")
                require(_same(getattr(assembled, method)(fresh(rows)), right), f"{rule} assembled model differs.")
            if hasattr(whole, "score"):
                own_score = cache.fold.truth("test").score(Metric("score", None), predictions)
                right = whole.score(*arguments(fresh(rows), cache.fold.side("test").y))
                require(_same(own_score, right), "The decomposer changes a score: the last part's own score differs.")


def _uses(node: Any, decomposer: Decomposer) -> bool:
    return node.decomposer is decomposer or any(_uses(part, decomposer) for part in (node.parts or {}).values())


def _methods(fitted: Any) -> list[str]:
    return [method for method in _METHODS if hasattr(fitted, method)]


def _seeded(model: Any, params: Mapping[str, Any]) -> Any:
    copy = configure(model, params, 0)
    seed_unset(copy, 0)
    return copy


def _data(model: Any, X: Any, y: Any) -> tuple[Any, Any]:
    if X is not None:
        return X, y
    make = datasets.make_classification if is_classifier(model) else datasets.make_regression
    X, y = make(120, 6, random_state=0)
    return X, y


def _same(result: Any, right: Any) -> bool:
    result, right = (one.toarray() if sparse.issparse(one) else np.asarray(one) for one in (result, right))
    if result.shape != right.shape:
        return False
    if right.dtype.kind == "f":
        return bool(np.allclose(result, right, 1e-10, 1e-10, equal_nan=True))
    return bool(np.all(result == right))


def _models() -> Iterator[Any]:
    families = [(neighbors, "KNeighbors")]
    families += [(ensemble, name) for name in ("RandomForest", "ExtraTrees", "Bagging", "AdaBoost")]
    families += [(ensemble, name) for name in ("GradientBoosting", "HistGradientBoosting")]
    for library, name in (("lightgbm", "LGBM"), ("xgboost", "XGB")):
        if importlib.util.find_spec(library):
            families.append((importlib.import_module(library), name))
    for module, name in families:
        yield from (getattr(module, name + task)() for task in ("Classifier", "Regressor"))
