"""The summary in a notebook, and the report."""

import base64
import io
import os
from pathlib import Path
from typing import Any

import jinja2

from tuner_core.result_fields import ResultFields
from tuner_core.views import summary
from tuner_core.views.leaderboard import leaderboard, leaders
from tuner_core.views.texts import show_value
from tuner_core.views.tradeoffs import measures

_TOP = 200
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
    test_figure = on_test.errors(result)
    details = result.test_details
    page = _TEMPLATES.get_template("report.html").render(
        _summary(result),
        pictures={kind: _inline(plots.draw(result, kind, Figure)) for kind in kinds},
        curves=_inline(curves) if (curves := on_test.curves(result)) else None,
        test_picture=_inline(test_figure) if test_figure else None,
        per_class=list(zip(details.get("labels", ()), details.get("per_class", ()), strict=True))[:_TOP],
        trials=leaderboard(result, _TOP),
        n_trials=len(result.trials),
        failures=[trial for trial in result.trials if trial.error][:10],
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
