"""Parameters and scores as short texts."""

import bisect
import math
from typing import Any

from tuner_core.basics.values import as_text, printable
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.trials.trial import MODEL, Trial


def show_value(value: Any, width: int = 40) -> str:
    """Return a parameter's value in a few characters."""
    text = printable(f"{value:.4g}" if isinstance(value, float) and not value.is_integer() else as_text(value))
    return cut(text, width)


def show_param(result: ResultFields, trial: Trial, name: str, width: int = 40) -> str:
    """Return one of a trial's values in a few characters, and one of several models by its label."""
    if result.models and name == MODEL:
        place = bisect.bisect_left(result.trials, trial.number, key=lambda one: one.number)
        return cut(printable(next(model.label for model in result.models if place in model.places)), width)
    return show_value(trial.params[name], width)


def show_metric(result: ResultFields) -> str:
    """Return the metric's name as people read it: a negated error is an error."""
    return f"{result.metric.removeprefix('neg_')} (lower is better)" if result.negated else result.metric


def show_score(result: ResultFields, score: float) -> str:
    """Return a score with about four digits, and an error with its natural sign."""
    size = abs(score if result.cv_score is None else result.cv_score)  # one format for all of a result's scores
    score = (-score if result.negated else score) + 0.0
    if math.isnan(score):
        return "-"
    if 0 < size < 0.001 or max(size, abs(score)) >= 1e9:
        return f"{score:.3e}"
    return f"{score:.4f}" if size < 100 else f"{score:,.1f}"


def show_figure(value: float) -> str:
    """Return a value of another metric than the selecting one, with four digits or more."""
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def short_name(result: ResultFields, name: str) -> str:
    """Return a parameter's name with only the steps that tell it from another."""
    steps = name.split("__")
    for count in range(1, len(steps)):
        short = "__".join(steps[-count:])
        if sum(f"__{other}".endswith(f"__{short}") for other in result.scales) == 1:
            return printable(short)
    return printable(name)


def cut(text: str, width: int) -> str:
    """Return a text within a width."""
    return text if len(text) <= width else f"{text[: width - 1]}…"


def show_settings(trial: Trial) -> str:
    """Return the parameters of one of several models, without their steps."""
    own = ((name.rpartition("__")[2], value) for name, value in trial.params.items() if name != MODEL)
    return printable(", ".join(f"{name}={show_value(value)}" for name, value in own))
