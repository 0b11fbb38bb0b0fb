"""One fold's rows."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from tuner_core.model.folds import Folds
from tuner_core.model.rows import Data, n_bytes
from tuner_core.model.scoring import GroundTruth

# The rows to score, the rows to fit on, and the rows that a model stops early by.
Side = Literal["test", "train", "stop"]


class FoldKey(NamedTuple):
    """What tells the folds of one search apart. The fields are the parameters of `Fold` with the same names."""

    split: int
    fraction: float
    pairwise: bool
    stops: bool


class Fold:
    """A fold's raw rows. Small folds are sliced once; large ones on each use, so that no second copy is held.

    Parameters
    ----------
    fraction : float
        The share of the split's training rows that is used.
    pairwise : bool
        Whether X is a precomputed kernel, of which the training rows' columns are taken.
    stops : bool
        Whether some of the training rows are set aside, for a model to stop early by.
    memory : float
        The bytes that the rows of all folds together may take.

    Attributes
    ----------
    size : int
        The bytes that it holds once it is sliced.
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
        self.key = FoldKey(split, fraction, pairwise, stops)
        self.stops = stops
        self.has_offsets = data.offsets is not None
        self._data = data

        train_rows = folds.train(split, fraction, stops)
        _, test_rows = folds.splits[split]
        self._rows = {"train": train_rows, "test": test_rows}
        if stops and folds.stops:
            _, stop_rows = folds.stops[split]
            self._rows["stop"] = stop_rows
        self._columns = train_rows if pairwise else None

        size = n_bytes(data.X)
        self._is_small = size * len(folds) <= memory
        self.size = size if self._is_small else 0
        self._sides: dict[Side, Data] = {}
        self._truths: dict[Side, GroundTruth] = {}

    def side(self, side: Side) -> Data:
        """Return the rows of one side. They must not be written into."""
        if side in self._sides:
            return self._sides[side]
        data = self._data.take(self._rows[side], self._columns)
        if self._is_small:
            self._sides[side] = data
        return data

    def training(self) -> Data:
        """Return training rows that a fit may write into."""
        data = self.side("train")
        # A large fold's rows have just been sliced, so nothing else holds them.
        return data.copy() if self._is_small else data

    def truth(self, side: Side) -> GroundTruth:
        """Return the true values of the rows to score."""
        if side not in self._truths:
            # Row numbers stand in for X, which would be costly to slice and isn't needed.
            row_numbers = np.arange(len(self._data))
            without_features = replace(self._data, X=row_numbers, fit_params={})
            self._truths[side] = GroundTruth(without_features.take(self._rows[side]))
        return self._truths[side]
