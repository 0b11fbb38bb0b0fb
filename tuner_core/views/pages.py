"""The HTML pages: the summary in a notebook, and the report with its conclusion."""

import base64
import io
import os
import time
from pathlib import Path
from typing import Any

import jinja2

from tuner_core.basics.values import counted, printable
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.views import summary
from tuner_core.views.leaderboard import leaderboard, short_leaderboard
from tuner_core.views.texts import metric_name, show_score, show_test_interval, show_value
from tuner_core.views.tradeoffs import other_measures

_MAX_TABLE_ROWS = 200
_MAX_FAILURES = 10
_CUT_SHORT = ("interrupted", "error", "unfinished")  # These are values of `result.stopped`.

# By the kind of plot, its heading and its explanation.
_CAPTIONS = {
    "history": (
        "Progress",
        "Each dot is a proposed setting, in the order tried. Those dropped early have an estimated score. Where the "
        "line has levelled off, more search is unlikely to help.",
    ),
    "coverage": ("Settings tried", "Where the search looked. Brighter dots scored better, and the star is the winner."),
    "curve": (
        "Score by parameter",
        "The score of each setting against one parameter at a time. A winner at the far left or right suggests that "
        "better values lie beyond it. For a parameter such as the number of trees, the table may list more values "
        "than are drawn.",
    ),
    "importance": ("What mattered", "How much of the differences in score each parameter explains."),
    "rounds": (
        "Weeding out",
        "Each line follows a setting as it is given more of the data. Those that fell behind were dropped early, "
        "to save time, though a few may be taken up again at the end.",
    ),
    "tradeoff": ("Trade-off", "The score against a second measure. No setting beats those on the line in both."),
}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("tuner_core.views"), autoescape=True, undefined=jinja2.StrictUndefined
)


def summary_html(result: ResultFields) -> str:
    """Return the summary as HTML."""
    template = _TEMPLATES.get_template("summary.html")
    return template.render(_summary_variables(result))


def write_report(result: ResultFields, path: str | os.PathLike[str]) -> None:
    """Write the report, with its pictures inside it."""
    # matplotlib is imported only once something is drawn.
    from tuner_core.views.plots import final_model

    labels = result.test_details.get("labels", ())
    numbers_per_class = result.test_details.get("per_class", ())
    per_class = list(zip(labels, numbers_per_class, strict=True))
    failures = [trial for trial in result.trials if trial.error]

    date = None
    if result.started:
        date = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(result.started))

    pictures = _pictures_of_search(result)
    curves = _as_data_url(final_model.curves(result))
    test_picture = _as_data_url(final_model.errors(result))

    template = _TEMPLATES.get_template("report.html")
    page = template.render(
        _summary_variables(result),
        conclusion=_conclusion(result),
        date=date,
        versions=result.versions,
        captions=_CAPTIONS,
        pictures=pictures,
        curves=curves,
        test_picture=test_picture,
        per_class=per_class[:_MAX_TABLE_ROWS],
        trials=leaderboard(result, _MAX_TABLE_ROWS),
        n_trials=len(result.trials),
        failures=failures[:_MAX_FAILURES],
        show_value=show_value,
    )
    Path(path).expanduser().write_text(page, encoding="utf-8", errors="backslashreplace")


def _summary_variables(result: ResultFields) -> dict[str, Any]:
    """Return what the template summary.html needs."""
    return {
        "title": summary.title(result),
        "leaders": short_leaderboard(result),
        "facts": summary.facts(result),
        "findings": result.findings,
    }


def _pictures_of_search(result: ResultFields) -> dict[str, str | None]:
    """Return a picture of each kind of plot that has something to show."""
    from matplotlib.figure import Figure

    from tuner_core.views import plots
    from tuner_core.views.plots.scores import round_sizes

    if not result.trials:
        return {}
    has_parameters_to_plot = bool(result.scales)
    kinds = list(plots.PLOTS) if has_parameters_to_plot else ["history", "rounds"]

    pictures = {}
    for kind in kinds:
        if kind == "tradeoff" and not other_measures(result):
            continue
        if kind == "importance" and len(result.scales) < 2:  # A single parameter explains all.
            continue
        if kind == "rounds" and len(round_sizes(result)) < 2:
            continue
        pictures[kind] = _as_data_url(plots.draw(result, kind, Figure))
    return pictures


def _as_data_url(figure: Any) -> str | None:
    """Return a URL that holds a figure as a PNG image, or None if there is no figure."""
    if figure is None:
        return None
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    encoded = base64.b64encode(image.getvalue()).decode()
    return f"data:image/png;base64,{encoded}"


def _conclusion(result: ResultFields) -> str:
    """Tell someone who didn't run the search what was picked, how good it is, and whether tuning helped."""
    is_cut_short = result.stopped in _CUT_SHORT
    if result.best_index is None:
        if is_cut_short:
            return "No model has been picked yet, as the search has not run to its end."
        return f"No model was picked: none of the {counted(len(result.trials), 'trial')} can win."

    sentences = [_sentence_on_score(result)]
    if result.untuned_score is not None:
        sentences.append(_sentence_on_gain(result))
    if is_cut_short:
        sentences.append("The search has not run to its end.")
    elif result.findings:
        sentences.append("Read the notes below before you rely on it.")
    return printable(" ".join(sentences))


def _sentence_on_score(result: ResultFields) -> str:
    if len(result.members) > 1:
        description = f"the ensemble of {len(result.members)} tuned settings"
        cv_score = result.ensemble_cv_score
    else:
        description = f"the tuned {_winning_model(result)}"
        cv_score = result.cv_score

    metric = metric_name(result).replace("_", " ")
    better = "lower" if result.negated else "higher"  # A negated metric is shown as the error that it stands for.
    subject = f"The {metric} of {description} ({better} is better)"
    if result.test_score is None:
        return (
            f"{subject} was {show_score(result, cv_score)} in cross-validation. It was not tested on other rows, so "
            "expect it to do a little worse."
        )

    text = f"{subject} was {show_score(result, result.test_score)} on rows that were kept out of the search"
    if result.baseline_score is not None:
        text += f", against {show_score(result, result.baseline_score)} for always guessing the same"
    if result.test_interval is not None:
        text += f"; on more such rows, expect {show_test_interval(result)}"
    return f"{text}."


def _sentence_on_gain(result: ResultFields) -> str:
    untuned_score = show_score(result, result.untuned_score)
    has_clear_gain = result.gain_interval is not None and result.gain_interval[0] > 0
    if result.limits and not has_clear_gain:  # The untuned model may owe its score to breaking them.
        limited = " and ".join(limit.name.replace("_", " ") for limit in result.limits)
        untuned = f"the untuned {_winning_model(result)}, which was not"
        return f"It was held to limits on {limited}; {untuned}, scored {untuned_score}."

    comparison = f"without it, {_winning_model(result)} scored {untuned_score}"
    if result.gain_interval is None:
        return f"These rows can't show whether tuning helped: {comparison}."

    _, highest_gain = result.gain_interval
    if has_clear_gain:
        return f"Tuning clearly helped: {comparison}."
    if highest_gain < 0:
        return f"Tuning made it worse: {comparison}."
    return f"Tuning made no clear difference: {comparison}, and the gap may be chance."


def _winning_model(result: ResultFields) -> str:
    """Return the name of the estimator. For a list of models, it is that of the model whose trials hold the winner."""
    for model in result.models:
        if result.best_index in model.places:
            return model.label
    return result.model
