"""Bin a fold's rows once for all the fits of LightGBM or XGBoost that differ only in how their trees grow."""

import copy
import importlib
import itertools
from collections.abc import Callable
from typing import Any

# A candidate that differs in any other parameter has its rows binned afresh.
LIGHTGBM_GROWTH = (
    *("learning_rate", "num_leaves", "min_child_weight", "min_split_gain", "reg_alpha", "reg_lambda"),
    *("subsample", "subsample_freq", "colsample_bytree", "extra_trees"),
)
XGBOOST_GROWTH = (
    *("learning_rate", "max_leaves", "min_child_weight", "gamma", "reg_alpha", "reg_lambda", "max_delta_step"),
    *("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"),
)
_SIZES = ("n_estimators", "max_depth")


class LightGBMBins:
    """The binned rows of one fit, from which others start.

    Parameters
    ----------
    model : LGBMModel
        An unfitted model, of which a copy is fitted for one round.
    fit : callable
        Takes a model and the callbacks, and fits it.
    """

    def __init__(self, model: Any, fit: Callable[[Any, list[Any]], Any]) -> None:
        def watch(state: Any) -> None:
            self._settings = {name: one for name, one in state.params.items() if name not in LIGHTGBM_GROWTH}
            self._rows = state.model.train_set
            self._validation_rows = list(state.model.valid_sets)
            raise importlib.import_module("lightgbm.callback").EarlyStopException(0, [])

        self._first = copy.copy(model)
        fit(self._first, [watch])
        self._binning = _all_but(model, LIGHTGBM_GROWTH)

    def serve(self, model: Any) -> bool:
        """Tell whether a model would bin the rows alike."""
        return _are_the_same(self._binning, _all_but(model, LIGHTGBM_GROWTH))

    def start(self, model: Any) -> Any:
        """Make a model look fitted, and return its booster, which has yet to run its first round."""
        params = model.get_params()
        own = {name: params[name] for name in (*LIGHTGBM_GROWTH, "max_depth") if name in params}
        lightgbm = importlib.import_module("lightgbm")
        booster = lightgbm.Booster(self._settings | own | {"num_iterations": model.n_estimators}, self._rows)
        for rows in self._validation_rows:
            booster.add_valid(rows, "valid_0")
        booster.best_iteration = 0

        unfitted = {name: getattr(model, name) for name in (*params, "_other_params")}
        vars(model).update(vars(self._first) | unfitted | {"_Booster": booster})
        return booster


class XGBoostBins:
    """The matrices that the first of some fits makes, for those after it."""

    def __init__(self, model: Any) -> None:
        self._binning = _all_but(model, XGBOOST_GROWTH)
        self._matrices: dict[int, Any] = {}  # by the order in which a fit asks for them

    def serve(self, model: Any) -> bool:
        """Tell whether a model would bin the rows alike."""
        return _are_the_same(self._binning, _all_but(model, XGBOOST_GROWTH))

    def fit(self, model: Any, fit: Callable[[], Any]) -> None:
        """Call `fit`, with the model taking its matrices from here."""
        create = model._create_dmatrix
        places = itertools.count()

        def create_once(ref: Any, **arguments: Any) -> Any:
            place = next(places)
            matrix = self._matrices[place] if place in self._matrices else create(ref, **arguments)
            # This kind is binned when it is made. Any other is binned by the first fit, in that fit's own way.
            if isinstance(matrix, importlib.import_module("xgboost").QuantileDMatrix):
                self._matrices[place] = matrix
            return matrix

        model._create_dmatrix = create_once
        try:
            fit()
        finally:
            del model._create_dmatrix


def _all_but(model: Any, growth: tuple[str, ...]) -> dict[str, Any]:
    """Return a model's class, and the parameters that may bear on its bins."""
    params = {name: value for name, value in model.get_params().items() if name not in (*growth, *_SIZES)}
    return params | {"class": type(model)}


def _are_the_same(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Tell whether two sets of parameters are surely equal. Arrays and other objects count as different."""
    are_plain = all(isinstance(one, str | int | float | type | list | tuple | dict | None) for one in first.values())
    return are_plain and repr(first) == repr(second)
