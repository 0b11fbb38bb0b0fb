"""Prepare a search as scikit-learn would: with its candidates, nothing seeded or shuffled, and few checks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tuner_core.basics.values import is_count
from tuner_core.hooks.registry import Registry
from tuner_core.model.folds import Folds
from tuner_core.model.routing import routing_enabled
from tuner_core.model.rows import Data
from tuner_core.model.scoring import Metric
from tuner_core.options.definitions import Options
from tuner_core.prepare import scorers, spaces
from tuner_core.prepare.policy import Policy
from tuner_core.prepare.splitting.cv import CVOption
from tuner_core.prepare.splitting.layout import Dataset, Layout, read_plain_layout
from tuner_core.process.fit_warnings import warn
from tuner_core.space.dimensions import Choice
from tuner_core.space.nested import holds_ranges
from tuner_core.space.space import Params, Space
from tuner_core.trials.trial import Trial


class ScikitLearnPolicy(Policy):
    """Does as scikit-learn does, wherever `tune` would prepare a search in another way.

    Parameters
    ----------
    options : Options
        The drop-in's parameters, as Tuner's options.
    make_metrics : callable
        Returns the metrics in the user's order, given the registry.
    refit : bool, str or callable
        scikit-learn's option, which says what picks the winner.
    """

    takes_several_models = False
    tries_every_candidate = True

    def __init__(self, options: Options, make_metrics: Callable[[Registry], list[Metric]], refit: Any) -> None:
        super().__init__(options)
        self._make_metrics = make_metrics
        self._refit = refit

    @property
    def pins_threads(self) -> bool:
        """Whether each fit keeps to one thread. Without workers, it uses as many as it would in scikit-learn."""
        return bool(self.options.backend != "serial")

    def seed(self) -> None:
        """Seed nothing."""

    def take_weights(self, params: dict[str, Any]) -> None:
        """Leave `sample_weight` among the fit parameters."""

    def check_space(self, estimator: Any, space: Space) -> None:
        """Accept any name that the estimator accepts."""

    def features(self, registry: Registry) -> list[Any]:
        """Return only the features that have `serves_drop_ins`, which do no more than add to the report."""
        return [feature for feature in super().features(registry) if feature.serves_drop_ins]

    def variants(self, estimator: Any, space: Space) -> list[Any]:
        """Return no models to ask the adapters about, as adapters have no say in a drop-in's metric or folds."""
        return []

    def queries(self, data: Data, params: Mapping[str, Any], models: Sequence[Any]) -> None:
        """Leave queries to the user's groups and splitter."""

    def offsets(self, data: Data, models: Sequence[Any], metrics: Sequence[Metric]) -> None:
        """Add nothing to the predictions."""

    def layout(self, data: Data, groups: Any, models: Sequence[Any]) -> Layout:
        """Return the groups and the classes, and no time."""
        return read_plain_layout(len(data), data.y, groups, spaces.task_of(models))

    def metrics(self, models: Sequence[Any], space: Space, layout: Layout, registry: Registry) -> list[Metric]:
        """Return the metrics. If `refit` names one of them, that one comes first."""
        metrics = self._make_metrics(registry)
        return sorted(metrics, key=lambda metric: metric.name != self._refit)

    def weigh_scores(self, data: Data, estimator: Any, metrics: Sequence[Metric]) -> Data:
        """Hand the weights to each metric that takes them, and warn of the others."""
        weights = data.fit_params.get("sample_weight")
        if routing_enabled() or weights is None:
            return data

        score_params: dict[str, Mapping[str, Any]] = {}
        for metric in metrics:
            if scorers.scikit_learn_weights(metric, estimator):
                score_params[metric.name] = {"sample_weight": weights}
            else:
                warn(f"The scoring {metric.name}={metric.scorer} does not support sample_weight, so it is unweighted.")
        return replace(data, score_params=score_params)

    def check_search(
        self,
        cv: CVOption,
        train: Dataset,
        test: Dataset | None,
        folds: Folds,
        models: Sequence[Any],
        metrics: Sequence[Metric],
    ) -> None:
        """Refuse folds that a store could never match, and a loss that would pick the worst model."""
        # A splitter without `random_state` draws nothing. One without `shuffle`, such as ShuffleSplit, always draws.
        random_state = getattr(cv.splitter, "random_state", 0)
        shuffles = getattr(cv.splitter, "shuffle", True)
        is_seeded = is_count(random_state, least=0)
        if self.options.store and shuffles and not is_seeded:
            raise ValueError("store= needs folds that repeat: give the splitter a whole number as its random_state.")

        if callable(self._refit):
            return
        first_metric_selects = self._refit or len(metrics) == 1
        if first_metric_selects:
            scorers.refuse_loss(metrics[0], train.data, spaces.task_of(models))

    def with_stops(self, folds: Folds, cv: CVOption, train: Dataset, models: Sequence[Any]) -> Folds:
        """Set no rows aside for early stopping."""
        return folds


class Listed:
    """The sampler that proposes a fixed list of candidates: those that scikit-learn would try."""

    def __init__(self, candidates: list[Params]) -> None:
        self._candidates = candidates

    def count(self, space: Space) -> int:
        """Return the number of candidates."""
        return len(self._candidates)

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: Any) -> Iterator[Params]:
        """Return all the candidates as the first batch, and none after that."""
        if history:
            return iter(())
        return iter(self._candidates)

    def space(self) -> list[dict[str, Choice]]:
        """Return a space that holds the candidates, with an alternative for each set of parameter names."""
        # Each parameter's values are kept by their `id`, because they may not be hashable.
        alternatives_by_names: dict[tuple[str, ...], dict[str, dict[int, Any]]] = {}
        for params in self._candidates:
            names = tuple(sorted(params))
            values_by_name = alternatives_by_names.setdefault(names, {})
            for name, value in params.items():
                if holds_ranges(value):
                    raise ValueError(f"{name!r} has a range inside a value, which only tune and SearchCV take.")
                values_by_id = values_by_name.setdefault(name, {})
                values_by_id[id(value)] = value

        alternatives = []
        for values_by_name in alternatives_by_names.values():
            alternative = {name: Choice(values_by_id.values()) for name, values_by_id in values_by_name.items()}
            alternatives.append(alternative)
        return alternatives
