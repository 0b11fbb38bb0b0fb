"""Pictures of the final model on the test rows."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.calibration import CalibrationDisplay
from sklearn.metrics import PrecisionRecallDisplay, RocCurveDisplay

from tuner_core.contracts.result_fields import ResultFields
from tuner_core.views.plots.axes import literal

_MAX_LABEL_LENGTH = 24
_MAX_CLASSES_WITH_COUNTS = 15  # A larger confusion matrix has only its colours.
_ROWS_PER_BIN = 25
_MIN_BINS = 3
_MAX_BINS = 10


def errors(result: ResultFields) -> Figure | None:
    """Draw the final model's residuals or confusion matrix on the test rows. Return None if it has neither."""
    details = result.test_details
    figure = Figure(figsize=(6.4, 4.6), layout="constrained")
    ax = figure.add_subplot()
    if "residuals" in details:
        _draw_residuals(ax, details)
    elif "confusion" in details:
        _draw_confusion_matrix(ax, details)
    else:
        return None
    return figure


def _draw_residuals(ax: Any, details: dict[str, Any]) -> None:
    predicted = np.array(details["predicted"], float)
    residuals = np.array(details["residuals"], float)
    ax.scatter(predicted, residuals, s=10, alpha=0.5)
    ax.axhline(0, color="k", linewidth=1)
    ax.set(xlabel="predicted", ylabel="true minus predicted")


def _draw_confusion_matrix(ax: Any, details: dict[str, Any]) -> None:
    counts = np.array(details["confusion"])
    labels = [_class_label(label) for label in details["labels"]]
    ax.imshow(counts, cmap="Blues", vmin=0)

    if len(labels) <= _MAX_CLASSES_WITH_COUNTS:
        for (row, column), count in np.ndenumerate(counts):
            is_dark = count > counts.max() / 2
            colour = "w" if is_dark else "k"
            ax.text(column, row, f"{count:g}", ha="center", va="center", color=colour)

    ticks = range(len(labels))
    is_crowded = len("".join(labels)) > 25
    ax.set_xticks(ticks, labels, rotation=45 if is_crowded else 0)
    ax.set_yticks(ticks, labels)
    ax.set(xlabel="predicted", ylabel="true")


def curves(result: ResultFields) -> Figure | None:
    """Draw the ROC and precision-recall curves of two classes, and the calibration of any probabilities.

    Return None if the test gave no scores to rank the rows by.
    """
    ranking = result.test_details.get("ranking")
    if not ranking:
        return None
    truth = ranking["truth"]
    scores = ranking["scores"]
    weights = ranking["weights"]

    has_calibration = ranking["are_probabilities"] and weights is None  # Its display takes no weights.
    n_panels = 3 if has_calibration else 2
    figure = Figure(figsize=(4 * n_panels, 4), layout="constrained")
    axes = figure.subplots(1, n_panels)

    for ax, display in zip(axes, (RocCurveDisplay, PrecisionRecallDisplay), strict=False):
        display.from_predictions(
            truth, scores, sample_weight=weights, name="final model", plot_chance_level=True, ax=ax
        )
    if has_calibration:
        n_bins = max(len(truth) // _ROWS_PER_BIN, _MIN_BINS)
        n_bins = min(n_bins, _MAX_BINS)
        CalibrationDisplay.from_predictions(
            truth, scores, n_bins=n_bins, strategy="quantile", name="final model", ax=axes[2]
        )

    # scikit-learn names the positive class in brackets on each axis. The title does so instead.
    for ax in axes:
        x_label = _without_brackets(ax.get_xlabel())
        y_label = _without_brackets(ax.get_ylabel())
        ax.set(xlabel=x_label, ylabel=y_label)
    positive_class = _class_label(ranking["positive"])
    figure.suptitle(f"Class {positive_class} as the positive one", fontsize="medium")
    return figure


def _class_label(name: str) -> str:
    return literal(name[:_MAX_LABEL_LENGTH])


def _without_brackets(label: str) -> str:
    return label.partition(" (")[0]
