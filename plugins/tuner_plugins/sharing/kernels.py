"""An SVM's kernel by matrix products, with the very values that libsvm would work out pair by pair.

The two round differently in the last digit. libsvm then cuts each value to 32 bits, except on the diagonal, so only the
diagonal and the few values that lie between two such numbers need its own arithmetic.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.blas import ddot

_EPSILON = float(np.finfo(float).eps)
_BLOCK = 2**16  # values that are worked on at once, which fit into the processor's cache
_MIN_ROWS = 64  # fewer make a slow product
_MAX_DOUBTFUL = 1e-3  # of the values, above which working them out one by one would take too long


class Points:
    """Dense or sparse rows, with their squared lengths."""

    def __init__(self, X: Any) -> None:
        self.X = X
        if sparse.issparse(X):
            self.squares = X.multiply(X) @ np.ones(X.shape[1])
        else:
            self.squares = np.einsum("ij,ij->i", X, X)

    def dot(self, first: int, second: int) -> float:
        """Return the product of two rows, summed in libsvm's order."""
        X = self.X
        if not sparse.issparse(X):
            return float(ddot(X[first], X[second]))
        if first == second:
            return float(self.squares[first])
        one, other = (slice(*X.indptr[row : row + 2]) for row in (first, second))
        _, here, there = np.intersect1d(X.indices[one], X.indices[other], assume_unique=True, return_indices=True)
        return float(np.cumsum(X.data[one][here] * X.data[other][there])[-1]) if len(here) else 0.0

    @property
    def rounding(self) -> float:
        """A generous bound on a product's error, as a share of the two rows' lengths."""
        n_terms = np.diff(self.X.indptr).max(initial=1) if sparse.issparse(self.X) else self.X.shape[1]
        return (4 + math.sqrt(n_terms)) * _EPSILON


class Kernel(NamedTuple):
    """One of libsvm's four kernels."""

    name: str
    gamma: float
    degree: int
    coef0: float

    @classmethod
    def of(cls, svm: Any, gamma: float) -> "Kernel":
        """Return an SVM's kernel, given the number that its `gamma` comes to."""
        return cls(svm.kernel, float(gamma), int(svm.degree), float(svm.coef0))

    def matrix(self, points: Points) -> Any:
        """Return the matrix on which libsvm takes the same steps as on the points, or None if that is in doubt."""
        n_rows, squares = len(points.squares), points.squares
        matrix, allowed = np.empty((n_rows, n_rows)), n_rows + _MAX_DOUBTFUL * n_rows**2 / 2
        rounding, largest = points.rounding, squares.max()
        for rows in blocks(n_rows, n_rows):
            rest = slice(rows.start, None)
            products = _products(points.X[rows], points.X[rest])
            if self.name == "rbf":
                values = self._from_products(products, squares[rows], squares[rest])
                error = values * (2 * self.gamma * rounding * (squares[rows, None] + largest) + 4 * _EPSILON)
            else:
                # A product of zero is nearly always one of rows with nothing in common.
                shifted = products + rounding * np.sqrt(squares[rows, None] * largest) * (products != 0)
                values = self._from_products(products)
                error = np.abs(self._from_products(shifted) - values) + (4 + self.degree) * _EPSILON * np.abs(values)
            doubtful = (values - error).astype(np.float32) != (values + error).astype(np.float32)
            if doubtful.any():
                places = np.argwhere(doubtful).tolist()
                if (allowed := allowed - len(places)) < 0:
                    return None
                for row, column in places:
                    values[row, column] = self._exactly(points, rows.start + row, rows.start + column)
            matrix[rows, rest] = values
            matrix[rest, rows] = values.T
        np.fill_diagonal(matrix, 1.0 if self.name == "rbf" else [self._exactly(points, i, i) for i in range(n_rows)])
        return matrix

    def between(self, first: Points, rows: slice, second: Points) -> Any:
        """Return the values between some of the first points and all of the second, to within `error`."""
        return self._from_products(_products(first.X[rows], second.X), first.squares[rows], second.squares)

    def error(self, first: Points, second: Points) -> float:
        """Return a bound on how far a value from `between` is from libsvm's, with room for summing them."""
        largest = max(first.squares.max(), second.squares.max(initial=0))
        if self.name in ("rbf", "sigmoid"):
            return float(first.rounding * (4 * self.gamma * largest + abs(self.coef0) + 16))
        bound = self._replace(coef0=abs(self.coef0))._from_products(np.array([largest]))[0]
        return float(first.rounding * (self.degree + 16) * bound)

    def _from_products(self, products: Any, row_squares: Any = None, column_squares: Any = None) -> Any:
        """Turn products into the kernel's values, in place."""
        if self.name == "linear":
            return products
        if self.name == "rbf":
            products *= 2 * self.gamma
            products -= self.gamma * row_squares[:, None]
            products -= self.gamma * column_squares
            return np.exp(products, out=products)
        products *= self.gamma
        products += self.coef0
        return np.tanh(products, out=products) if self.name == "sigmoid" else _power(products, self.degree)

    def _exactly(self, points: Points, first: int, second: int) -> float:
        product = points.dot(first, second)
        if self.name == "rbf":
            return math.exp(-self.gamma * (points.dot(first, first) + points.dot(second, second) - 2 * product))
        if self.name == "linear":
            return product
        shifted = self.gamma * product + self.coef0
        return math.tanh(shifted) if self.name == "sigmoid" else float(_power(shifted, self.degree))


def blocks(n_rows: int, n_columns: int) -> list[slice]:
    """Divide a matrix's rows into parts that are quick to work on."""
    step = max(_MIN_ROWS, _BLOCK // max(n_columns, 1))
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def _products(first: Any, second: Any) -> Any:
    return (second @ first.T).toarray().T if sparse.issparse(first) else first @ second.T


def _power(base: Any, degree: int) -> Any:
    """Multiply in libsvm's order."""
    result = base * 0 + 1
    while degree:
        if degree % 2:
            result = result * base
        degree //= 2
        base = base * base if degree else base
    return result
