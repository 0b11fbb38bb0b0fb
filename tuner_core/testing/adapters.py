"""Check a model adapter."""

import warnings
from typing import Any

import cloudpickle
import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from tuner_core.adapters.adapter import FitArguments, ModelAdapter
from tuner_core.fingerprints.digest import outline
from tuner_core.hooks.registry import Registry
from tuner_core.model.rows import Data
from tuner_core.process.generators import kept_generators, seeded_generators
from tuner_core.testing import examples
from tuner_core.testing.rules import must_not_raise, require, require_instance


def check_adapter(adapter: ModelAdapter, estimator: Any, X: Any = None, y: Any = None) -> None:
    """Clone, pin and fit a model through an adapter. If it stops early, stop it and refit it as a search would.

    Parameters
    ----------
    adapter : ModelAdapter
        An instance.
    estimator : estimator
        A model that it applies to. Check one that stops early, and one that doesn't.
    X, y : array-like, optional
        By default, a small generated problem.

    Raises
    ------
    AssertionError
        If it claims other models, changes the user's, leaves the refit stopping early, or raises.
    """
    require_instance(adapter, "adapter")
    require(isinstance(adapter, ModelAdapter), "The adapter must derive from ModelAdapter.")
    data = Data(*examples.data(estimator)) if X is None else Data(X, y)
    with must_not_raise("adapter"), kept_generators(), seeded_generators(0), warnings.catch_warnings(action="ignore"):
        adapter = cloudpickle.loads(cloudpickle.dumps(adapter))  # as a worker gets it
        require(adapter.applies(estimator), "The adapter doesn't apply to the estimator.")
        strangers = DummyClassifier(), DummyRegressor()
        require(not any(map(adapter.applies, strangers)), "The adapter applies to scikit-learn's dummies.")
        before = outline(estimator.get_params())
        _check_names(adapter, adapter.clone(estimator))
        _check_fit(adapter, estimator, data)
        require(outline(estimator.get_params()) == before, "The adapter's clone shares something with the estimator.")


def _check_names(adapter: ModelAdapter, model: Any) -> None:
    known = adapter.parameter_names(model)
    for name in model.get_params(deep=False):
        require(known is None or name in known, f"The adapter's parameter_names lacks {name!r}.")
        synonyms = adapter.synonyms(model, name)
        require(name in synonyms, f"The adapter's synonyms of {name!r} must include that name.")
        is_mutual = all(adapter.synonyms(model, other) == synonyms for other in synonyms)
        require(is_mutual, f"The adapter's synonyms of {name!r} have other synonyms themselves.")
    try:
        objective = adapter.objective(model, ())
    except ValueError:  # a refusal
        return
    if objective:
        Registry().make("scorer", objective.scoring)


def _check_fit(adapter: ModelAdapter, estimator: Any, data: Data) -> None:
    model = adapter.clone(estimator)
    require(model is not estimator and type(model) is type(estimator), "The adapter's clone is no copy.")
    adapter.set_threads(model, 1)
    is_aside = np.arange(len(data)) % 4 == 0
    train = data.take(np.flatnonzero(~is_aside))
    learnt = {}
    if adapter.stops_early(model, {}, len(train)):
        stop = data.take(np.flatnonzero(is_aside))
        _, most = adapter.most_rounds(model) or ("", 0)
        learnt = adapter.fit_with_stopping(model, FitArguments(train.X, train.y, {}), FitArguments(stop.X, stop.y, {}))
        require(1 <= learnt.get("n_rounds", 0) <= most, 'fit_with_stopping must return "n_rounds", up to most_rounds.')
        model.predict(stop.X)
        require(_reads_stop(adapter, estimator, train), "fit_with_stopping doesn't read the rows to stop by.")
        learnt["n_rounds"] = 1 if most == 2 else 2  # which the model wouldn't run by itself

    final = adapter.clone(estimator)
    params = adapter.prepare_refit(final, {}, learnt, len(train), len(data))
    if learnt:
        require(not adapter.stops_early(final, params, len(data)), "After prepare_refit, the model still stops early.")
        _, rounds = adapter.most_rounds(final) or ("", 0)
        require(rounds == learnt["n_rounds"], "After prepare_refit, the model runs other rounds than were learnt.")
    final.fit(data.X, data.y, **adapter.fit_params(final, params))


def _reads_stop(adapter: ModelAdapter, estimator: Any, train: Data) -> bool:
    """Tell whether a fit fails when the rows to stop by are nonsense."""
    nonsense = FitArguments(object(), object(), {})
    try:
        adapter.fit_with_stopping(adapter.clone(estimator), FitArguments(train.X, train.y, {}), nonsense)
    except Exception:  # each library has its own way to complain
        return True
    return False
