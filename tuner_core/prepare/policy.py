"""What `tune` and `SearchCV` decide for the user. The drop-ins decide some of it as scikit-learn does."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from tuner_core.hooks.registry import Registry
from tuner_core.model.folds import Folds
from tuner_core.model.rows import Data
from tuner_core.model.scoring import Metric
from tuner_core.options.definitions import Options
from tuner_core.prepare import inputs, objectives, row_arguments, scorers, spaces, stopping
from tuner_core.prepare.splitting.cv import CVOption
from tuner_core.prepare.splitting.layout import Dataset, Layout, read_layout
from tuner_core.prepare.splitting.refusals import refuse_rare_classes
from tuner_core.space.space import Space


class Policy:
    """The choices that `prepare` leaves open: everything is seeded, and what could mislead is refused."""

    takes_several_models = True  # The estimator may be a list of models to choose among.
    tries_every_candidate = False  # A search whose candidates all fail alike ends early.

    def __init__(self, options: Options) -> None:
        self.options = options

    @property
    def pins_threads(self) -> bool:
        """Whether fits in this process keep to one thread, so that they equal those in workers."""
        return True

    def seed(self) -> int | None:
        """Return the seed of the search."""
        if self.options.random_state is not None:
            return int(self.options.random_state)
        if self.options.store:
            raise ValueError("store= needs a random_state, or the same call could never resume.")
        return secrets.randbits(32)

    def take_weights(self, params: dict[str, Any]) -> Any:
        """Remove and return the fit parameter that weights both the model and the scores."""
        return params.pop("sample_weight", None)

    def check_space(self, estimator: Any, space: Space) -> None:
        """Refuse parameter names that the estimator would accept and then ignore."""
        spaces.refuse_typos(estimator, space)

    def features(self, registry: Registry) -> list[Any]:
        """Return the features, in the order of calling. Refuse an option whose feature is missing."""
        options = self.options
        # `provider` raises an error if no plugin offers the feature.
        if options.limits:
            registry.provider("feature", "limits")
        if options.refit == "ensemble":
            registry.provider("feature", "ensemble")
        if options.threshold and options.threshold != "auto":
            registry.provider("feature", "threshold")
        return sorted(registry.make_all("feature"), key=lambda feature: feature.order)

    def variants(self, estimator: Any, space: Space) -> list[Any]:
        """Return the models that adapters are asked about."""
        return spaces.variants(estimator, space)

    def queries(self, data: Data, params: Mapping[str, Any], models: Sequence[Any]) -> Any:
        """Return a ranker's queries, which are kept whole as groups are."""
        return row_arguments.find_queries(models, data.X, params)

    def offsets(self, data: Data, models: Sequence[Any], metrics: Sequence[Metric]) -> Any:
        """Return the fit parameter that must be added to the predictions too, if there is one."""
        has_test = self.options.test is not None
        return row_arguments.find_offsets(models, data.fit_params, metrics, has_test)

    def layout(self, data: Data, groups: Any, models: Sequence[Any]) -> Layout:
        """Return each row's group, time and class, which splitting must respect."""
        events = row_arguments.find_events(models, data.y)  # Only a survival model has events.
        return read_layout(data.X, len(data), data.y, groups, self.options.time, models, events)

    def metrics(self, models: Sequence[Any], space: Space, layout: Layout, registry: Registry) -> list[Metric]:
        """Return the metrics, the selecting one first."""
        scoring = self.options.scoring
        if self._chooses_metric():
            scoring = objectives.automatic_scoring(models, space.dimensions, layout)
        metrics = scorers.make_metrics(scoring, registry)
        scorers.refuse_missing_score(metrics, models)
        return metrics

    def weigh_scores(self, data: Data, estimator: Any, metrics: Sequence[Metric]) -> Data:
        """Hand the weights to the metrics."""
        return inputs.weigh_scores(data, metrics)

    def check_search(
        self,
        cv: CVOption,
        train: Dataset,
        test: Dataset | None,
        folds: Folds,
        models: Sequence[Any],
        metrics: Sequence[Metric],
    ) -> None:
        """Refuse a search whose scores would mislead."""
        task = spaces.task_of(models)
        selecting = metrics[0]
        for metric in metrics:
            scorers.refuse_bare_metric(metric, train.data)
        scorers.refuse_loss(selecting, train.data, task)
        objectives.refuse_backward_labels(models, train.layout, selecting)
        if train.data.weights is not None:
            inputs.refuse_unweighted(train.data, models, metrics, task)

        # Rare classes aren't refused if the user chose both the metric and the splitter.
        chooses_splitter = isinstance(cv.splitter, int)  # Given only a number of folds, Tuner chooses how to split.
        if self._chooses_metric() or chooses_splitter:
            test_layout = None if test is None else test.layout
            refuse_rare_classes(train.layout, test_layout, folds, metric=selecting.standard or "")

    def with_stops(self, folds: Folds, cv: CVOption, train: Dataset, models: Sequence[Any]) -> Folds:
        """Return the folds, with rows set aside if a model may stop early."""
        return stopping.with_stops(folds, cv, train, models)

    def _chooses_metric(self) -> bool:
        return spaces.is_auto(self.options.scoring)
