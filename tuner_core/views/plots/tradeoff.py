"""The plot of one metric against another."""

import math
from collections.abc import Sequence
from typing import Any

from tuner_core.basics.errors import unknown
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.trials.trial import Trial
from tuner_core.views.axes import literal, make_log, zoom
from tuner_core.views.plots.marks import scatter
from tuner_core.views.tradeoffs import Measure, front, measures


def tradeoff(result: ResultFields, ax: Any, metric: str | None = None) -> None:
    """Draw the selecting metric against another, with the trials that are unbeaten on both."""
    first, *others = measures(result, all_times=True)
    by_name = {name: one for one in others for name in (one.name, one.column.removeprefix("test_"))}
    if metric is not None and metric not in by_name:
        raise ValueError(unknown("metric to set against the first:", metric, {one.name for one in others}))
    limited = [one for one in others if any(limit.column == one.column for limit in result.limits)]
    second = (limited or others)[0] if metric is None else by_name[metric]

    def place(trials: Sequence[Trial]) -> list[float]:
        return [second.value(trial) for trial in trials]

    scores = scatter(result, ax, place)
    if best := front(result.trials, [first, second]):
        ax.plot(place(best), [first.value(trial) for trial in best], zorder=0, label="unbeaten on both")
    for limit in (one for one in result.limits if one.column == second.column):
        for bound in filter(math.isfinite, (limit.low, limit.high)):
            ax.axvline(bound * limit.sign * second.sign, color="tab:red", linestyle="--", linewidth=1, label="limit")
    values = place([one for one in result.trials if one.status != "failed"])
    if values and 0 < 30 * min(values) < max(values):
        make_log(ax, "x")
    ax.set_xlabel(_label(second))
    zoom(ax, result, scores)
    ax.legend(fontsize="small")


def _label(measure: Measure) -> str:
    return literal(f"{measure.name} (lower is better)" if measure.is_lower_better else measure.name)
