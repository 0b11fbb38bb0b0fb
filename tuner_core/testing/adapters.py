"""Check a model adapter."""

import logging
import warnings
from collections.abc import Callable, Mapping
from functools import partial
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

logger = logging.getLogger("tuner_core")


def check_adapter(adapter: ModelAdapter, estimator: Any, X: Any = None, y: Any = None) -> None:
    """Clone and fit a model through an adapter, on one thread. If it stops early, stop and refit it as a search would.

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
        If it claims unrelated models, changes `estimator`, drops weights, leaves the refit stopping early, or raises.
    """
    require_instance(adapter, "adapter")
    require(isinstance(adapter, ModelAdapter), "The adapter must derive from ModelAdapter.")
    if X is None:
        X, y = examples.data(estimator)
    data = Data(X, y)

    with must_not_raise("adapter"), kept_generators(), seeded_generators(0), warnings.catch_warnings(action="ignore"):
        adapter = cloudpickle.loads(cloudpickle.dumps(adapter))  # This is how a worker gets it.
        require(adapter.applies(estimator), "The adapter doesn't apply to the estimator.")
        for dummy in DummyClassifier(), DummyRegressor():
            require(not adapter.applies(dummy), "The adapter applies to scikit-learn's dummies.")

        params_before = outline(estimator.get_params())
        model = adapter.clone(estimator)
        _check_names(adapter, model)
        _check_objective(adapter, model)
        _check_fit(adapter, estimator, data)
        params_after = outline(estimator.get_params())
        require(params_after == params_before, "The adapter's clone shares something with the estimator.")


def _check_names(adapter: ModelAdapter, model: Any) -> None:
    """Check that the adapter knows each of a model's parameters, and that its synonyms are consistent."""
    known_names = adapter.parameter_names(model)
    for name in model.get_params(deep=False):
        require(known_names is None or name in known_names, f"The adapter's parameter_names lacks {name!r}.")
        synonyms = adapter.synonyms(model, name)
        require(name in synonyms, f"The adapter's synonyms of {name!r} must include that name.")
        is_mutual = all(adapter.synonyms(model, synonym) == synonyms for synonym in synonyms)
        require(is_mutual, f"The adapter's synonyms of {name!r} have other synonyms themselves.")

    name_and_value = adapter.most_rounds(model)
    if name_and_value:
        name, _ = name_and_value
        is_known = name in (known_names or model.get_params())
        require(is_known, f"The adapter's most_rounds names {name!r}, which is no parameter of the model.")


def _check_objective(adapter: ModelAdapter, model: Any) -> None:
    """Check that any scorer which the adapter names for the model can be made."""
    tuned_names = ()
    try:
        objective = adapter.objective(model, tuned_names)
    except ValueError:  # An adapter may refuse to choose a metric.
        return
    if objective:
        Registry().make("scorer", objective.scoring)


def _check_fit(adapter: ModelAdapter, estimator: Any, data: Data) -> None:
    """Stop a model early as a fold would, if it asks for that, and then fit a final one on all rows."""
    model = adapter.clone(estimator)
    require(model is not estimator and type(model) is type(estimator), "The adapter's clone is no copy.")
    adapter.set_threads(model, 1)

    is_set_aside = np.arange(len(data)) % 4 == 0
    train = data.take(np.flatnonzero(~is_set_aside))
    stop = data.take(np.flatnonzero(is_set_aside))
    learnt = {}
    user_fit_params: dict[str, Any] = {}
    if adapter.stops_early(model, user_fit_params, len(train)):
        learnt = _check_stopping(adapter, estimator, model, train, stop)

    final_model = adapter.clone(estimator)
    fold_rows, all_rows = len(train), len(data)
    fit_params = adapter.prepare_refit(final_model, user_fit_params, learnt, fold_rows, all_rows)
    require(isinstance(fit_params, Mapping), "prepare_refit must return the fit parameters.")
    if learnt:
        still_stops = adapter.stops_early(final_model, fit_params, all_rows)
        require(not still_stops, "After prepare_refit, the model still stops early.")
        n_rounds = _most_rounds(adapter, final_model)
        require(n_rounds == learnt["n_rounds"], "After prepare_refit, the model runs other rounds than were learnt.")
        require(not isinstance(n_rounds, float), "prepare_refit must round the learnt rounds, which are a mean.")
    fit_final_model = partial(final_model.fit, data.X, data.y, **adapter.fit_params(final_model, fit_params))
    fit_final_model()

    # If a plain fit fails on nonsense for weights, the model reads them, and must fail through the adapter too.
    if learnt and _fails(partial(fit_final_model, sample_weight=object())):
        bad_train = FitArguments(train.X, train.y, params={"sample_weight": object()})
        reads_weights = _fails(adapter.fit_with_stopping, adapter.clone(estimator), bad_train, _as_arguments(stop))
        require(reads_weights, "fit_with_stopping doesn't pass train.params on to fit, so weights would be lost.")


def _check_stopping(adapter: ModelAdapter, estimator: Any, model: Any, train: Data, stop: Data) -> dict[str, float]:
    """Fit `model`, a clone of the estimator, with early stopping. Return what to pass to `prepare_refit`."""
    most_rounds = _most_rounds(adapter, model)
    learnt = adapter.fit_with_stopping(model, _as_arguments(train), _as_arguments(stop))
    n_rounds = learnt.get("n_rounds", 0)
    require(1 <= n_rounds <= most_rounds, 'fit_with_stopping must return "n_rounds", up to most_rounds.')
    model.predict(stop.X)
    # A fit that reads an argument fails when that is nonsense.
    bad_stop = FitArguments(X=object(), y=object(), params={})
    reads_stop = _fails(adapter.fit_with_stopping, adapter.clone(estimator), _as_arguments(train), bad_stop)
    require(reads_stop, "fit_with_stopping doesn't read the rows to stop by.")

    # This number differs from the model's own, so that the caller can see whether `prepare_refit` sets the rounds.
    # It is a float, as the mean of a search's folds is.
    learnt["n_rounds"] = 1.0 if most_rounds == 2 else 2.0
    return learnt


def _fails(function: Callable[..., Any], *arguments: Any) -> bool:
    try:
        function(*arguments)
    except Exception:  # Each library raises errors of its own.
        logger.debug("A fit with nonsense as an argument failed, as it should.", exc_info=True)
        return True
    return False


def _most_rounds(adapter: ModelAdapter, model: Any) -> int:
    """Return the rounds that a model runs if it doesn't stop early, or 0 if the adapter doesn't say."""
    name_and_value = adapter.most_rounds(model)
    if not name_and_value:
        return 0
    _, most_rounds = name_and_value
    return most_rounds


def _as_arguments(data: Data) -> FitArguments:
    return FitArguments(data.X, data.y, {})
