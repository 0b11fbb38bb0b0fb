"""A probe is a small fit that checks a worker or a store. Its reading is a few figures by which two fits compare."""

import functools
import math
import zlib
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tuner_core.space.space import Params

Table = NDArray[np.float64]

# The name of each metric's figures begins with this.
SCORE = "the score"

_MOST_FIGURES = 16
_MISSING = -12.345  # This stands for NaN, which would wipe out a whole column's figures.
_HUGE = 1e100  # Values are clipped to this, whose square is still finite.
_SMALLEST_NORM = 1e-4  # Below this, a column may be nothing but rounding, so its changes count in absolute terms.


@dataclass(frozen=True, eq=False)
class ProbeFit:
    """One fit of a candidate.

    Attributes
    ----------
    params : dict
        The candidate's parameters.
    reduced_params : dict
        Values that overrule `params` to save time, as with fewer trees.
    cell : (int, float) or None
        A split and a fraction of its training rows. None stands for the search's small sample of rows.
    warm_up_fraction : float
        The fraction of the first fold on which the user's own steps are fitted before they see the sample, in case
        they keep what they learn from their first rows.
    """

    params: Params
    reduced_params: Params
    cell: tuple[int, float] | None = None
    warm_up_fraction: float = 1.0

    @property
    def is_whole_cell(self) -> bool:
        """Whether it repeats one of the search's cells at full size."""
        return self.cell is not None


class Probe(NamedTuple):
    """A fit for a worker to run. Its `number` is below zero, so that its outcome is told from those of trials."""

    number: int
    fit: ProbeFit


class Reading(NamedTuple):
    """What came of a probe's fit.

    Attributes
    ----------
    figures : dict
        By name, the figures of each step's output, of the predictions and of each score, in that order. What failed is
        left out.
    arithmetic : int
        A checksum that is equal on machines that round alike.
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
        """Return the largest gap between the two readings' figures under `name`. It is infinite if `other` has none."""
        own_figures = self.figures[name]
        other_figures = other.figures.get(name, [])
        if len(own_figures) != len(other_figures):
            return math.inf
        pairs = zip(own_figures, other_figures, strict=True)
        return max(abs(first - second) for first, second in pairs)


@np.errstate(all="ignore")
def figures_of(values: Any) -> list[float]:
    """Return figures that move by about the relative change in any column of a table.

    A checksum wouldn't do, since readings are compared with a tolerance. So each column gives two numbers: the
    logarithm of its norm, which follows its scale, and a weighted sum divided by the norm, which follows its direction.
    The order of the columns doesn't count, since a set of names comes out in a different order in each process.
    """
    table = _as_numbers(values)
    n_rows, n_columns = table.shape
    squares = table.multiply(table) if sparse.issparse(table) else table * table
    sums_of_squares = np.ones(n_rows) @ squares
    norms = np.sqrt(sums_of_squares) + _SMALLEST_NORM

    # With weights that look random, changes in different rows don't cancel out.
    weights = np.cos(np.arange(n_rows, dtype=float) ** 2)
    directions = (weights @ table) / norms
    scales = np.log(norms)
    return [n_rows, n_columns, *_condensed(directions), *_condensed(scales)]


def _condensed(by_column: Table) -> list[float]:
    """Return the columns' figures in rising order. For a wide table, neighbouring ones are summed."""
    n_columns = len(by_column)
    if n_columns == 0:
        return []
    columns_per_sum = math.ceil(n_columns / _MOST_FIGURES)
    starts = np.arange(0, n_columns, columns_per_sum)
    sums: list[float] = np.add.reduceat(np.sort(by_column), starts).tolist()
    return sums


def _as_numbers(values: Any) -> Any:
    """Return a table of finite floats, with a row for each row of the values."""
    if sparse.issparse(values):
        matrix = sparse.csr_array(values, dtype=float, copy=True)
        matrix.data = _finite(matrix.data)
        return matrix

    dtype = object if isinstance(values, list) else None  # A list's items may differ in length.
    array = np.atleast_1d(np.asarray(values, dtype=dtype))
    if array.dtype.kind in "biuf":
        numbers = array.astype(float)
    else:
        entries = array.ravel().tolist()
        numbers = np.fromiter(map(_as_number, entries), float)
    return _finite(numbers).reshape(len(array), -1)


def _as_number(entry: Any) -> float:
    """Return a number for an entry of a table. Objects other than text are zero, until a later step encodes them."""
    if isinstance(entry, str):
        # A sum of bytes ignores their order, as words that come from a set have no fixed one.
        return float(sum(entry.encode(errors="replace")))
    if isinstance(entry, Real):
        return float(entry)
    return 0.0


def _finite(numbers: Table) -> Table:
    return np.where(np.isnan(numbers), _MISSING, numbers.clip(-_HUGE, _HUGE))


@functools.cache
def arithmetic() -> int:
    """Return a checksum of some sums, products and functions, whose last digits depend on the machine."""
    table = np.exp(np.sin(np.arange(1200.0))).reshape(40, 30)
    single_precision = table.astype(np.float32)
    results = [
        table.T @ table,
        table @ table[0],
        np.log(table).sum(axis=1),
        np.exp(single_precision.T @ single_precision / 99),
    ]
    return zlib.crc32(b"".join(result.tobytes() for result in results))
