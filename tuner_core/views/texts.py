"""Parameters and scores as short texts, and such texts in columns."""

import bisect
import math
from collections.abc import Sequence
from typing import Any

from tuner_core.basics.values import as_text, printable
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.trials.trial import MODEL, Trial

COLUMN_GAP = "  "


def show_value(value: Any, width: int = 40) -> str:
    """Return a parameter's value in at most `width` characters."""
    has_decimals = isinstance(value, float) and not value.is_integer()
    text = f"{value:.4g}" if has_decimals else as_text(value)
    return cut(printable(text), width)


def show_param(result: ResultFields, trial: Trial, name: str, width: int = 40) -> str:
    """Return one of a trial's values in at most `width` characters.

    If the search chooses among several models, the value of the parameter `MODEL` is shown by that model's label.
    """
    if not result.models or name != MODEL:
        return show_value(trial.params[name], width)

    # The trials are in the order of their numbers, but a trial's number may not be its index.
    index = bisect.bisect_left(result.trials, trial.number, key=lambda other: other.number)
    # A model's `places` are the indices of its trials.
    label = next(model.label for model in result.models if index in model.places)
    return cut(printable(label), width)


def show_settings(trial: Trial) -> str:
    """Return a trial's parameters except the choice of model, each without its steps: "C=1" for "model__C"."""
    settings = []
    for name, value in trial.params.items():
        if name != MODEL:
            last_step = name.rpartition("__")[2]
            settings.append(f"{last_step}={show_value(value)}")
    return printable(", ".join(settings))


def short_name(result: ResultFields, name: str) -> str:
    """Return a parameter's name with only the steps that tell it from the others: "C" for "svc__C", if it can."""
    all_names = result.scales.keys()
    steps = name.split("__")
    for n_steps in range(1, len(steps)):
        ending = "__".join(steps[-n_steps:])
        matches = [other for other in all_names if f"__{other}".endswith(f"__{ending}")]
        if len(matches) == 1:
            return printable(ending)
    return printable(name)


def metric_name(result: ResultFields) -> str:
    """Return the name of the selecting metric, without the "neg_" of a negated error."""
    if result.negated:
        return result.metric.removeprefix("neg_")
    return result.metric


def show_metric(result: ResultFields) -> str:
    """Return the name of the selecting metric, with a remark if it is an error."""
    if result.negated:
        return f"{metric_name(result)} (lower is better)"
    return result.metric


def show_score(result: ResultFields, score: float) -> str:
    """Return a score with about four digits. A negated error, such as "neg_log_loss", is shown as the error itself."""
    # The winner's score chooses the format, so that all of a result's scores look alike.
    typical_score = score if result.cv_score is None else result.cv_score
    magnitude = abs(typical_score)

    if result.negated:
        score = -score
    score = score + 0.0  # This turns -0.0 into 0.0.
    if math.isnan(score):
        return "-"

    is_tiny = 0 < magnitude < 0.001
    is_huge = max(magnitude, abs(score)) >= 1e9
    if is_tiny or is_huge:
        return f"{score:.3e}"
    if magnitude < 100:
        return f"{score:.4f}"
    return f"{score:,.1f}"


def show_test_interval(result: ResultFields) -> str:
    """Return the test score's interval, as in "0.91 to 0.97". The end that is shown as the smaller comes first."""
    ends = sorted(result.test_interval, reverse=result.negated)
    return " to ".join(show_score(result, end) for end in ends)


def show_figure(value: float) -> str:
    """Return a value of another metric than the selecting one, with four digits or more."""
    if math.isnan(value):
        return "-"
    if 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def cut(text: str, width: int) -> str:
    """Return a text in at most `width` characters, with an ellipsis if some are left out."""
    if len(text) <= width:
        return text
    return f"{text[: width - 1]}…"


def column_widths(rows: Sequence[Sequence[str]]) -> list[int]:
    """Return the length of the longest text in each column."""
    columns = zip(*rows, strict=True)
    return [max(map(len, column)) for column in columns]


def aligned(row: Sequence[str], widths: Sequence[int]) -> str:
    """Return a row as one line, with each text cut or padded to the width of its column."""
    texts = [cut(text, width).ljust(width) for text, width in zip(row, widths, strict=True)]
    return COLUMN_GAP.join(texts).rstrip()
