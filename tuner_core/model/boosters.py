"""The several names that LightGBM, XGBoost and CatBoost have for one parameter."""

import importlib
import sys
from typing import Any

from tuner_core.values import comes_from, signature_of

_LIBRARIES = ("lightgbm", "xgboost", "catboost")

# These two libraries have no table to ask.
_SYNONYMS = {
    "xgboost": [
        {"learning_rate", "eta"},
        {"gamma", "min_split_loss"},
        {"reg_alpha", "alpha"},
        {"reg_lambda", "lambda"},
        {"random_state", "seed"},
        {"n_jobs", "nthread"},
    ],
    "catboost": [
        {"learning_rate", "eta"},
        {"border_count", "max_bin"},
        {"depth", "max_depth"},
        {"rsm", "colsample_bylevel"},
        {"random_state", "random_seed"},
        {"l2_leaf_reg", "reg_lambda"},
        {"iterations", "n_estimators", "num_boost_round", "num_trees"},
        {"od_wait", "early_stopping_rounds"},
        {"custom_metric", "custom_loss"},
        {"max_leaves", "num_leaves"},
        {"min_data_in_leaf", "min_child_samples"},
        {"loss_function", "objective"},
    ],
}


def any_imported() -> bool:
    """Tell whether this process could hold a booster. If not, no model needs to be searched for one."""
    return any(library in sys.modules for library in _LIBRARIES)


def library_of(model: Any) -> str | None:
    """Return the name of a booster's library, or None for any other model."""
    return next((library for library in _LIBRARIES if comes_from(model, library)), None)


def spellings(model: Any, name: str) -> set[str]:
    """Return every name of one of a model's own parameters, including `name`."""
    library = library_of(model)
    groups = _lightgbm_groups() if library == "lightgbm" else _SYNONYMS.get(library or "", [])
    return set(next((group for group in groups if name in group), [name]))


def _lightgbm_groups() -> list[list[str]]:
    """Return the names of each parameter, which LightGBM reads from its compiled library."""
    table = importlib.import_module("lightgbm.basic")._ConfigAliases
    table.get("seed")  # the first use fills it
    return list(table.aliases.values())


def known_names(model: Any) -> set[str] | None:
    """Return all names that LightGBM or CatBoost understands, as `set_params` takes any. None for other models."""
    library = library_of(model)
    if library == "lightgbm":
        return set(model.get_params()).union(*_lightgbm_groups())
    if library == "catboost":  # its get_params lists only what was set
        return {name for cls in type(model).__mro__ for name in _constructor_names(cls)}
    return None


def _constructor_names(cls: Any) -> list[str]:
    """Return the parameters that a class's constructor names, without `self`."""
    parameters = list(signature_of(cls.__init__).parameters.values())
    return [one.name for one in parameters[1:] if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]


def overrule_synonyms(model: Any, names: set[str]) -> None:
    """Keep the parameters called `names` from being overridden by the same ones under other names."""
    params = model.get_params(deep=False)
    for name in names & params.keys():
        others = (spellings(model, name) & params.keys()) - names
        if library_of(model) == "catboost":
            for other in others:
                del model._init_params[other]  # it refuses two names even if they agree, and can't unset one
        elif others:
            model.set_params(**dict.fromkeys(others, params[name]))
