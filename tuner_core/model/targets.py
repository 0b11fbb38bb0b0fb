"""A fold's true values and weights, checked once for all the metrics in `quick_metrics.py`."""

import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from tuner_core.model.predictions import Array


class Labels(NamedTuple):
    """The sorted classes, and each row's place among them."""

    classes: Array
    codes: Array


class Targets:
    """One fold's true values and weights.

    Attributes
    ----------
    usable : bool
        Whether the quick metrics may be tried: y is one column of several rows, and any weights are ordinary ones.
    """

    def __init__(self, y: Any, weights: Any = None) -> None:
        if isinstance(y, list) and not (y and np.isscalar(y[0])):
            self.y = np.empty(0)  # A list of lists may be ragged, and is never usable.
        else:
            self.y = np.asarray(y)
        self.weights = None if weights is None else np.asarray(weights)
        self.usable = self.y.ndim == 1 and len(self.y) > 1 and self._weights_usable()

    def _weights_usable(self) -> bool:
        weights = self.weights
        if weights is None:
            return True
        if weights.shape != self.y.shape or weights.dtype not in (np.float64, np.int64):
            return False
        if not np.isfinite(weights).all():
            return False
        return bool(weights.min() >= 0 and weights.max() > 0)

    def take(self, rows: Array) -> "Targets":
        """Return the targets of some rows, without checking or encoding the values again."""
        sample = copy.copy(self)
        sample.y = self.y[rows]
        if self.weights is not None:
            sample.weights = self.weights[rows]
        sample.usable = self.usable and len(rows) > 1 and sample._weights_usable()

        # The copy has this object's cached properties, of which `labels` and `support` depend on the rows.
        labels = vars(self).get("labels")  # Unlike `self.labels`, this doesn't compute them.
        if self.usable and labels is not None:
            sample.labels = Labels(labels.classes, labels.codes[rows])
        vars(sample).pop("support", None)
        return sample

    @cached_property
    def labels(self) -> Labels | None:
        """The classes and each row's code, or None if the targets aren't plain labels."""
        if label_kind(self.y) is None:
            return None
        if self.y.dtype.hasobject:  # NumPy would sort all rows, which is slow for Python's strings.
            codes, classes = pd.factorize(self.y, sort=True)
        else:
            classes, codes = np.unique(self.y, return_inverse=True)
        return Labels(classes, codes)

    @cached_property
    def support(self) -> Array | None:
        """Each class's total weight, or None unless there are two or more classes and each has some."""
        if self.labels is None:
            return None
        classes, codes = self.labels
        totals = np.bincount(codes, self.weights, minlength=len(classes))
        if len(totals) > 1 and totals.min() > 0:
            return totals
        return None

    @cached_property
    def is_real(self) -> bool:
        """Whether the targets are finite and of a type that scikit-learn scores in double precision."""
        dtype = self.y.dtype
        if dtype != np.float64 and dtype.kind not in "iu":
            return False
        return bool(np.isfinite(self.y).all())

    def mean(self, values: Array) -> float:
        """Return the weighted mean of a value for each row."""
        if self.weights is None:
            return float(values.sum() / len(values))
        weighted = values * self.weights
        return float(weighted.sum() / self.weights.sum())


def label_kind(values: Array) -> str | None:
    """Return "number" for whole numbers and booleans, "text" for strings, and None for anything else."""
    kind = values.dtype.kind
    if kind in "iub":
        return "number"
    if kind == "f" and np.isfinite(values).all() and (values == values.round()).all():
        return "number"
    if kind == "U":
        return "text"
    if kind == "O" and infer_dtype(values, skipna=False) == "string":
        return "text"
    return None
