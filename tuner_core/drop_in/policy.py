"""Prepare a search as scikit-learn would: its candidates, unseeded, unshuffled and refusing little."""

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
    """The drop-ins' choices.

    Parameters
    ----------
    make_metrics : callable
        Returns the metrics in the user's order, given the registry.
    refit : bool, str or callable
        scikit-learn's option, which says what picks the winner.
    """

    takes_several_models = False

    def __init__(self, options: Options, make_metrics: Callable[[Registry], list[Metric]], refit: Any) -> None:
        super().__init__(options)
        self._make_metrics, self._refit = make_metrics, refit

    @property
    def pins_threads(self) -> bool:
        """Whether there may be workers. Without them, fits use the threads that they would in scikit-learn."""
        return bool(self.options.backend != "serial")

    def seed(self) -> None:
        """Seed nothing."""

    def take_weights(self, params: dict[str, Any]) -> None:
        """Leave `sample_weight` among the fit parameters."""

    def check_space(self, estimator: Any, space: Space) -> None:
        """Accept any name that the estimator accepts."""

    def features(self, registry: Registry) -> list[Any]:
        """Return only those that add to the report."""
        return [feature for feature in super().features(registry) if feature.serves_drop_ins]

    def variants(self, estimator: Any, space: Space) -> list[Any]:
        """Return none, as the adapters have no say in the metric or the folds."""
        return []

    def queries(self, data: Data, params: Mapping[str, Any], models: Sequence[Any]) -> None:
        """Leave queries to the user's groups and splitter."""

    def offsets(self, data: Data, models: Sequence[Any], metrics: Sequence[Metric]) -> None:
        """Add nothing to the predictions."""

    def layout(self, data: Data, groups: Any, models: Sequence[Any]) -> Layout:
        """Return the groups and the classes, and no time."""
        return read_plain_layout(len(data), data.y, groups, spaces.task_of(models))

    def metrics(self, models: Sequence[Any], space: Space, layout: Layout, registry: Registry) -> list[Metric]:
        """Return the metrics, the one that `refit` names first."""
        return sorted(self._make_metrics(registry), key=lambda metric: metric.name != self._refit)

    def weigh_scores(self, data: Data, estimator: Any, metrics: Sequence[Metric]) -> Data:
        """Hand the weights to each metric that names them, and warn of the others."""
        if routing_enabled() or data.fit_params.get("sample_weight") is None:
            return data
        score_params: dict[str, Mapping[str, Any]] = {}
        for metric in metrics:
            if scorers.scikit_learn_weights(metric, estimator):
                score_params[metric.name] = {"sample_weight": data.fit_params["sample_weight"]}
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
        is_unseeded = not is_count(getattr(cv.splitter, "random_state", 0), 0)
        if self.options.store and is_unseeded and getattr(cv.splitter, "shuffle", True):
            raise ValueError("store= needs folds that repeat: give the splitter a whole number as its random_state.")
        if not callable(self._refit) and (self._refit or len(metrics) == 1):
            scorers.refuse_loss(metrics[0], train.data, spaces.task_of(models))

    def with_stops(self, folds: Folds, cv: CVOption, train: Dataset, models: Sequence[Any]) -> Folds:
        """Set no rows aside."""
        return folds


class Listed:
    """The sampler that proposes scikit-learn's candidates."""

    def __init__(self, listed: list[Params]) -> None:
        self._listed = listed

    def count(self, space: Space) -> int:
        """Return the number of candidates."""
        return len(self._listed)

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: Any) -> Iterator[Params]:
        """Return them all as one batch."""
        return iter(() if history else self._listed)

    def space(self) -> list[dict[str, Choice]]:
        """Return a space that holds the candidates."""
        alternatives: dict[tuple[str, ...], dict[str, dict[int, Any]]] = {}
        for params in self._listed:
            values = alternatives.setdefault(tuple(sorted(params)), {})
            for name, value in params.items():
                if holds_ranges(value):
                    raise ValueError(f"{name!r} has a range inside a value, which only tune and SearchCV take.")
                values.setdefault(name, {})[id(value)] = value
        return [{name: Choice(seen.values()) for name, seen in one.items()} for one in alternatives.values()]
