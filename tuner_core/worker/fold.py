"""One fold's rows."""

from dataclasses import replace
from typing import Literal

import numpy as np

from tuner_core.model.folds import Folds
from tuner_core.model.rows import Data, n_bytes
from tuner_core.model.scoring import GroundTruth

Side = Literal["test", "train", "stop"]


class Fold:
    """A fold's raw rows. Small folds are sliced once; large ones on each use, so that no second copy is held.

    Parameters
    ----------
    pairwise : bool
        Whether X is a precomputed kernel, of which the training rows' columns are taken.
    stops : bool
        Whether some of the training rows are set aside, for a model to stop early by.
    memory : float
        The bytes that the rows of all folds together may take.
    """

    def __init__(
        self,
        data: Data,
        folds: Folds,
        split: int,
        fraction: float,
        pairwise: bool,
        stops: bool = False,
        *,
        memory: float,
    ) -> None:
        self.has_offsets = data.offsets is not None
        self._data, self.stops, self.key = data, stops, (split, fraction, pairwise, stops)
        self._index = {"train": folds.train(split, fraction, stops), "test": folds.splits[split][1]}
        if stops and folds.stops:
            self._index["stop"] = folds.stops[split][1]
        self._columns = self._index["train"] if pairwise else None
        size = n_bytes(data.X)
        self._is_small = size * len(folds) <= memory
        self.size = size if self._is_small else 0
        self._sides: dict[Side, Data] = {}
        self._truths: dict[Side, GroundTruth] = {}

    def side(self, side: Side) -> Data:
        """Return the rows of one side. They must not be written into."""
        if side in self._sides:
            return self._sides[side]
        data = self._data.take(self._index[side], self._columns)
        if self._is_small:
            self._sides[side] = data
        return data

    def training(self) -> Data:
        """Return training rows that a fit may write into."""
        return self.side("train").copy() if self._is_small else self.side("train")

    def truth(self, side: Side) -> GroundTruth:
        """Return the true values of the rows to score."""
        if side not in self._truths:
            without_features = replace(self._data, X=np.arange(len(self._data)), fit_params={})
            self._truths[side] = GroundTruth(without_features.take(self._index[side]))
        return self._truths[side]
