"""Turn `limits` into bounds on the columns that trials record, and add the metrics that these need."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from tuner_core.config import Options
from tuner_core.errors import unknown
from tuner_core.model.scoring import Metric
from tuner_core.prepare.scorers import named_metrics
from tuner_core.registry import Registry
from tuner_core.trials import TIMES, Limit
from tuner_core.values import is_number


def make_limits(options: Options, metrics: Sequence[Metric], registry: Registry) -> tuple[list[Limit], list[Metric]]:
    """Return the limits, and the metrics with any that only a limit names. An error may be named without "neg_"."""
    limits, metrics = list[Limit](), list(metrics)
    if options.limits and options.refit == "ensemble":
        raise ValueError('An ensemble might break limits that its members keep: drop limits or refit="ensemble".')
    for name, bounds in (options.limits or {}).items():
        low, high = _ends(name, bounds)
        if name in TIMES:
            limits.append(Limit(name, name, 1, low, high))
            continue
        own, offered = [metric.name for metric in metrics], registry.catalogue("scorer")
        found = next((one for names in (own, offered) for one in (name, f"neg_{name}") if one in names), None)
        if found is None:
            known = [one.removeprefix("neg_") for one in (*own, *offered)]
            raise ValueError(unknown("metric in limits:", name, {*known, *TIMES}))
        if found == name and name.startswith("neg_") and (low > 0 or 0 < high < math.inf):
            raise ValueError(f"{name} is never above 0: put the limit on {name.removeprefix('neg_')!r} instead.")
        if found not in own:
            metrics += named_metrics([(found, found)], registry)
        # A bound is meant as the summary shows the metric, where an error has its natural sign.
        metric = next(one for one in metrics if one.name == found)
        is_error = found != name or (metric.is_negated and not name.startswith("neg_"))
        if is_error and metric.standard and (high < 0 or -math.inf < low < 0):
            raise ValueError(f"The limit on {name!r} bounds an error, which is never below 0: give a positive max.")
        limits.append(Limit(name, f"test_{found}", -1 if is_error else 1, low, high))
    return limits, metrics


def _ends(name: Any, bounds: Any) -> tuple[float, float]:
    is_valid = isinstance(bounds, Mapping) and bounds and bounds.keys() <= {"min", "max"}
    if not is_valid or not all(is_number(end) and not math.isnan(end) for end in bounds.values()):
        raise ValueError(
            f'The limit on {name!r} must be like {{"min": 0.9}} or {{"max": 20000}}, not {bounds!r:.80}. '
            "Sizes are in bytes, and times in seconds."
        )
    low, high = float(bounds.get("min", -math.inf)), float(bounds.get("max", math.inf))
    if low > high:
        raise ValueError(f"The limit on {name!r} has a min above its max: swap them.")
    return low, high
