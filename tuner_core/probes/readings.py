"""Boil what a probe's fit gives down to a few figures, and compare those of two fits."""

import functools
import math
import zlib
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Table = NDArray[np.float64]

SCORE = "the score"  # how the name of a metric's figures begins

_MOST_FIGURES = 16
_MISSING = -12.345  # stands for NaN, which would wipe out a whole column's figures
_HUGE = 1e100  # its square is still finite
_SMALLEST_NORM = 1e-4  # below this, a column may be nothing but rounding, so its changes count in absolute terms


class Reading(NamedTuple):
    """What came of a probe's fit.

    Attributes
    ----------
    figures : dict
        Those of each step's output, of the predictions and of each score, in that order. What failed is left out.
    arithmetic : int
        Equal on machines that round alike.
    error : str or None
        Why the candidate would have no score.
    is_transient : bool
        Whether a fault of the machine has spoilt any of this.
    """

    figures: dict[str, list[float]]
    arithmetic: int
    error: str | None = None
    is_transient: bool = False

    def distance(self, other: "Reading", name: str) -> float:
        """Return the largest gap between some of these figures and another reading's, which may lack them."""
        own = self.figures[name]
        theirs = other.figures.get(name, [])
        if len(own) != len(theirs):
            return math.inf
        return max(abs(first - second) for first, second in zip(own, theirs, strict=True))


@np.errstate(all="ignore")
def figures_of(values: Any) -> list[float]:
    """Return figures that move by about the relative change in any column of a table.

    The order of the columns doesn't count, since code that goes through a set of names has another in each process.
    """
    table = _as_numbers(values)
    n_rows, n_columns = table.shape
    squares = table.multiply(table) if sparse.issparse(table) else table * table
    norms = np.sqrt(np.ones(n_rows) @ squares) + _SMALLEST_NORM
    # With weights that look random, changes in different rows don't cancel out.
    weights = np.cos(np.arange(n_rows, dtype=float) ** 2)
    directions = (weights @ table) / norms
    return [n_rows, n_columns, *_condensed(directions), *_condensed(np.log(norms))]


def _condensed(by_column: Table) -> list[float]:
    """Return a figure for each column, or for a wide table the sums of neighbouring ones."""
    if not len(by_column):
        return []
    step = -(-len(by_column) // _MOST_FIGURES)
    sums: list[float] = np.add.reduceat(np.sort(by_column), np.arange(0, len(by_column), step)).tolist()
    return sums


def _as_numbers(values: Any) -> Any:
    """Return a table of finite floats, with a row for each row of the values."""
    if sparse.issparse(values):
        matrix = sparse.csr_array(values, dtype=float, copy=True)
        matrix.data = _finite(matrix.data)
        return matrix
    array = np.atleast_1d(np.asarray(values, dtype=object if isinstance(values, list) else None))
    if array.dtype.kind in "biuf":
        numbers = array.astype(float)
    else:
        numbers = np.fromiter(map(_as_number, array.ravel().tolist()), float)
    return _finite(numbers).reshape(len(array), -1)


def _as_number(cell: Any) -> float:
    """Return a number for a cell. Other objects than text count for nothing, until a later step makes them numbers."""
    if isinstance(cell, str):
        return float(sum(cell.encode(errors="replace")))  # words that come from a set have no fixed order
    return float(cell) if isinstance(cell, Real) else 0.0


def _finite(numbers: Table) -> Table:
    return np.where(np.isnan(numbers), _MISSING, numbers.clip(-_HUGE, _HUGE))


@functools.cache
def arithmetic() -> int:
    """Return a checksum of some sums, products and functions, whose last digits depend on the machine."""
    table = np.exp(np.sin(np.arange(1200.0))).reshape(40, 30)
    single = table.astype(np.float32)
    results = table.T @ table, table @ table[0], np.log(table).sum(axis=1), np.exp(single.T @ single / 99)
    return zlib.crc32(b"".join(result.tobytes() for result in results))
