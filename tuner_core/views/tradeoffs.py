"""The several measures of a search's trials, and the trials that trade them best."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tuner_core.contracts.result_fields import ResultFields
from tuner_core.trials.trial import TIMES, Trial
from tuner_core.views.tables import metric_names


class Measure(NamedTuple):
    """A metric or a time, by the name that people know it by. Multiplied by `sign`, a column's values read that way."""

    name: str
    column: str
    sign: int
    is_lower_better: bool
    growth: Mapping[int, float] = {}

    def value(self, trial: Trial) -> float:
        """Return a trial's mean, or its final model's value if that is what a limit goes by."""
        return self.growth.get(trial.number, 1) * self.sign * trial.mean(self.column) + 0.0


def measures(result: ResultFields, all_times: bool = False) -> list[Measure]:
    """Return the metrics, the selecting one first, and then the times that have a limit."""
    found, limited = [], {limit.column: limit.growth for limit in result.limits}
    for name in dict.fromkeys([result.metric, *metric_names(result.trials)]):
        column, is_negated = f"test_{name}", is_negated_metric(result, name)
        shown = name.removeprefix("neg_") if is_negated else name
        found.append(Measure(shown, column, -1 if is_negated else 1, is_negated, limited.get(column, {})))
    return found + [Measure(one, one, 1, True) for one in TIMES if all_times or one in limited]


def is_negated_metric(result: ResultFields, name: str) -> bool:
    """Tell whether a metric's scores are errors with their sign turned."""
    return result.negated if name == result.metric else name in result.negated_metrics


def front(trials: list[Trial], by: list[Measure]) -> list[Trial]:
    """Return the complete trials that no other equals or beats on every measure and beats on one, the best first."""
    complete = [trial for trial in trials if trial.status == "complete"]
    signs = [-1 if one.is_lower_better else 1 for one in by]
    table = np.array([[one.value(trial) for one in by] for trial in complete]).reshape(-1, len(by)) * signs
    table[np.isnan(table)] = -np.inf
    kept: list[int] = []
    for row in np.lexsort(-table.T[::-1]):  # in this order, only an earlier trial can beat a later one
        if not ((table[kept] >= table[row]).all(axis=1) & (table[kept] > table[row]).any(axis=1)).any():
            kept.append(int(row))
    return [complete[row] for row in kept]
