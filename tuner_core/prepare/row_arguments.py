"""Find the values for each row that only some libraries' models read, by asking their adapters.

These are a ranker's queries, within which it orders the rows; offsets, which a booster adds to its predictions; and a
survival model's events, which say whether a row's time was seen or was cut short.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tuner_core.adapters.adapter import adapter_of
from tuner_core.model.building import components, final_step, within
from tuner_core.model.rows import n_rows
from tuner_core.model.scoring import Metric, name_of_own_score
from tuner_core.prepare.spaces import without_steps


def find_queries(models: Sequence[Any], X: Any, params: Mapping[str, Any]) -> Any:
    """Return each row's query, if some model is a ranker. Refuse groups that would divide a query."""
    for model in models:
        path, last = final_step(model)
        # A step's fit parameters usually have its path as a prefix. With routing, or a list of models, they have none.
        prefix_removed = within(path, params)
        step_params = dict(params) | prefix_removed
        queries = adapter_of(last).queries(last, X, step_params)
        if queries is not None and n_rows(queries) == n_rows(X):
            _refuse_divided_queries(queries, params.get("groups"))
            return queries
    return None


def _refuse_divided_queries(queries: Any, groups: Any) -> None:
    columns = {"query": list(queries), "group": None if groups is None else list(groups)}
    distinct_pairs = pd.DataFrame(columns).drop_duplicates()
    if distinct_pairs["query"].duplicated().any():
        raise ValueError("groups= divides some of the ranker's queries: drop it, and the queries are kept whole.")


def refuse_score_without_queries(queries: Any, params: Mapping[str, Any], metrics: Sequence[Metric]) -> None:
    """Refuse a ranker's own `score` if the queries reach only its `fit`: it would take a whole fold for one query."""
    selecting_metric = metrics[0]
    if queries is None or not selecting_metric.is_own_score:
        return
    for name, value in params.items():
        if value is queries:  # They are a fit parameter. In a column of X, they would reach `score` too.
            raise ValueError(
                f"The ranker's score method doesn't get {name}, so the wrong model would win. Pass scoring= with a "
                "function of (model, X, y) that averages ndcg_score over the queries."
            )


def find_events(models: Sequence[Any], y: Any) -> Any:
    """Return whether each row's event was seen, if a model reads that from y."""
    if y is None:
        return None
    for model in models:
        _, last = final_step(model)
        events = adapter_of(last).events(last, y)
        if events is not None:
            return np.asarray(events, dtype=bool)
    return None


def find_offsets(models: Sequence[Any], params: Mapping[str, Any], metrics: Sequence[Metric], has_test: bool) -> Any:
    """Return the offsets among the fit parameters, if a metric needs them added. Refuse where that can't be done."""
    # A scoring function gets the model, and so can add them by itself.
    if not params or all(metric.is_function for metric in metrics):
        return None
    uses_own_score = any(metric.is_own_score for metric in metrics)

    offsets = None
    for model in models:
        _, last = final_step(model)
        for part in components(model):
            name = adapter_of(part).offset_parameter
            if name is None:
                continue
            values = _fit_param(name, params)
            if values is None:
                continue
            if part is not last:
                raise _offset_refusal(name, f"within {type(last).__name__}")
            if has_test:
                raise _offset_refusal(name, "for the rows in test=")
            # Tuner can work out a known metric with the offsets. Any other `score` predicts by itself, without them.
            if uses_own_score and name_of_own_score(last) is None:
                raise _offset_refusal(name, "in the model's own score method")
            offsets = values
    return offsets


def _fit_param(name: str, params: Mapping[str, Any]) -> Any:
    """Return the first fit parameter with this name, whichever step it is for, or None."""
    for full_name, value in params.items():
        if without_steps(full_name) == name and value is not None:
            return value
    return None


def _offset_refusal(name: str | None, where: str) -> ValueError:
    return ValueError(
        f"{name} can't be added to the predictions {where}, so the least trained model would win. Pass scoring= with a "
        "function of (model, X, y) that adds it, or for counts, fit y / exposure with sample_weight=exposure."
    )
