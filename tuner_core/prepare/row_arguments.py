"""Find what a model's adapter reads in the rows' other values: queries, offsets and events."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tuner_core.adapters.adapter import adapter_of
from tuner_core.model.building import components, final_step, within
from tuner_core.model.rows import n_rows
from tuner_core.model.scoring import Metric, standard_score


def find_queries(models: Sequence[Any], X: Any, params: Mapping[str, Any]) -> Any:
    """Return each row's query, if some model is a ranker. Refuse groups that would divide one."""
    groups = params.get("groups")
    for model in models:
        path, last = final_step(model)
        queries = adapter_of(last).queries(last, X, _meant_for(path, params))
        if queries is None or n_rows(queries) != n_rows(X):
            continue
        pairs = pd.DataFrame({"query": list(queries), "group": None if groups is None else list(groups)})
        if pairs.drop_duplicates()["query"].duplicated().any():
            raise ValueError("groups= divides some of the ranker's queries: drop it, and the queries are kept whole.")
        return queries
    return None


def refuse_blind_score(queries: Any, params: Mapping[str, Any], metrics: Sequence[Metric]) -> None:
    """Refuse a ranker's own `score` if the queries reach only its `fit`: it would take a whole fold for one query."""
    names = [name for name, value in params.items() if value is queries]
    if queries is not None and names and metrics[0].scorer is None:
        raise ValueError(
            f"The ranker's score method doesn't get {names[0]}, so the wrong model would win. Pass scoring= with a "
            "function of (model, X, y) that averages ndcg_score over the queries."
        )


def events_in(models: Sequence[Any], y: Any) -> Any:
    """Return whether each row's event was seen, if a model reads that from y."""
    for model in models if y is not None else ():
        last = final_step(model)[1]
        if (events := adapter_of(last).events(last, y)) is not None:
            return np.asarray(events, dtype=bool)
    return None


def find_offsets(models: Sequence[Any], params: Mapping[str, Any], metrics: Sequence[Metric], has_test: bool) -> Any:
    """Return the offsets among the fit parameters, if a metric needs them added. Refuse where that can't be done."""
    if not params or all(metric.is_function for metric in metrics):  # a function gets the model, and sees to that
        return None
    offsets = None
    for model in models:
        last = final_step(model)[1]
        for part in components(model):
            name = adapter_of(part).offset_parameter
            given = [value for key, value in params.items() if key.rpartition("__")[2] == name and value is not None]
            if not given:
                continue
            if part is not last:
                raise _refusal(name, f"within {type(last).__name__}")
            if has_test:
                raise _refusal(name, "for the rows in test=")
            if any(metric.scorer is None for metric in metrics) and not standard_score(last):
                raise _refusal(name, "in the model's own score method")
            offsets = given[0]
    return offsets


def _refusal(name: str | None, where: str) -> ValueError:
    return ValueError(
        f"{name} can't be added to the predictions {where}, so the least trained model would win. Pass scoring= with a "
        "function of (model, X, y) that adds it, or for counts, fit y / exposure with sample_weight=exposure."
    )


def _meant_for(path: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return a step's fit parameters. With routing, or a list of models, their names have no step."""
    return dict(params) | within(path, params)
