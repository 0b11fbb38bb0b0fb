"""An SVM's kernel by matrix products, with the very values that libsvm would work out pair by pair.

The two ways round differently in the last digits. But libsvm then cuts each value to 32 bits, except on the diagonal,
and that nearly always hides the difference. A value is *doubtful* if it lies so near the midpoint between two 32-bit
numbers that the difference might decide which it becomes. Only those and the diagonal need libsvm's own arithmetic.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.blas import ddot

_EPSILON = float(np.finfo(float).eps)
_BLOCK_VALUES = 2**16  # So many values are worked on at once, since they fit into the processor's cache.
_MIN_BLOCK_ROWS = 64  # Fewer rows make a slow product.
_MAX_DOUBTFUL_SHARE = 1e-3  # To work out more of the values one by one would take too long.


class Points:
    """Dense or sparse rows, with their squared lengths."""

    def __init__(self, X: Any) -> None:
        self.X = X
        if sparse.issparse(X):
            self.squared_lengths = X.multiply(X) @ np.ones(X.shape[1])
        else:
            self.squared_lengths = np.einsum("ij,ij->i", X, X)

    def dot(self, first: int, second: int) -> float:
        """Return the dot product of two rows, given their numbers, summed in libsvm's order."""
        if not sparse.issparse(self.X):
            return float(ddot(self.X[first], self.X[second]))
        if first == second:
            return float(self.squared_lengths[first])

        first_columns, first_values = self._stored_entries(first)
        second_columns, second_values = self._stored_entries(second)
        common, in_first, in_second = np.intersect1d(
            first_columns, second_columns, assume_unique=True, return_indices=True
        )
        if not len(common):
            return 0.0
        terms = first_values[in_first] * second_values[in_second]
        return float(np.cumsum(terms)[-1])  # Unlike `sum`, `cumsum` adds strictly from left to right.

    @property
    def relative_error(self) -> float:
        """A generous bound on the error of a dot product, as a share of the product of the two rows' lengths."""
        is_sparse = sparse.issparse(self.X)
        n_terms = np.diff(self.X.indptr).max(initial=1) if is_sparse else self.X.shape[1]
        # The rounding errors of a sum partly cancel, and so grow with the root of the number of its terms.
        return (4 + math.sqrt(n_terms)) * _EPSILON

    def _stored_entries(self, row: int) -> tuple[Any, Any]:
        """Return the columns and the values of a sparse row."""
        entries = slice(self.X.indptr[row], self.X.indptr[row + 1])
        return self.X.indices[entries], self.X.data[entries]


class Kernel(NamedTuple):
    """One of libsvm's four kernels.

    For two rows x and z, "linear" is x·z, "rbf" is exp(-gamma |x - z|²), "sigmoid" is tanh(gamma x·z + coef0), and
    "poly" is (gamma x·z + coef0) ** degree.

    Where the methods bound an error, small constants such as 4 and 16 are margins for further rounding.
    """

    name: str
    gamma: float
    degree: int
    coef0: float

    @classmethod
    def of(cls, svm: Any, gamma: float) -> "Kernel":
        """Return an SVM's kernel, given the number that its `gamma` comes to."""
        return cls(svm.kernel, float(gamma), int(svm.degree), float(svm.coef0))

    def matrix(self, points: Points) -> Any:
        """Return the kernel's value for each pair of the points, or None if too many values are doubtful.

        Given this matrix as a precomputed kernel, libsvm takes the same steps as it would on the points themselves.
        """
        n_rows = len(points.squared_lengths)
        matrix = np.empty((n_rows, n_rows))
        max_doubtful = n_rows + _MAX_DOUBTFUL_SHARE * n_rows**2 / 2
        n_doubtful = 0
        relative_error = points.relative_error
        largest_square = points.squared_lengths.max()

        for rows in row_blocks(n_rows, n_rows):
            # The matrix is symmetric, so only the columns from the diagonal onwards are worked out.
            columns = slice(rows.start, None)
            values, is_doubtful = self._block(points, rows, columns, relative_error, largest_square)
            if is_doubtful.any():
                doubtful_entries = np.argwhere(is_doubtful).tolist()
                n_doubtful += len(doubtful_entries)
                if n_doubtful > max_doubtful:
                    return None
                for row, column in doubtful_entries:
                    values[row, column] = self._as_libsvm(points, rows.start + row, columns.start + column)

            matrix[rows, columns] = values
            matrix[columns, rows] = values.T

        np.fill_diagonal(matrix, self._diagonal(points))
        return matrix

    def between(self, first: Points, rows: slice, second: Points) -> Any:
        """Return the values between some rows of the first points and all of the second, to within `max_error`."""
        products = _dot_products(first.X[rows], second.X)
        return self._from_products(products, first.squared_lengths[rows], second.squared_lengths)

    def max_error(self, first: Points, second: Points) -> float:
        """Return a bound on how far a value from `between` is from libsvm's, with room for summing such values."""
        # No dot product is larger than the largest squared length.
        largest_square = max(first.squared_lengths.max(), second.squared_lengths.max(initial=0))
        if self.name in ("rbf", "sigmoid"):
            # Neither function is steeper than 1 here, so the error is at most that of its argument.
            scale = 4 * self.gamma * largest_square + abs(self.coef0) + 16
            return float(first.relative_error * scale)

        # A power multiplies the relative error by its degree.
        upper_kernel = self._replace(coef0=abs(self.coef0))
        (largest_value,) = upper_kernel._from_products(np.array([largest_square]))
        return float(first.relative_error * (self.degree + 16) * largest_value)

    def _block(
        self, points: Points, rows: slice, columns: slice, relative_error: float, largest_square: float
    ) -> tuple[Any, Any]:
        """Return a block of the matrix, and a mask of its doubtful values."""
        squares = points.squared_lengths
        row_squares = squares[rows, None]
        products = _dot_products(points.X[rows], points.X[columns])

        if self.name == "rbf":
            values = self._from_products(products, squares[rows], squares[columns])
            # An error in the exponent is a relative error in the value.
            exponent_error = 2 * self.gamma * relative_error * (row_squares + largest_square)
            error = values * (exponent_error + 4 * _EPSILON)
            return values, _is_doubtful(values, error)

        # See how far the values move if the products are off by as much as they can be. A product of zero is nearly
        # always one of rows with nothing in common, which has no error.
        product_error = relative_error * np.sqrt(row_squares * largest_square)
        shifted_products = products + product_error * (products != 0)
        values = self._from_products(products)
        error = np.abs(self._from_products(shifted_products) - values)
        error += (4 + self.degree) * _EPSILON * np.abs(values)
        return values, _is_doubtful(values, error)

    def _from_products(self, products: Any, row_squares: Any = None, column_squares: Any = None) -> Any:
        """Turn dot products into the kernel's values, overwriting them. Only "rbf" needs the squared lengths."""
        if self.name == "linear":
            return products
        if self.name == "rbf":  # This uses |x - z|² = |x|² + |z|² - 2 x·z.
            products *= 2 * self.gamma
            products -= self.gamma * row_squares[:, None]
            products -= self.gamma * column_squares
            return np.exp(products, out=products)

        products *= self.gamma
        products += self.coef0
        if self.name == "sigmoid":
            return np.tanh(products, out=products)
        return _power(products, self.degree)

    def _diagonal(self, points: Points) -> float | list[float]:
        if self.name == "rbf":
            return 1.0
        n_rows = len(points.squared_lengths)
        return [self._as_libsvm(points, row, row) for row in range(n_rows)]

    def _as_libsvm(self, points: Points, first: int, second: int) -> float:
        """Return the value for two rows, by libsvm's own arithmetic."""
        product = points.dot(first, second)
        if self.name == "linear":
            return product
        if self.name == "rbf":
            squared_distance = points.dot(first, first) + points.dot(second, second) - 2 * product
            return math.exp(-self.gamma * squared_distance)

        argument = self.gamma * product + self.coef0
        if self.name == "sigmoid":
            return math.tanh(argument)
        return float(_power(argument, self.degree))


def row_blocks(n_rows: int, n_columns: int) -> list[slice]:
    """Divide a matrix's rows into blocks that are quick to work on."""
    step = max(_MIN_BLOCK_ROWS, _BLOCK_VALUES // max(n_columns, 1))
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def _is_doubtful(values: Any, error: Any) -> Any:
    """Mark the values that might become another 32-bit number if they were off by `error`."""
    return (values - error).astype(np.float32) != (values + error).astype(np.float32)


def _dot_products(first: Any, second: Any) -> Any:
    """Return a dense array of the dot product of each row of `first` with each row of `second`."""
    if sparse.issparse(first):
        return (second @ first.T).toarray().T
    return first @ second.T


def _power(base: Any, degree: int) -> Any:
    """Raise a number or an array to a power by repeated squaring, which is libsvm's order of multiplying."""
    result = base * 0 + 1  # This is a one, or an array of ones.
    while degree:
        if degree % 2:
            result = result * base
        degree //= 2
        if degree:
            base = base * base
    return result
