"""Bin a fold's rows once for all the fits of LightGBM or XGBoost that differ only in how their trees grow.

Both libraries begin a fit by sorting each column's values into bins. The bins depend on the rows and on parameters such
as `max_bin`, but not on the learning rate, the penalties or the sizes of the trees.
"""

import copy
import importlib
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tuner_plugins.models import common

# These three lists of parameters play no part in binning. A candidate that differs in any other is binned afresh.
_SIZES = ("n_estimators", "max_depth")
_LIGHTGBM_GROWTH = (
    "learning_rate",
    "num_leaves",
    "min_child_weight",
    "min_split_gain",
    "reg_alpha",
    "reg_lambda",
    "subsample",
    "subsample_freq",
    "colsample_bytree",
    "extra_trees",
)
_XGBOOST_GROWTH = (
    "learning_rate",
    "max_leaves",
    "min_child_weight",
    "gamma",
    "reg_alpha",
    "reg_lambda",
    "max_delta_step",
    "subsample",
    "colsample_bytree",
    "colsample_bylevel",
    "colsample_bynode",
)


class LightGBMBins:
    """The binned rows of one fit, from which other fits start.

    LightGBM's scikit-learn wrapper makes its bins deep within `fit`. So a copy of the model is fitted with a callback
    that keeps the bins and ends the fit after one round.

    Parameters
    ----------
    model : LGBMModel
        An unfitted model, which is left as it is.
    fit : callable
        Takes a model and a list of callbacks, and fits the model with them.
    """

    def __init__(self, model: Any, fit: Callable[[Any, list[Any]], Any]) -> None:
        def take_bins_and_stop(state: Any) -> None:
            self._booster_params = common.without(state.params, _LIGHTGBM_GROWTH)
            self._training_set = state.model.train_set
            self._validation_sets = list(state.model.valid_sets)
            raise importlib.import_module("lightgbm.callback").EarlyStopException(best_iteration=0, best_score=[])

        self._template = copy.copy(model)
        fit(self._template, [take_bins_and_stop])
        self._binning_params = _binning_params(model, _LIGHTGBM_GROWTH)

    def can_serve(self, model: Any) -> bool:
        """Tell whether a model would bin the rows alike."""
        return _are_surely_equal(self._binning_params, _binning_params(model, _LIGHTGBM_GROWTH))

    def start_booster(self, model: Any) -> Any:
        """Make a model look fitted, and return its booster, which has yet to run its first round."""
        params = model.get_params()
        booster_params = dict(self._booster_params)
        # Overwrite all that may differ from the model that made the bins: the growth parameters, and both `_SIZES`.
        for name in (*_LIGHTGBM_GROWTH, "max_depth"):
            if name in params:
                booster_params[name] = params[name]
        booster_params["num_iterations"] = model.n_estimators  # This is the booster's name for it.

        booster = importlib.import_module("lightgbm").Booster(booster_params, self._training_set)
        for validation_set in self._validation_sets:
            booster.add_valid(validation_set, "valid_0")
        booster.best_iteration = 0  # This makes it predict with all its rounds.

        # The model takes the template's fitted attributes, and keeps its own parameters. LightGBM holds any extra
        # keyword arguments in `_other_params`.
        own_params = {name: getattr(model, name) for name in (*params, "_other_params")}
        vars(model).update(vars(self._template))
        vars(model).update(own_params, _Booster=booster)
        return booster


class XGBoostBins:
    """The binned matrices that the first of some fits makes, for the fits after it."""

    def __init__(self, model: Any) -> None:
        self._binning_params = _binning_params(model, _XGBOOST_GROWTH)
        self._matrices: dict[int, Any] = {}  # They are numbered in the order in which a fit asks for them.

    def can_serve(self, model: Any) -> bool:
        """Tell whether a model would bin the rows alike."""
        return _are_surely_equal(self._binning_params, _binning_params(model, _XGBOOST_GROWTH))

    @contextmanager
    def used_by(self, model: Any) -> Iterator[None]:
        """Have one fit of a model reuse the matrices that are kept here, and keep any new ones that are binned."""
        create = model._create_dmatrix
        numbers = itertools.count()

        def create_once(ref: Any, **arguments: Any) -> Any:
            number = next(numbers)
            if number in self._matrices:
                return self._matrices[number]

            matrix = create(ref, **arguments)
            # A QuantileDMatrix is binned when it is made. Other kinds are binned by their first fit, in its own way.
            if isinstance(matrix, importlib.import_module("xgboost").QuantileDMatrix):
                self._matrices[number] = matrix
            return matrix

        model._create_dmatrix = create_once
        try:
            yield
        finally:
            del model._create_dmatrix


def _binning_params(model: Any, growth_names: tuple[str, ...]) -> dict[str, Any]:
    """Return a model's class, and the parameters that may bear on its bins."""
    params = common.without(model.get_params(), growth_names + _SIZES)
    params["class"] = type(model)
    return params


def _are_surely_equal(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Compare two sets of parameters by their texts. Arrays and other objects count as different."""
    for value in first.values():
        if not isinstance(value, str | int | float | type | list | tuple | dict | None):
            return False
    return repr(first) == repr(second)
