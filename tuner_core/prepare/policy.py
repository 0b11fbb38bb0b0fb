"""What `tune` and `SearchCV` decide for the user. The drop-ins decide some of it as scikit-learn does."""

import secrets
from collections.abc import Sequence
from typing import Any

from tuner_core.config import Options
from tuner_core.model.folds import Folds
from tuner_core.model.responses import RESPONSE
from tuner_core.model.rows import Data
from tuner_core.model.scoring import Metric
from tuner_core.prepare import inputs, scorers, spaces, stopping
from tuner_core.prepare.finishing import Finishing, check_ensemble, threshold_use
from tuner_core.prepare.splitting.cv import CV
from tuner_core.prepare.splitting.layout import Layout, Rows, read_layout
from tuner_core.prepare.splitting.split import refuse_rare_classes
from tuner_core.registry import Registry
from tuner_core.space.space import Space


class Policy:
    """The choices that `prepare` leaves open: everything is seeded, and what could mislead is refused."""

    takes_several_models = True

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

    def layout(self, data: Data, groups: Any, models: Sequence[Any]) -> Layout:
        """Return what ties the rows together."""
        return read_layout(data.X, len(data), data.y, groups, self.options.time, models)

    def metrics(self, models: Sequence[Any], layout: Layout, registry: Registry) -> list[Metric]:
        """Return the metrics, the selecting one first."""
        scoring = self.options.scoring
        if self._chooses_metric():
            scoring = scorers.automatic(models, spaces.task_of(models), layout)
        metrics = scorers.make_metrics(scoring, registry)
        scorers.refuse_missing_score(metrics, models)
        return metrics

    def weigh_scores(self, data: Data, estimator: Any, metrics: Sequence[Metric]) -> Data:
        """Hand the weights to the metrics."""
        return inputs.weigh_scores(data, metrics)

    def check_search(
        self, cv: CV, train: Rows, test: Rows | None, folds: Folds, models: Sequence[Any], metrics: Sequence[Metric]
    ) -> None:
        """Refuse a search whose scores would mislead."""
        task = spaces.task_of(models)
        for metric in metrics:
            scorers.refuse_bare_metric(metric, train.data)
        scorers.refuse_loss(metrics[0], train.data, task)
        if train.data.weights is not None:
            inputs.refuse_unweighted(train.data, models, metrics, task)
        if self._chooses_metric() or isinstance(cv.splitter, int):  # else both were the user's own choice
            refuse_rare_classes(train.layout, test.layout if test else None, folds, metrics[0].standard or "")

    def finishing(self, train: Rows, folds: Folds, models: Sequence[Any], metric: Metric) -> Finishing:
        """Check what is to follow the search, and return what that needs."""
        is_ensemble = self.options.refit == "ensemble"
        if is_ensemble:
            check_ensemble(train, models, metric)
        threshold = threshold_use(self.options, train, folds, models, metric, not self._chooses_metric())
        return Finishing(threshold, [RESPONSE] if is_ensemble or threshold else [])

    def with_stops(self, folds: Folds, cv: CV, train: Rows, models: Sequence[Any], space: Space) -> Folds:
        """Return the folds, with rows set aside if a booster may stop early."""
        return stopping.with_stops(folds, cv, train, models, space)

    def _chooses_metric(self) -> bool:
        return spaces.is_auto(self.options.scoring)
