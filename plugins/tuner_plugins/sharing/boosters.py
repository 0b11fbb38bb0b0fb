"""LightGBM, XGBoost and CatBoost.

In plain boosting a round depends only on the rounds before it, so the first n rounds of a fit are the model with n
rounds. Each shortcut's `applies` rules out the settings under which that isn't so, such as dart and early stopping.
A model's *size* is its number of rounds. Its *bins* are its training rows with each value replaced by a bin's number.
"""

import functools
import math
import re
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar, cast

import joblib
import numpy as np
import pandas as pd
from scipy import sparse

from tuner_core import SharedFit
from tuner_plugins.models.binning import LightGBMBins, XGBoostBins
from tuner_plugins.models.catboost import SHORT_FIT_ROUNDS
from tuner_plugins.sharing.estimators import copy_with, is_exactly
from tuner_plugins.sharing.reuse import Fitter, PredictionsBySize, ReusingShortcut
from tuner_plugins.sharing.row_cache import CachedRows
from tuner_plugins.sharing.staged_predictions import predict_lightgbm_staged, predict_xgboost_staged

_Bins = TypeVar("_Bins", LightGBMBins, XGBoostBins)

_MAX_BINNED_VALUES = 2**26  # A worker keeps the bins of so many values, which take one to four bytes each.
_STAGED_PASSES = 1.4  # Staged predictions cost as much as so many plain passes through all the trees.
_MIN_ROWS_SAVED = 500  # To read a tree's leaves costs about as much as to send so many rows through it.
_XGBOOST_DEFAULT_DEPTH = 6

# This matches LightGBM's other names for the rounds, the kind of boosting and early stopping.
_LIGHTGBM_UNSHAREABLE = r"iter|round|n_tree|num_tree|boost(ing)?$|early_stop"
_LIGHTGBM_BAGGING = r"bag|goss|sample_strat|sub_row"  # This matches its other parameters for sampling rows.
# With one of these parameters, later rounds may change earlier ones, or the fit may stop early.
_XGBOOST_UNSHAREABLE = ("early_stopping_rounds", "callbacks", "rate_drop", "one_drop", "process_type")
_CATBOOST_UNSHAREABLE = (
    r"^od_|early_stop|best_model|shrink|monotone|langevin|posterior|snapshot|callback|task_type|eval_frac"
)


class _CachedBins(NamedTuple):
    bins: Any
    n_values: int


class _BinningShortcut(ReusingShortcut):
    """A booster whose bins each worker keeps, for later candidates on the same rows."""

    size_parameter = "n_estimators"
    limit_parameter = "max_depth"
    quicker_from = 0  # The shortcut speeds up even a single fit, on any number of rows.

    @functools.cached_property
    def _cached_bins(self) -> dict[str, _CachedBins]:
        """Bins by a hash of their data, with those used last at the end. Each worker's copy makes its own dict."""
        return {}

    def _bins_for(self, model: Any, X: Any, y: Any, params: dict[str, Any], make_bins: Callable[[], _Bins]) -> _Bins:
        """Return the bins of some training data, and call `make_bins` if there are none that the model can use."""
        key = joblib.hash((X, y, params))
        cached = self._cached_bins.pop(key, None)
        if cached is None or not cached.bins.can_serve(model):
            cached = None  # This frees the old bins before the new are made.
            n_values = _count_values(X)
            self._make_room(n_values)
            cached = _CachedBins(make_bins(), n_values)

        self._cached_bins[key] = cached
        return cast(_Bins, cached.bins)

    def _make_room(self, n_values: int) -> None:
        """Drop the bins that were used longest ago, until there is room for so many values or none are left."""
        cache = self._cached_bins
        while cache:
            n_cached = sum(cached.n_values for cached in cache.values())
            if n_cached + n_values <= _MAX_BINNED_VALUES:
                return
            oldest_key = next(iter(cache))
            del cache[oldest_key]


def _count_values(X: Any) -> int:
    """Return the number of values in X. Of a sparse matrix, only the stored ones count."""
    if sparse.issparse(X):
        return int(X.nnz)
    return math.prod(np.shape(X))


def _staging_pays(X: Any, sizes: Sequence[int]) -> bool:
    """Tell whether staged predictions, which serve all `sizes` in one pass, save more than they cost to set up."""
    separate_passes = sum(set(sizes)) / max(sizes)
    passes_saved = separate_passes - _STAGED_PASSES
    n_rows = int(np.shape(X)[0])
    return n_rows * passes_saved > _MIN_ROWS_SAVED


def _has_parameter_like(estimator: Any, pattern: str) -> bool:
    return any(re.search(pattern, name) for name in estimator.get_params())


class LightGBM(_BinningShortcut):
    """Shares LightGBM's bins, and a fit among `n_estimators`, unreached values of `max_depth` and idle `subsample`s.

    The first rounds are the smaller model, a depth that no tree reached has ruled out no split, and `subsample` does
    nothing without a `subsample_freq`. Bins are reused only across parameters that play no part in binning.
    """

    sometimes_ignored = ("subsample",)

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is LightGBM, with no other name for the rounds, kind of boosting or early stopping set."""
        if not is_exactly(estimator, "lightgbm", "LGBMClassifier", "LGBMRegressor"):
            return False
        return estimator.boosting_type == "gbdt" and not _has_parameter_like(estimator, _LIGHTGBM_UNSHAREABLE)

    def effective_settings(self, estimator: Any) -> Any:
        """Return `subsample`, or "idle" where it has no effect. For an invalid depth, return None for a plain fit."""
        if not isinstance(estimator.max_depth, Integral | None):
            return None

        subsample = estimator.subsample
        is_valid = isinstance(subsample, Real) and 0 < float(subsample) <= 1
        if is_valid and estimator.subsample_freq == 0 and not _has_parameter_like(estimator, _LIGHTGBM_BAGGING):
            return "idle"
        return [subsample]  # A bare `subsample` of None would ask for a plain fit.

    def stays_below(self, fitted: Any, limit: float) -> bool:
        """Tell whether all trees are shallower than the limit."""
        booster = fitted.booster_
        if fitted.num_leaves is None:  # The number of leaves then follows from `max_depth`.
            return False
        # If a tree is too deep, it is mostly the first, which is quicker to read than all of them.
        if _greatest_depth(booster.model_to_string(num_iteration=1)) >= limit:
            return False
        return _greatest_depth(booster.model_to_string(num_iteration=-1)) < limit

    def make_fitter(self, estimators: Sequence[Any], X: Any, y: Any, params: dict[str, Any]) -> Fitter:
        """Fit on the bins that an earlier candidate has left."""
        return lambda estimator: SharedFit(self._fit(estimator, X, y, params))

    def _fit(self, estimator: Any, X: Any, y: Any, params: dict[str, Any]) -> Any:
        """Have LightGBM's scikit-learn wrapper set up the fit, and run the rounds here.

        The wrapper would end by writing the booster out as text and reading it back, which takes a fifth of a small
        fit. That text rounds `sigmoid`, so a model that sets it has to take the same step.
        """
        if callable(estimator.objective) or "sigmoid" in estimator.get_params():
            return estimator.fit(X, y, **params)

        def fit_with_callbacks(model: Any, callbacks: list[Any]) -> None:
            model.fit(X, y, callbacks=callbacks, **params)

        bins = self._bins_for(estimator, X, y, params, lambda: LightGBMBins(estimator, fit_with_callbacks))
        booster = bins.start_booster(estimator)  # This also makes it the estimator's `booster_`.
        for _ in range(estimator.n_estimators):
            booster.update()
        return estimator

    def can_shrink(self, fitted: Any, size: int) -> bool:
        """Tell whether every round left a tree. One that finds no split leaves none, which shifts the later trees."""
        return bool(fitted.booster_.current_iteration() == fitted.n_estimators)

    def predictions_by_size(
        self, fitted: Any, rows: CachedRows, method: str, sizes: Sequence[int]
    ) -> PredictionsBySize:
        """Ask the one booster for its first rounds, and bypass the wrapper if all it adds is to check the rows."""
        X = rows.X
        if _needs_wrapper(fitted, X):
            return lambda size: getattr(fitted, method)(X, num_iteration=size)

        # The wrapper's checks take as long as the predictions, so they are made only once, by this call.
        getattr(fitted, method)(X, num_iteration=1)
        options = {
            "raw_score": method == "decision_function",
            "num_threads": fitted.booster_.params["num_threads"],
        }

        staged = None
        sizes = [size for size in sizes if size <= fitted.n_estimators]
        if _staging_pays(X, sizes) and self.can_shrink(fitted, min(sizes)):
            staged = predict_lightgbm_staged(fitted.booster_, X, sizes, options)

        @functools.cache
        def predictions_at(size: int) -> Any:
            values = staged[size] if staged else fitted.booster_.predict(X, num_iteration=size, **options)
            return _as_wrapper_gives(fitted, method, values)

        return predictions_at

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first rounds."""
        full = fitted.booster_
        booster = type(full)(model_str=full.model_to_string(num_iteration=size))
        booster.pandas_categorical = full.pandas_categorical  # The text holds only the categories that JSON can.
        booster.params = full.params | {"num_iterations": size}
        return copy_with(fitted, _Booster=booster)

    def derive(self, fitted: Any, candidate: Any) -> Any:
        """Also take the candidate's `_other_params`, which `get_params` reads in preference to the attributes."""
        model = super().derive(fitted, candidate)
        return copy_with(model, _other_params=dict(candidate._other_params))


def _needs_wrapper(fitted: Any, X: Any) -> bool:
    """Tell whether LightGBM's wrapper may do more than check X: convert it, or predict in a way of the user's."""
    params = fitted.get_params()
    is_float_array = isinstance(X, np.ndarray) and X.dtype.kind == "f"
    if not is_float_array and not isinstance(X, pd.DataFrame):
        return True
    has_prediction_options = any(name.startswith("pred") for name in params)
    return has_prediction_options or callable(params["objective"])


def _as_wrapper_gives(fitted: Any, method: str, values: Any) -> Any:
    """Turn the predictions of a LightGBM booster into what a method of its wrapper returns."""
    if method == "decision_function" or not hasattr(fitted, "classes_"):
        return values

    probabilities = values
    if values.ndim != 2:  # Of two classes, the booster gives only the second one's probability.
        probabilities = np.vstack((1 - values, values)).T
    if method == "predict_proba":
        return probabilities
    return fitted.classes_[probabilities.argmax(axis=1)]


def _greatest_depth(model_text: str) -> int:
    """Return the depth of the deepest tree in a LightGBM model's text.

    For each tree, two lines list the left and the right children of nodes 0, 1 and so on. Node 0 is the root, and
    children come after their parents.
    """
    greatest = 0
    for left_line, right_line in re.findall(r"left_child=(.*)\nright_child=(.*)", model_text):
        depths = {"0": 0}
        children = zip(left_line.split(), right_line.split(), strict=True)
        for node, (left, right) in enumerate(children):
            child_depth = depths[str(node)] + 1
            depths[left] = child_depth
            depths[right] = child_depth
        greatest = max(greatest, max(depths.values()))
    return greatest


class XGBoost(_BinningShortcut):
    """Shares XGBoost's bins, and a fit among `n_estimators` and unreached values of `max_depth`.

    The first rounds are the smaller model, and a depth that no tree reached has ruled out no split. Bins are reused
    only across parameters that play no part in binning.
    """

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is XGBoost, where later rounds can't change earlier ones and the fit can't stop early."""
        if not is_exactly(estimator, "xgboost", "XGBClassifier", "XGBRegressor"):
            return False
        params = estimator.get_params()
        if params["booster"] not in (None, "gbtree"):
            return False
        return not any(params.get(name) for name in _XGBOOST_UNSHAREABLE)

    def effective_settings(self, estimator: Any) -> Any:
        """Return None, for a plain fit, if the depth is invalid. All other candidates may be in one group."""
        depth = estimator.max_depth
        is_count = isinstance(depth, Integral) and int(depth) >= 0
        return () if depth is None or is_count else None

    def limit(self, estimator: Any) -> float:
        """Return `max_depth`, where None means the default and zero means no limit."""
        depth: float | None = estimator.max_depth
        if depth is None:
            return _XGBOOST_DEFAULT_DEPTH
        return math.inf if depth == 0 else depth

    def stays_below(self, fitted: Any, limit: float) -> bool:
        """Tell whether all trees are shallower than the limit."""
        params = fitted.get_params()
        booster = fitted.get_booster()
        # Some ways of growing trees prune them, and so hide how deep they grew.
        if params["tree_method"] == "exact" or params.get("updater") or params["multi_strategy"]:
            return False

        # The first round is quicker to read than all of them, and may settle the matter.
        if _reaches_depth(booster[:1], limit):
            return False
        return not _reaches_depth(booster, limit)

    def make_fitter(self, estimators: Sequence[Any], X: Any, y: Any, params: dict[str, Any]) -> Fitter:
        """Fit on the bins that an earlier candidate has left."""

        def fit(estimator: Any) -> SharedFit:
            bins = self._bins_for(estimator, X, y, params, lambda: XGBoostBins(estimator))
            with bins.used_by(estimator):
                estimator.fit(X, y, **params)
            return SharedFit(estimator)

        return fit

    def predictions_by_size(
        self, fitted: Any, rows: CachedRows, method: str, sizes: Sequence[int]
    ) -> PredictionsBySize:
        """Ask the one booster for its first rounds."""
        sizes = [size for size in sizes if size <= self.size(fitted)]
        # A size of zero stands for an unset `n_estimators`.
        if min(sizes) > 0 and _staging_pays(rows.X, sizes):
            staged = predict_xgboost_staged(fitted, rows.X, method, set(sizes))
            return staged.__getitem__

        @functools.cache
        def predictions_at(size: int) -> Any:
            return getattr(fitted, method)(rows.X, iteration_range=(0, size))

        return predictions_at

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first rounds, unless there are categories: a slice of a booster forgets how to recode them."""
        booster = fitted.get_booster()
        column_types = booster.feature_types
        if column_types and "c" in column_types:
            return None
        return copy_with(fitted, _Booster=booster[:size])


def _reaches_depth(booster: Any, depth: float) -> bool:
    """Tell whether any tree of an XGBoost booster has a node at this depth."""
    line_start = "\n" + "\t" * int(depth)  # In a dump, a node's line is indented by its depth.
    return any(line_start in tree for tree in booster.get_dump())


class CatBoost(ReusingShortcut):
    """Shares a fit of CatBoost with fewer rounds.

    CatBoost picks its learning rate and some other defaults by the number of rounds. So the first rounds are the
    smaller model only if the rate is set, and if both fits are short or both are long.

    Parameters
    ----------
    size_parameter : str
        The name under which the rounds are tuned, of the several that CatBoost has for them.
    """

    def __init__(self, size_parameter: str) -> None:
        self.size_parameter: str = size_parameter

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is CatBoost, where later rounds can't change earlier ones and the fit can't stop early."""
        if not is_exactly(estimator, "catboost", "CatBoostClassifier", "CatBoostRegressor"):
            return False
        return not _has_parameter_like(estimator, _CATBOOST_UNSHAREABLE)

    def effective_settings(self, estimator: Any) -> Any:
        """Return None, for a plain fit, if no learning rate is set. All other candidates may be in one group."""
        params = estimator.get_params()
        if params.get("learning_rate") or params.get("eta"):
            return ()
        return None

    def size(self, estimator: Any) -> int:
        """Return the number of rounds."""
        return int(estimator.get_params()[self.size_parameter])

    def can_shrink(self, fitted: Any, size: int) -> bool:
        """Tell whether both sizes get the same defaults."""
        is_short = size < SHORT_FIT_ROUNDS
        was_short = self.size(fitted) < SHORT_FIT_ROUNDS
        return is_short == was_short

    def predictions_by_size(
        self, fitted: Any, rows: CachedRows, method: str, sizes: Sequence[int]
    ) -> PredictionsBySize:
        """Ask the one model for its first rounds."""
        return lambda size: getattr(fitted, method)(rows.X, ntree_end=size)

    def derive(self, fitted: Any, candidate: Any) -> Any:
        """Keep the first rounds of a copy."""
        size = self.size(candidate)
        model = fitted.copy()
        model.shrink(size)
        model._init_params[self.size_parameter] = size
        model.get_feature_importance(type="PredictionValuesChange")  # This renews `feature_importances_`.
        return model
