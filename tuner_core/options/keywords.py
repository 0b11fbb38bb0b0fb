"""Give `tune` its keywords, and answer a wrong keyword with the one that may be meant."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any, ParamSpec, Protocol, TypeVar, cast

from tuner_core.basics.errors import unknown_name_message
from tuner_core.options.definitions import DECLARATIONS

Keywords = ParamSpec("Keywords")
Returned = TypeVar("Returned", covariant=True)
Class = TypeVar("Class", bound=type)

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
        signature = inspect.signature(function)
        *positional, _ = signature.parameters.values()
        keywords = inspect.signature(options_class).parameters.values()
        checked: Any = _checking_keywords(function)
        checked.__signature__ = signature.replace(parameters=[*positional, *keywords])
        return cast("SearchFunction[Keywords, Returned]", checked)

    return decorate


def with_checked_keywords(cls: Class) -> Class:
    """Have a dataclass explain a wrong keyword, where Python would only refuse it."""
    cls.__init__ = _checking_keywords(cls.__init__)  # type: ignore[misc]
    return cls


def _checking_keywords(function: Callable[..., Returned]) -> Callable[..., Returned]:
    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Returned:
        options = kwargs.keys() - {"estimator", "X", "y", "config"}
        check_names(options, DECLARATIONS, "option")
        return function(*args, **kwargs)

    return checked
