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


def comes_from(model: Any, library: str, *names: str) -> bool:
    """Tell whether a model's class, or a parent of it, belongs to a library, and has one of any `names`."""
    for cls in type(model).__mro__:
        if (not names or cls.__name__ in names) and cls.__module__.partition(".")[0] == library:
            return True
    return False


def examples(library: str, family: str, **params: Any) -> list[Any]:
    """Return a library's classifier and regressor, or none if it isn't installed."""
    if not importlib.util.find_spec(library):
        return []
    module = importlib.import_module(library)
    return [getattr(module, family + task)(**params) for task in ("Classifier", "Regressor")]


def group_of(name: str, groups: Iterable[Collection[str]]) -> set[str]:
    """Return the group of synonyms that holds a name, or that name alone."""
    return set(next((group for group in groups if name in group), [name]))


def first_value(params: Mapping[str, Any], names: Iterable[str], default: Any = None) -> Any:
    """Return the value of the first of some parameters that is set."""
    return next((params[name] for name in names if params.get(name) is not None), default)


def set_n_jobs(adapter: ModelAdapter, model: Any, count: int) -> None:
    """Set `n_jobs`, and any other name that would beat it."""
    if "n_jobs" in model.get_params(deep=False):
        model.set_params(n_jobs=count)
        adapter.overrule_synonyms(model, {"n_jobs"})


def fits_as_usual(model: Any, library: str) -> bool:
    """Tell whether a model is a classifier or regressor whose `fit` is its library's own."""
    return "Ranker" not in type(model).__name__ and type(model).fit.__module__.partition(".")[0] == library


def takes_evaluation_set(model: Any) -> bool:
    """Tell whether `fit` names an `eval_set`. A subclass whose `fit` doesn't sees to its own early stopping."""
    return "eval_set" in argument_names(model.fit)


def argument_names(function: Any) -> tuple[str, ...]:
    """Return the arguments that a function names. A signature would evaluate its annotations, which may fail."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return () if code is None else code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def is_patient(params: Mapping[str, Any], names: Iterable[str]) -> bool:
    """Tell whether any of the parameters that switch early stopping on does so."""
    return any(params.get(name) not in (None, 0, -1) for name in names)


def is_stopper(callback: Any) -> bool:
    """Tell whether a callback of LightGBM or XGBoost stops a fit early."""
    return "EarlyStopping" in type(callback).__name__ and getattr(callback, "enabled", True)


def class_weights(class_weight: Any, classes: Any, counts: Any) -> Any:
    """Return the weight of each class under scikit-learn's `class_weight`, given their numbers of training rows."""
    if class_weight == "balanced":
        return counts.mean() / counts
    return np.array([(class_weight or {}).get(label, 1) for label in classes.tolist()], dtype=float)


def weighted(params: Mapping[str, Any], factors: Any) -> Any:
    """Return the rows' weights multiplied by a factor for each row."""
    weights = params.get("sample_weight")
    return factors if weights is None else np.asarray(weights) * factors


def quantile(alpha: Any) -> Objective:
    """Return the objective of a model of one quantile."""
    if np.size(alpha) != 1:
        refuse("several quantiles at once", "a function of (model, X, y) that adds up their negated pinball losses")
    level = float(np.ravel(alpha)[0])
    return Objective({"name": "neg_mean_pinball_loss", "alpha": level}, is_required=level != 0.5)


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
    """Refuse to choose a metric for an objective."""
    raise ValueError(
        f'scoring="auto" has no metric for a model of {objective}, and R² would pick the wrong one. '
        f"Pass scoring= with {advice}."
    )
