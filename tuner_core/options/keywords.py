"""Give `tune` and `SearchCV` their keywords, and answer a wrong keyword with the one that may be meant."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast

from tuner_core.basics.errors import unknown_name_message
from tuner_core.options.definitions import DECLARATIONS

Keywords = ParamSpec("Keywords")
Returned = TypeVar("Returned", covariant=True)

# What Optuna and scikit-learn call our options.
_HINTS = {
    "n_jobs": 'All cores are used by default. For fewer, write backend={"name": "joblib", "n_jobs": 2}.',
    "n_iter": "The number of candidates is n_trials.",
    "seed": "The seed is random_state.",
    "timeout": "Seconds for the whole search are time_budget, and for one fit, fit_timeout.",
    "address": 'A cluster\'s address goes under [backend], with name = "dask".',
    "storage": "The file to resume from is store.",
    "gap": 'A gap belongs to the folds, as in cv={"name": "time_series", "gap": 7}.',
    "pruner": "Trials are dropped by the scheduler.",
    "callbacks": "To observe a search, give an object with a tuner_event hook in plugins.",
    "direction": "Higher scores are always better, so give scoring a negated error.",
    "param_grid": "The parameters to search are the space.",
    "param_distributions": "The parameters to search are the space.",
    "verbose": "The bar is shown by progress.",
    "show_progress_bar": "The bar is shown by progress.",
}


class SearchFunction(Protocol[Keywords, Returned]):
    """The type of `tune`, from which editors and type checkers read its keywords."""

    def __call__(
        self, estimator: Any, space: Any, X: Any, y: Any = None, *_: Keywords.args, **options: Keywords.kwargs
    ) -> Returned:
        """Run a search."""


def check_names(given: Iterable[str], known: Collection[str], what: str) -> None:
    """Refuse the first name that isn't known. `what` says what kind of name it is, such as "option"."""
    for name in given:
        if name in known:
            continue
        if name in _HINTS:
            raise ValueError(f"Unknown {what} {name!r}. {_HINTS[name]}")
        raise ValueError(unknown_name_message(what, name, known))


def with_keywords_of(
    options_class: Callable[Keywords, Any],
) -> Callable[[Callable[..., Returned]], SearchFunction[Keywords, Returned]]:
    """Return a decorator that shows the fields of a dataclass in place of a function's `**options`."""

    def decorate(function: Callable[..., Returned]) -> SearchFunction[Keywords, Returned]:
        wrapper = _with_parameters_of(options_class, function)
        return cast("SearchFunction[Keywords, Returned]", wrapper)

    return decorate


def with_arguments_of(
    options_class: Callable[Keywords, Any],
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, Keywords], None]]:
    """Return a decorator that shows the fields of a dataclass in place of a constructor's `*args, **kwargs`."""
    return functools.partial(_with_parameters_of, options_class)


def _with_parameters_of(options_class: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """Wrap a function so that its signature ends in the class's parameters, and a wrong keyword is explained."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        options = kwargs.keys() - {"estimator", "X", "y", "config"}  # `space` is declared as an option.
        check_names(options, DECLARATIONS, "option")
        return function(*args, **kwargs)

    signature = inspect.signature(function)
    parameters = [
        parameter for parameter in signature.parameters.values() if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    ]
    parameters += inspect.signature(options_class).parameters.values()
    wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return wrapper
