"""Pictures of the final model on the test rows."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.calibration import CalibrationDisplay
from sklearn.metrics import PrecisionRecallDisplay, RocCurveDisplay

from tuner_core.contracts.result_fields import ResultFields
from tuner_core.views.axes import literal


def errors(result: ResultFields) -> Figure | None:
    """Draw the final model's confusion matrix or residuals on the test rows."""
    details, figure = result.test_details, Figure(figsize=(6.4, 4.6), layout="constrained")
    ax = figure.add_subplot()
    if "residuals" in details:
        ax.scatter(np.array(details["predicted"], float), np.array(details["residuals"], float), s=10, alpha=0.5)
        ax.axhline(0, color="k", linewidth=1)
        ax.set(xlabel="predicted", ylabel="true minus predicted")
        return figure
    if "confusion" not in details:
        return None
    counts, labels = np.array(details["confusion"]), [literal(label[:24]) for label in details["labels"]]
    ax.imshow(counts, cmap="Blues", vmin=0)
    if len(labels) <= 15:
        for (row, column), count in np.ndenumerate(counts):
            ax.text(column, row, f"{count:g}", ha="center", va="center", color="w" if count > counts.max() / 2 else "k")
    ax.set_xticks(range(len(labels)), labels, rotation=45 if len("".join(labels)) > 25 else 0)
    ax.set_yticks(range(len(labels)), labels)
    ax.set(xlabel="predicted", ylabel="true")
    return figure


def curves(result: ResultFields) -> Figure | None:
    """Draw the ROC and precision-recall curves of two classes, and the calibration of any probabilities."""
    if not (ranking := result.test_details.get("ranking")):
        return None
    truth, scores, weights = (ranking[name] for name in ("truth", "scores", "weights"))
    n_panels = 3 if ranking["are_probabilities"] and weights is None else 2  # the last display takes no weights
    figure, name = Figure(figsize=(4 * n_panels, 4), layout="constrained"), literal(ranking["positive"][:24])
    axes = figure.subplots(1, n_panels)
    for ax, display in zip(axes, (RocCurveDisplay, PrecisionRecallDisplay), strict=False):
        display.from_predictions(
            truth, scores, sample_weight=weights, name="final model", plot_chance_level=True, ax=ax
        )
    if n_panels == 3:
        n_bins = min(max(len(truth) // 25, 3), 10)
        CalibrationDisplay.from_predictions(
            truth, scores, n_bins=n_bins, strategy="quantile", name="final model", ax=axes[2]
        )
    for ax in axes:
        ax.set(xlabel=ax.get_xlabel().partition(" (")[0], ylabel=ax.get_ylabel().partition(" (")[0])
    figure.suptitle(f"Class {name} as the positive one", fontsize="medium")
    return figure
