"""The metrics and times by which trials can be compared, and the trials on their Pareto front."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tuner_core.contracts.result_fields import ResultFields
from tuner_core.trials.trial import TIMES, Trial
from tuner_core.views.tables import metric_names


class Measure(NamedTuple):
    """A metric or a time, as people read it.

    Attributes
    ----------
    name : str
        The name to show, such as "log_loss".
    column : str
        The trials' column that holds it, such as "test_neg_log_loss".
    sign : int
        What the column's values are multiplied by: -1 for a negated error, else 1.
    growth : mapping
        Empty unless there is a limit on the model's size. It then maps a trial's number to the size of its final model,
        divided by the mean size on the folds.
    """

    name: str
    column: str
    sign: int
    is_lower_better: bool
    growth: Mapping[int, float] = {}

    def value(self, trial: Trial) -> float:
        """Return a trial's mean, or under a limit on the model's size, the size of its final model."""
        growth = self.growth.get(trial.number, 1)
        value = growth * self.sign * trial.mean(self.column)
        return value + 0.0  # This turns -0.0 into 0.0.


def measures(result: ResultFields, all_times: bool = False) -> list[Measure]:
    """Return the metrics, the selecting one first, and then the times: those with a limit, unless `all_times`."""
    limited_columns = {limit.column for limit in result.limits}
    growth_by_column = {limit.column: limit.growth for limit in result.limits}

    metrics = []
    for name in dict.fromkeys([result.metric, *metric_names(result.trials)]):
        column = f"test_{name}"
        growth = growth_by_column.get(column, {})
        if is_negated_metric(result, name):
            metrics.append(Measure(name.removeprefix("neg_"), column, sign=-1, is_lower_better=True, growth=growth))
        else:
            metrics.append(Measure(name, column, sign=1, is_lower_better=False, growth=growth))

    times = []
    for column in TIMES:
        if all_times or column in limited_columns:
            times.append(Measure(column, column, sign=1, is_lower_better=True))
    return metrics + times


def other_measures(result: ResultFields) -> list[Measure]:
    """Return the `measures` besides the selecting metric."""
    return measures(result)[1:]


def is_negated_metric(result: ResultFields, name: str) -> bool:
    """Tell whether a metric's scores are errors with their sign turned."""
    if name == result.metric:
        return result.negated
    return name in result.negated_metrics


def pareto_front(trials: list[Trial], by: list[Measure]) -> list[Trial]:
    """Return the Pareto front of the complete trials, the best on the first measure first.

    A trial is left out if another is at least as good on every measure, and better on one.
    """
    complete = [trial for trial in trials if trial.status == "complete"]

    # The table has a row for each trial and a column for each measure. Higher is better, and NaN is worst.
    table = np.empty((len(complete), len(by)))
    for column, measure in enumerate(by):
        sign = -1 if measure.is_lower_better else 1
        table[:, column] = [sign * measure.value(trial) for trial in complete]
    table[np.isnan(table)] = -np.inf

    # `lexsort` goes by its last key first. In this order, only an earlier trial can beat a later one.
    sort_keys = -table.T[::-1]
    front_rows: list[int] = []
    for row in np.lexsort(sort_keys):
        front_so_far = table[front_rows]
        is_never_worse = (front_so_far >= table[row]).all(axis=1)
        is_once_better = (front_so_far > table[row]).any(axis=1)
        is_beaten = (is_never_worse & is_once_better).any()
        if not is_beaten:
            front_rows.append(int(row))
    return [complete[row] for row in front_rows]
