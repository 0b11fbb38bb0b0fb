"""Model adapters, which say what is particular to one library's models, and how a search finds a model's adapter."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from sklearn import base

from tuner_core.adapters.curves import Curve


class FitArguments(NamedTuple):
    """What a model's `fit` would be called with, after any steps before it. `params` holds any `sample_weight`."""

    X: Any
    y: Any
    params: dict[str, Any]


class Objective(NamedTuple):
    """The metric that a model is trained for.

    Attributes
    ----------
    scoring : str, mapping or scorer
        A scorer's name, a mapping of "name" and its arguments, or a scorer. Models that are trained for the same
        metric must give values that compare equal.
    is_required : bool
        Whether R² or accuracy would pick the wrong model, as for a quantile. If a search's candidates have different
        objectives, it falls back on R² or accuracy, but raises an error if any of the objectives is required.
    """

    scoring: Any
    is_required: bool = False


class Boosting(NamedTuple):
    """How a booster adds rounds. The first n rounds of a longer fit must equal a fit of n rounds.

    Attributes
    ----------
    rounds, rate : str
        The parameters for the number of rounds, and for the learning rate.
    least_rounds : int
        With fewer rounds than this, the model takes other defaults, so a longer fit can't stand for it.
    stops_by_itself : bool
        Whether it finds its own rounds. If not, the adapter needs `fit_along_curve`.
    """

    rounds: str
    rate: str
    least_rounds: int = 1
    stops_by_itself: bool = False


class ModelAdapter:
    """Tells a search how one library's models differ from scikit-learn's. Override `applies`, and what you need.

    An adapter keeps no state, and travels to the workers. `params` are always the fit parameters meant for the model.

    Attributes
    ----------
    evaluation_parameters : tuple of str
        The fit parameters by which a user brings rows to stop by.
    picks_own_rows : bool
        Whether a model that stops early sets rows aside by itself. The search then steps in only for groups or time.
    needs_rows_to_stop_by : bool
        Whether a model that asks to stop early fails without such rows.
    weighs_classes_by_code : bool
        Whether the keys of `class_weight` are the classes' places, 0, 1 and so on, in place of their labels.
    offset_parameter : str or None
        The fit parameter that adds to each row's raw prediction.
    """

    evaluation_parameters: tuple[str, ...] = ()
    picks_own_rows = False
    needs_rows_to_stop_by = False
    weighs_classes_by_code = False
    offset_parameter: str | None = None

    def applies(self, model: Any) -> bool:
        """Tell whether this adapter is for a model. Every estimator comes here, so don't import a library to tell."""
        return False

    def examples(self) -> Sequence[Any]:
        """Return a few small models, if the library is installed, for `check_shortcut` to try."""
        return ()

    def clone(self, model: Any) -> Any:
        """Return an unfitted copy."""
        return base.clone(model)

    def parameter_names(self, model: Any) -> Collection[str] | None:
        """Return every name that the model understands, if `set_params` would also accept a misspelt one."""
        return None

    def synonyms(self, model: Any, name: str) -> set[str]:
        """Return all names of one parameter, including `name`."""
        return {name}

    def overrule_synonyms(self, model: Any, names: Collection[str]) -> None:
        """Give the value of each parameter in `names` to its synonyms in the model, so that none can override it."""
        params = model.get_params(deep=False)
        for name in params.keys() & names:
            other_names = self.synonyms(model, name).difference(names)
            overruled = params.keys() & other_names
            if overruled:
                model.set_params(**dict.fromkeys(overruled, params[name]))

    def set_threads(self, model: Any, count: int) -> None:
        """Make an unfitted model fit and predict on so many threads, if it ignores the limits of threadpoolctl."""

    def has_usual_score(self, model: Any) -> bool:
        """Tell whether a `score` method of the library's own is just accuracy or R²."""
        return False

    def objective(self, model: Any, tuned: Collection[str]) -> Objective | None:
        """Return the metric for `scoring="auto"`, or None for the usual one. Raise a ValueError if none will do.

        `tuned` has the names of the tuned parameters. The model's own come without the prefix of its pipeline step,
        and the names of other steps' parameters all contain "__".
        """
        return None

    def queries(self, model: Any, X: Any, params: Mapping[str, Any]) -> Any:
        """Return each row's query, if the model ranks the rows within queries. No split then divides one."""
        return None

    def events(self, model: Any, y: Any) -> Any:
        """Return whether each row's event was seen, if the model reads that from y, as a survival model does.

        If the events are rare, they are spread over the folds.
        """
        return None

    def fit_params(self, model: Any, params: dict[str, Any]) -> dict[str, Any]:
        """Return the parameters for one fit, with a copy of anything that it would spoil for the next."""
        return params

    def predict_with_offsets(self, model: Any, method: str, X: Any, offsets: Any) -> Any:
        """Return what a method such as `predict_proba` should give for rows with these values of `offset_parameter`."""
        raise NotImplementedError(f"No adapter adds offsets to the predictions of {type(model).__name__}.")

    def stops_early(self, model: Any, params: Mapping[str, Any], n_rows: int) -> bool:
        """Tell whether a fit on so many rows asks to stop early, and the user has brought no rows to do so by."""
        return False

    def most_rounds(self, model: Any) -> tuple[str, int] | None:
        """Return the parameter that ends a fit which doesn't stop early, and its value."""
        return None

    def fit_with_stopping(self, model: Any, train: FitArguments, stop: FitArguments) -> dict[str, float]:
        """Fit a model in place, stopping by the rows `stop`. It is scored as this leaves it.

        Return "n_rounds", the rounds that it was left with, and any other figures that its refit will need.
        """
        raise NotImplementedError

    def boosting(self, model: Any, params: Mapping[str, Any]) -> Boosting | None:
        """Say how a model adds rounds, so that a search of large data needn't fit it once for each number of them."""
        return None

    def fit_along_curve(
        self, model: Any, train: FitArguments, validation: FitArguments, curve: Curve, kept: dict[str, Any]
    ) -> None:
        """Fit a model for as long as the curve `goes_on`. Leave it predicting as a fit of its `best_rounds` would.

        `kept` is a cache for work such as binning: later fits on the very same rows may be given the same dict.
        """
        raise NotImplementedError

    def prepare_refit(
        self, model: Any, params: dict[str, Any], learnt: Mapping[str, float], fold_rows: int, all_rows: int
    ) -> dict[str, Any]:
        """Change an unfitted model so that it trains as its folds did, and return its fit parameters.

        `fold_rows` and `all_rows` count a fold's training rows and the refit's, in case the defaults depend on them.
        `learnt` has the means of what `fit_with_stopping` returned, and is empty if the folds didn't stop early.
        """
        return params


_DEFAULT_ADAPTER = ModelAdapter()
_in_use: ContextVar[Sequence[ModelAdapter]] = ContextVar("adapters", default=())


@contextmanager
def using_adapters(adapters: Sequence[ModelAdapter]) -> Iterator[None]:
    """Use these adapters in this thread, within the block. Each model gets the first that applies to it."""
    token = _in_use.set(adapters)
    try:
        yield
    finally:
        _in_use.reset(token)


def adapters_in_use() -> Sequence[ModelAdapter]:
    """Return the adapters of the present search."""
    return _in_use.get()


def adapter_of(model: Any) -> ModelAdapter:
    """Return a model's adapter in the search that is running.

    Parameters
    ----------
    model : estimator
        Any part of a candidate.

    Returns
    -------
    ModelAdapter
        For a model that has none, one that does as scikit-learn does.
    """
    for adapter in adapters_in_use():
        if adapter.applies(model):
            return adapter
    return _DEFAULT_ADAPTER


def has_adapter(model: Any) -> bool:
    """Tell whether some adapter applies to a model."""
    return adapter_of(model) is not _DEFAULT_ADAPTER
