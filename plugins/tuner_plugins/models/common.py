"""What the adapters have in common."""

import importlib.util
import inspect
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NoReturn

import numpy as np
from sklearn.metrics import make_scorer

from tuner_core import ModelAdapter, Objective
from tuner_plugins.scorers import relative_error

ABSOLUTE_ERROR = Objective("neg_mean_absolute_error")
PERCENTAGE_ERROR = Objective(make_scorer(relative_error, greater_is_better=False))
POISSON = Objective("neg_mean_poisson_deviance")
GAMMA = Objective("neg_mean_gamma_deviance")


def comes_from(model: Any, library: str, *class_names: str) -> bool:
    """Tell whether a model's class, or a parent of it, is a library's. With `class_names`, it must be one of those."""
    for cls in type(model).__mro__:
        has_the_name = not class_names or cls.__name__ in class_names
        if has_the_name and _library_of(cls) == library:
            return True
    return False


def fits_as_usual(model: Any, library: str) -> bool:
    """Tell whether a model is a classifier or regressor whose `fit` is its library's own."""
    cls = type(model)
    return "Ranker" not in cls.__name__ and _library_of(cls.fit) == library


def _library_of(class_or_function: Any) -> str:
    module: str = class_or_function.__module__
    library, _, _ = module.partition(".")
    return library


def examples(library: str, class_prefix: str, **params: Any) -> list[Any]:
    """Return a classifier and a regressor, such as `XGBClassifier` and `XGBRegressor`, if the library is installed."""
    if not importlib.util.find_spec(library):
        return []
    module = importlib.import_module(library)
    classifier = getattr(module, f"{class_prefix}Classifier")
    regressor = getattr(module, f"{class_prefix}Regressor")
    return [classifier(**params), regressor(**params)]


def synonyms_of(name: str, groups: Iterable[Collection[str]]) -> set[str]:
    """Return the group of synonyms that holds a name, or that name alone."""
    for group in groups:
        if name in group:
            return set(group)
    return {name}


def first_value(params: Mapping[str, Any], names: Iterable[str], default: Any = None) -> Any:
    """Return the value of the first of some parameters that is set to anything but None."""
    for name in names:
        if params.get(name) is not None:
            return params[name]
    return default


def without(params: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Return a copy of some parameters that lacks those with these names."""
    return {name: value for name, value in params.items() if name not in names}


def set_n_jobs(adapter: ModelAdapter, model: Any, count: int) -> None:
    """Set `n_jobs`, and any other name for it that would take precedence."""
    if "n_jobs" in model.get_params(deep=False):
        model.set_params(n_jobs=count)
        adapter.overrule_synonyms(model, {"n_jobs"})


def argument_names(function: Any) -> tuple[str, ...]:
    """Return the names of a function's arguments. `inspect.signature` would evaluate annotations, which may fail."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return ()
    n_arguments = code.co_argcount + code.co_kwonlyargcount
    return tuple(code.co_varnames[:n_arguments])


def takes_evaluation_set(model: Any) -> bool:
    """Tell whether `fit` has an `eval_set` argument. A subclass without one has to arrange its own early stopping."""
    return "eval_set" in argument_names(model.fit)


def switches_stopping_on(params: Mapping[str, Any], names: Iterable[str]) -> bool:
    """Tell whether any of the parameters with these names has a value that switches early stopping on."""
    return any(params.get(name) not in (None, 0, -1) for name in names)


def is_stopping_callback(callback: Any) -> bool:
    """Tell whether a callback of LightGBM or XGBoost stops a fit early."""
    return "EarlyStopping" in type(callback).__name__ and getattr(callback, "enabled", True)


def has_stopping_callback(params: Mapping[str, Any]) -> bool:
    """Tell whether any of the "callbacks" among some parameters stops a fit early."""
    callbacks = params.get("callbacks")
    if not callbacks:
        return False
    return any(is_stopping_callback(callback) for callback in callbacks)


def for_evaluation_set(params: Mapping[str, Any], new_names: Mapping[str, str]) -> dict[str, list[Any]]:
    """Return the fit parameters of a set of rows, in the form that `fit` takes for its only evaluation set.

    For example, `sample_weight=weights` becomes LightGBM's `eval_sample_weight=[weights]`.
    """
    return {new_name: [params[name]] for name, new_name in new_names.items() if name in params}


def refit_rounds(learnt: Mapping[str, float]) -> int:
    """Return the rounds for a refit, from the mean of the rounds at which the folds stopped."""
    return max(1, round(learnt["n_rounds"]))


def class_weights(class_weight: Any, classes: Any, counts: Any) -> Any:
    """Return the weight of each class under scikit-learn's `class_weight`, given their numbers of training rows."""
    if class_weight == "balanced":
        return counts.mean() / counts
    if not class_weight:
        return np.ones(len(classes))
    return np.array([class_weight.get(label, 1) for label in classes.tolist()], dtype=float)


def scaled_weights(params: Mapping[str, Any], factors: Any) -> Any:
    """Return the `sample_weight` among some fit parameters, multiplied by a factor for each row."""
    weights = params.get("sample_weight")
    return factors if weights is None else np.asarray(weights) * factors


def quantile(alpha: Any) -> Objective:
    """Return the objective of a model of one quantile."""
    if np.size(alpha) != 1:
        refuse("several quantiles at once", "a function of (model, X, y) that adds up their negated pinball losses")
    level = float(np.ravel(alpha)[0])
    is_median = level == 0.5
    return Objective({"name": "neg_mean_pinball_loss", "alpha": level}, is_required=not is_median)


def tweedie(power: Any) -> Objective:
    """Return the objective of a Tweedie model."""
    return Objective({"name": "neg_mean_tweedie_deviance", "power": float(power)})


def refuse_ranking() -> NoReturn:
    """Refuse to choose a metric for a ranker."""
    refuse("ranking", "a function of (model, X, y) that averages ndcg_score over the queries")


def refuse_survival() -> NoReturn:
    """Refuse to choose a metric for a model of censored times."""
    refuse("survival times", "a function of (model, X, y) that returns the concordance index")


def refuse(objective: str, advice: str) -> NoReturn:
    """Refuse to choose a metric for an objective. `advice` says what to pass as `scoring`."""
    raise ValueError(
        f'scoring="auto" has no metric for a model of {objective}, and R² would pick the wrong one. '
        f"Pass scoring= with {advice}."
    )
