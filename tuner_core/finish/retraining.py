"""Fit the final model again on other rows, and keep all that the search has settled about it.

The final model may be a wrapper, such as an ensemble behind a threshold, around *members* that were fitted on the
rows. Only the members are to be fitted again, and nothing here knows the wrappers' classes. So the final model is
pickled with a number in place of each member, and unpickled with the new members in those places.
"""

import io
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from tuner_core.adapters.adapter import ModelAdapter, using_adapters
from tuner_core.adapters.cloning import clone
from tuner_core.hooks.registry import Registry
from tuner_core.model.building import final_step, is_pairwise, nested, within
from tuner_core.model.early_stopping import prepare_refit
from tuner_core.model.fitting import fit
from tuner_core.model.routing import routing_enabled
from tuner_core.model.rows import Data, n_columns, n_rows
from tuner_core.prepare.inputs import read_data
from tuner_core.process.generators import kept_generators, seeded_generators
from tuner_core.trials.trial import MODEL
from tuner_core.worker.job import Job

# This is a trial's fitted model, and what its folds learnt by stopping early. Pickles hold it as a plain tuple.
Member = tuple[Any, dict[str, float]]


@dataclass
class Recipe:
    """How a final model was fitted.

    Attributes
    ----------
    members : list
        The models within it that were fitted on the rows. What lies around them, such as a threshold or the
        weights of an ensemble, was settled out of fold.
    fold_rows : int or None
        The number of training rows in a fold, for a model whose defaults depend on that.
    fit_params : dict
        The fit parameters that don't have a value for each row, and so can be reused.
    needed : list of str
        The names of the other fit parameters, which `retrain` must be given again.
    adapters : list of ModelAdapter or None
        None stands for the installed ones.
    """

    members: list[Member] = field(default_factory=list)
    seed: int | None = None
    fold_rows: int | None = None
    fit_params: dict[str, Any] = field(default_factory=dict)
    needed: list[str] = field(default_factory=list)
    adapters: Sequence[ModelAdapter] | None = None

    @classmethod
    def of(cls, job: Job, members: Sequence[Member]) -> "Recipe":
        """Return the recipe of a job's final model."""
        fold_rows = job.folds.shape.n_rows if job.folds.shape else None
        recipe = cls(list(members), job.seed, fold_rows, adapters=job.adapters)
        if job.data.weights is not None:
            recipe.needed.append("sample_weight")

        params = job.data.fit_params
        if job.chooses_model and not routing_enabled():
            params = within(f"{MODEL}__", params)
        for name, value in params.items():
            is_by_row = n_rows(value) == len(job.data)
            if not is_by_row:
                recipe.fit_params[name] = value
            elif name.endswith("__groups"):
                recipe.needed.append("groups")
            else:
                recipe.needed.append(name)
        return recipe

    def to_plain(self) -> dict[str, Any]:
        """Return the arguments for a copy of this recipe, with fit parameters such as callbacks moved to `needed`."""
        plain_params = {}
        needed = list(self.needed)
        for name, value in self.fit_params.items():
            if _holds_objects(value):
                needed.append(name)
            else:
                plain_params[name] = value
        return vars(self) | {"fit_params": plain_params, "needed": needed, "adapters": None}

    def retrain(self, model: Any, X: Any, y: Any, fit_params: Mapping[str, Any]) -> Any:
        """Return a model like the final one, fitted on these rows."""
        data = self._read_data(X, y, fit_params)
        adapters = Registry().using_adapters() if self.adapters is None else using_adapters(self.adapters)
        with adapters, kept_generators():
            wrapper_pickle, n_members_held = _dump_without(model, self.members)
            if n_members_held == 0 or n_members_held < len(self.members):
                # A plugin has made a model of its own from the members, so that model is fitted as a whole.
                return self._fit_again(model, learnt={}, data=data)

            first_member, _ = self.members[0]
            has_wrapper = first_member is not model
            if has_wrapper:  # Its settings hold only for the same columns and classes.
                if not is_pairwise(first_member):  # A kernel has a column for each row.
                    _refuse_other_columns(model, data.X)
                _refuse_other_classes(model, data.y)
            new_members = [self._fit_again(member, learnt, data) for member, learnt in self.members]
        return _load_with(wrapper_pickle, new_members)

    def _read_data(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> Data:
        """Return the new rows, with the search's fit parameters and the new ones. A None drops its parameter."""
        missing = [name for name in self.needed if name not in fit_params]
        if missing:
            raise ValueError(
                f"The search was given {' and '.join(missing)}, so retrain needs that too: pass {missing[0]}= again, "
                f"or {missing[0]}=None to fit without. A result doesn't keep a value for each row, and a pickled one "
                "doesn't keep objects either."
            )
        merged = self.fit_params | dict(fit_params)
        params = {name: value for name, value in merged.items() if value is not None}
        weights = params.pop("sample_weight", None)
        data = read_data(X, y, weights, params.get("groups"))
        return replace(data, fit_params=params)

    def _fit_again(self, fitted: Any, learnt: Mapping[str, float], data: Data) -> Any:
        model = clone(fitted)
        data = _with_groups_placed(model, data.copy(), takes_groups="groups" in self.needed)
        if self.fold_rows is not None:
            data = prepare_refit(model, data, learnt, self.fold_rows)
        with seeded_generators(self.seed):
            return fit(model, data)


def _holds_objects(value: Any) -> bool:
    """Tell whether a value is or holds anything but numbers, strings and the like."""
    for _ in nested(value):
        return True
    return False


def _with_groups_placed(model: Any, data: Data, takes_groups: bool) -> Data:
    """Return the data with `groups` named as the model takes them, or without them if they only split the rows."""
    params = dict(data.fit_params)
    groups = params.pop("groups", None)
    if takes_groups and groups is not None:
        path = ""
        if not routing_enabled():
            path, _ = final_step(model)
        params[f"{path}groups"] = groups
    return replace(data, fit_params=params)


def _refuse_other_columns(model: Any, X: Any) -> None:
    names = list(getattr(model, "feature_names_in_", ()))
    has_other_names = bool(names) and hasattr(X, "columns") and list(X.columns) != names
    count = n_columns(X)
    has_other_count = count is not None and count != getattr(model, "n_features_in_", count)
    if has_other_names or has_other_count:
        raise ValueError(
            "The threshold or the ensemble was settled for other columns than X has: give the same columns in the "
            "same order, or search again."
        )


def _refuse_other_classes(model: Any, y: Any) -> None:
    if not hasattr(model, "classes_"):
        return
    known = set(np.ravel(model.classes_).tolist())
    present = set(pd.unique(np.ravel(y)).tolist())
    if present != known:
        raise ValueError(
            f"The threshold or the ensemble was settled for other classes than y has. They differ in "
            f"{sorted(present ^ known, key=str)!r:.200}: give rows of the same classes, or search again."
        )


def _dump_without(model: Any, members: Sequence[Member]) -> tuple[bytes, int]:
    """Pickle a model with the number of each member in its place. Return the pickle, and how many members it held."""
    numbers = {}
    for number, (member, _) in enumerate(members):
        numbers[id(member)] = number
    numbers_written: set[int] = set()

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: Any) -> int | None:
            number = numbers.get(id(value))
            if number is not None:
                numbers_written.add(number)
            return number

    file = io.BytesIO()
    Pickler(file).dump(model)
    return file.getvalue(), len(numbers_written)


def _load_with(wrapper_pickle: bytes, members: Sequence[Any]) -> Any:
    """Unpickle what `_dump_without` has made, with other members."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return members[number]

    return Unpickler(io.BytesIO(wrapper_pickle)).load()
