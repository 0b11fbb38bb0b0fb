"""The summary in a notebook, and the report."""

import base64
import io
import os
import time
from pathlib import Path
from typing import Any

import jinja2

from tuner_core.contracts.result_fields import ResultFields
from tuner_core.views import summary
from tuner_core.views.conclusion import conclusion
from tuner_core.views.leaderboard import leaderboard, leaders
from tuner_core.views.texts import show_value
from tuner_core.views.tradeoffs import measures

_TOP = 200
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
        "better values lie beyond it.",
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


def fragment(result: ResultFields) -> str:
    """Return the summary as HTML."""
    return _TEMPLATES.get_template("summary.html").render(_summary(result))


def write_report(result: ResultFields, path: str | os.PathLike[str]) -> None:
    """Write the report, with its pictures inside it."""
    from matplotlib.figure import Figure

    from tuner_core.views import on_test, plots

    kinds = [kind for kind in plots.PLOTS if result.trials and (result.scales or kind in ("history", "rounds"))]
    if len(measures(result)) < 2:
        kinds = [kind for kind in kinds if kind != "tradeoff"]
    if len({step[:2] for trial in result.trials for step in trial.rounds}) < 2:
        kinds = [kind for kind in kinds if kind != "rounds"]
    test_figure = on_test.errors(result)
    details = result.test_details
    pictures = {kind: _inline(plots.draw(result, kind, Figure)) for kind in kinds}
    curves = on_test.curves(result)
    per_class = list(zip(details.get("labels", ()), details.get("per_class", ()), strict=True))
    failures = [trial for trial in result.trials if trial.error]
    date = result.started and time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(result.started))
    page = _TEMPLATES.get_template("report.html").render(
        _summary(result),
        conclusion=conclusion(result),
        date=date,
        versions=result.versions,
        captions=_CAPTIONS,
        pictures=pictures,
        curves=_inline(curves) if curves else None,
        test_picture=_inline(test_figure) if test_figure else None,
        per_class=per_class[:_TOP],
        trials=leaderboard(result, _TOP),
        n_trials=len(result.trials),
        failures=failures[:10],
        show_value=show_value,
    )
    Path(path).expanduser().write_text(page, encoding="utf-8", errors="backslashreplace")


def _summary(result: ResultFields) -> dict[str, Any]:
    return {
        "title": summary.title(result),
        "leaders": leaders(result),
        "facts": summary.facts(result),
        "findings": result.findings,
    }


def _inline(figure: Any) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
