"""LightGBM, XGBoost and CatBoost, whose first n rounds are the model with n rounds."""

import functools
import math
import re
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, TypeVar, cast

import joblib
import numpy as np
import pandas as pd

from tuner_core import SharedFit
from tuner_plugins.models.binning import LightGBMBins, XGBoostBins
from tuner_plugins.sharing.models import changed, is_exactly
from tuner_plugins.sharing.reuse import BySize, Fitter, Reuse, Rows
from tuner_plugins.sharing.rounds import lightgbm_sums, xgboost_sums

T = TypeVar("T")

_XGBOOST_DEPTH = 6  # its default
_MOST_BINNED = 2**26  # values in a worker's bins, which take one to four bytes each
_LEAST_SAVED = 500  # rows through a tree, which cost about as much as reading that tree's leaves
_COST_OF_ADDING_UP = 1.4  # plain passes through all the trees
_CATBOOST_SHORT = 200  # with fewer rounds, CatBoost takes other defaults


class _Binned(Reuse):
    """A booster whose bins each worker keeps, for later candidates on the same rows."""

    size_parameter = "n_estimators"
    limit_parameter = "max_depth"
    quicker_from = 0

    @functools.cached_property
    def _kept(self) -> dict[str, tuple[Any, int]]:
        """Bins with their number of values, by a hash of the rows. The latest come last."""
        return {}

    def _bins_for(self, model: Any, rows: tuple[Any, ...], make: Callable[[], T]) -> T:
        """Return the bins of some X, y and fit parameters, which `make` makes if need be."""
        key = joblib.hash(rows)
        n_values = getattr(rows[0], "nnz", None) or math.prod(np.shape(rows[0]))
        bins, _ = self._kept.pop(key, (None, 0))
        if bins is None or not bins.serve(model):
            while self._kept and n_values + sum(count for _, count in self._kept.values()) > _MOST_BINNED:
                del self._kept[next(iter(self._kept))]
            bins = make()
        self._kept[key] = bins, n_values
        return cast(T, bins)


def _pays_to_add_up(X: Any, sizes: Sequence[int]) -> bool:
    """Tell whether one pass through the trees saves more than it costs to set up."""
    passes_saved = sum(set(sizes)) / max(sizes) - _COST_OF_ADDING_UP
    return int(np.shape(X)[0]) * passes_saved > _LEAST_SAVED


class LightGBM(_Binned):
    """The bins and `n_estimators` of plain boosting, a `max_depth` that it never reached, and an idle `subsample`."""

    sometimes_ignored = ("subsample",)

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is LightGBM, with no other name for the rounds, kind of boosting or early stopping set."""
        if not is_exactly(estimator, "lightgbm", "LGBMClassifier", "LGBMRegressor"):
            return False
        special = r"iter|round|n_tree|num_tree|boost(ing)?$|early_stop"
        return estimator.boosting_type == "gbdt" and not any(re.search(special, key) for key in estimator.get_params())

    def meaning(self, estimator: Any) -> Any:
        """Return `subsample`, unless no `subsample_freq` switches it on."""
        share = estimator.subsample
        has_other_names = any(re.search("bag|goss|sample_strat|sub_row", name) for name in estimator.get_params())
        is_a_share = isinstance(share, Real) and 0 < float(share) <= 1
        is_idle = is_a_share and estimator.subsample_freq == 0 and not has_other_names
        return ("idle" if is_idle else [share]) if isinstance(estimator.max_depth, Integral | None) else None

    def stays_below(self, fitted: Any, limit: float) -> bool:
        """Tell whether all trees are shallower. If one isn't, it is mostly the first, which is quicker to read."""
        booster = fitted.booster_
        if fitted.num_leaves is None:  # it then follows the depth
            return False
        return all(_deepest(booster.model_to_string(num_iteration=rounds)) < limit for rounds in (1, -1))

    def fitter(self, estimators: Sequence[Any], X: Any, y: Any, params: dict[str, Any]) -> Fitter:
        """Fit without the wrapper's last step."""
        return lambda estimator: SharedFit(self._fit(estimator, X, y, params))

    def _fit(self, estimator: Any, X: Any, y: Any, params: dict[str, Any]) -> Any:
        """Have the wrapper set up one round, and run the rounds here.

        Its own fit would end by writing the booster out and reading it back, which takes a fifth of a small fit.
        """
        if callable(estimator.objective) or "sigmoid" in estimator.get_params():  # which the text would round
            return estimator.fit(X, y, **params)

        def fit_first(model: Any, callbacks: list[Any]) -> None:
            model.fit(X, y, callbacks=callbacks, **params)

        bins = self._bins_for(estimator, (X, y, params), lambda: LightGBMBins(estimator, fit_first))
        booster = bins.start(estimator)
        for _ in range(estimator.n_estimators):
            booster.update()
        return estimator

    def can_shrink(self, fitted: Any, size: int) -> bool:
        """Say no if a round found no split: that leaves no tree, so the first trees aren't the first rounds."""
        return bool(fitted.booster_.current_iteration() == fitted.n_estimators)

    def by_size(self, fitted: Any, rows: Rows, method: str, sizes: Sequence[int]) -> BySize:
        """Ask the one booster for its first rounds. The wrapper's checks take as long, so they are made only once."""
        X, params = rows.X, fitted.get_params()
        is_plain = isinstance(X, pd.DataFrame) or (isinstance(X, np.ndarray) and X.dtype.kind == "f")
        if not is_plain or callable(params["objective"]) or any(name.startswith("pred") for name in params):
            return lambda size: getattr(fitted, method)(X, num_iteration=size)
        getattr(fitted, method)(X, num_iteration=1)
        options = {"raw_score": method == "decision_function", "num_threads": fitted.booster_.params["num_threads"]}

        sums = None
        sizes = [size for size in sizes if size <= fitted.n_estimators]
        if _pays_to_add_up(X, sizes) and self.can_shrink(fitted, min(sizes)):
            sums = lightgbm_sums(fitted.booster_, X, sizes, options)

        @functools.cache
        def at_size(size: int) -> Any:
            values = sums[size] if sums else fitted.booster_.predict(X, num_iteration=size, **options)
            if method == "decision_function" or not hasattr(fitted, "classes_"):
                return values
            chances = values if values.ndim == 2 else np.vstack((1 - values, values)).T
            return chances if method == "predict_proba" else fitted.classes_[chances.argmax(axis=1)]

        return at_size

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first rounds."""
        booster = type(fitted.booster_)(model_str=fitted.booster_.model_to_string(num_iteration=size))
        booster.pandas_categorical = fitted.booster_.pandas_categorical  # the text holds only what JSON can
        booster.params = fitted.booster_.params | {"num_iterations": size}
        return changed(fitted, _Booster=booster)

    def derive(self, fitted: Any, candidate: Any) -> Any:
        """Change the values where `get_params` reads them, too."""
        return changed(super().derive(fitted, candidate), _other_params=dict(candidate._other_params))


def _deepest(model: str) -> int:
    """Return the depth of the deepest tree in a LightGBM model's text, where children come after their parents."""
    deepest = 0
    for lefts, rights in re.findall(r"left_child=(.*)\nright_child=(.*)", model):
        depths = {"0": 1}
        for node, children in enumerate(zip(lefts.split(), rights.split(), strict=True)):
            depths |= dict.fromkeys(children, depths[str(node)] + 1)
        deepest = max(deepest, max(depths.values()) - 1)
    return deepest


class XGBoost(_Binned):
    """The bins and `n_estimators` of XGBoost's tree booster, and a `max_depth` that it never reached."""

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is XGBoost, where later rounds can't change earlier ones and the fit can't stop early."""
        if not is_exactly(estimator, "xgboost", "XGBClassifier", "XGBRegressor"):
            return False
        params = estimator.get_params()
        special = ("early_stopping_rounds", "callbacks", "rate_drop", "one_drop", "process_type")
        return params["booster"] in (None, "gbtree") and not any(map(params.get, special))

    def meaning(self, estimator: Any) -> Any:
        """Leave an invalid depth to a plain fit."""
        depth = estimator.max_depth
        return () if depth is None or (isinstance(depth, Integral) and int(depth) >= 0) else None

    def limit(self, estimator: Any) -> float:
        """Return the depth, where zero means any."""
        return _XGBOOST_DEPTH if estimator.max_depth is None else estimator.max_depth or math.inf

    def stays_below(self, fitted: Any, limit: float) -> bool:
        """Tell whether all trees are shallower. Some ways of growing them prune, and so hide how deep they grew."""
        params, booster = fitted.get_params(), fitted.get_booster()
        if params["tree_method"] == "exact" or params.get("updater") or params["multi_strategy"]:
            return False
        too_deep = "\n" + "\t" * int(limit)  # a node's line is indented by its depth
        return not any(too_deep in tree for part in (booster[:1], booster) for tree in part.get_dump())

    def fitter(self, estimators: Sequence[Any], X: Any, y: Any, params: dict[str, Any]) -> Fitter:
        """Fit on the bins that an earlier candidate has left."""

        def fit(estimator: Any) -> SharedFit:
            bins = self._bins_for(estimator, (X, y, params), lambda: XGBoostBins(estimator))
            bins.fit(estimator, lambda: estimator.fit(X, y, **params))
            return SharedFit(estimator)

        return fit

    def by_size(self, fitted: Any, rows: Rows, method: str, sizes: Sequence[int]) -> BySize:
        """Ask the one booster for its first rounds."""
        sizes = [size for size in sizes if size <= self.size(fitted)]
        if min(sizes) > 0 and _pays_to_add_up(rows.X, sizes):
            return xgboost_sums(fitted, rows.X, method, list(set(sizes))).__getitem__
        return functools.cache(lambda size: getattr(fitted, method)(rows.X, iteration_range=(0, size)))

    def shrink(self, fitted: Any, size: int) -> Any:
        """Keep the first rounds, unless there are categories: a slice of a booster forgets how to recode them."""
        booster = fitted.get_booster()
        if "c" in (booster.feature_types or ()):
            return None
        return changed(fitted, _Booster=booster[:size])


class CatBoost(Reuse):
    """CatBoost's rounds, under one of their names."""

    def __init__(self, size_parameter: str) -> None:
        self.size_parameter: str = size_parameter

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is CatBoost, where later rounds can't change earlier ones and the fit can't stop early."""
        if not is_exactly(estimator, "catboost", "CatBoostClassifier", "CatBoostRegressor"):
            return False
        special = r"^od_|early_stop|best_model|shrink|monotone|langevin|posterior|snapshot|callback|task_type|eval_frac"
        return not any(re.search(special, name) for name in estimator.get_params())

    def meaning(self, estimator: Any) -> Any:
        """Take only those with a learning rate. Without one, CatBoost picks it by the number of rounds."""
        return () if any(map(estimator.get_params().get, ("learning_rate", "eta"))) else None

    def size(self, estimator: Any) -> int:
        """Return the number of rounds."""
        return int(estimator.get_params()[self.size_parameter])

    def can_shrink(self, fitted: Any, size: int) -> bool:
        """Tell whether both sizes get the same defaults."""
        return (size < _CATBOOST_SHORT) == (self.size(fitted) < _CATBOOST_SHORT)

    def by_size(self, fitted: Any, rows: Rows, method: str, sizes: Sequence[int]) -> BySize:
        """Ask the one model for its first rounds."""
        return lambda size: getattr(fitted, method)(rows.X, ntree_end=size)

    def derive(self, fitted: Any, candidate: Any) -> Any:
        """Keep the first rounds of a copy."""
        model = fitted.copy()
        model.shrink(self.size(candidate))
        model._init_params[self.size_parameter] = self.size(candidate)
        model.get_feature_importance(type="PredictionValuesChange")  # which renews `feature_importances_`
        return model
