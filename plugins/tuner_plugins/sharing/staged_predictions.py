"""Predict at several numbers of rounds, with one pass through a booster's trees.

LightGBM and XGBoost have no `staged_predict`, so to predict at 100, 200 and 300 rounds would take 600 trees. Here it
takes 300. The trees' values are added in the library's own order, so the results are the same to the last bit.

A *size* is one of those numbers of rounds.
"""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from scipy import special
from sklearn.utils import _safe_indexing, gen_batches

_MAX_LEAVES = 2**17  # At most this many leaf numbers are held at once. There is one for each row and tree.
_COMPARED_ROWS = 100


def predict_lightgbm_staged(
    booster: Any, X: Any, sizes: Sequence[int], options: dict[str, Any]
) -> dict[int, Any] | None:
    """Return what `booster.predict` gives with these `options`, by size.

    The link from raw scores to predictions is found by trying the usual ones on the first rows. If none matches the
    booster bit for bit, the result is None.
    """
    n_rounds = max(sizes)
    leaves = _LightGBMLeaves(booster, n_rounds, options["num_threads"])

    first_rows = _safe_indexing(X, slice(_COMPARED_ROWS))
    expected = booster.predict(first_rows, num_iteration=n_rounds, **options)
    final_scores = leaves.running_scores(first_rows)[:, -1]
    link = _matching_link(final_scores, expected)
    if link is None:
        return None

    shape = (len(X), *expected.shape[1:])
    predictions_by_size = {size: np.empty(shape) for size in sizes}
    rows_at_once = max(1, _MAX_LEAVES // leaves.n_trees)
    for rows in gen_batches(len(X), rows_at_once):
        scores = leaves.running_scores(_safe_indexing(X, rows))
        for size, predictions in predictions_by_size.items():
            predictions[rows] = link(scores[:, size - 1])
    return predictions_by_size


class _LightGBMLeaves:
    """The values of all leaves in a booster's first rounds, which are read from its text."""

    def __init__(self, booster: Any, n_rounds: int, n_threads: int) -> None:
        self._booster = booster
        self._n_rounds = n_rounds
        self._n_threads = n_threads

        text = booster.model_to_string(num_iteration=n_rounds)
        lines = re.findall(r"^leaf_value=(.*)", text, re.MULTILINE)
        values_by_tree = [np.array(line.split(), dtype=float) for line in lines]
        n_leaves = [len(values) for values in values_by_tree]

        self.n_trees = len(values_by_tree)
        self._values = np.concatenate(values_by_tree)
        self._tree_starts = np.cumsum([0, *n_leaves[:-1]])  # Each tree's leaves start here in `_values`.

    def running_scores(self, X: Any) -> Any:
        """Return the raw score of each row after each round, with a last axis if there are several classes."""
        leaves = self._booster.predict(X, num_iteration=self._n_rounds, pred_leaf=True, num_threads=self._n_threads)
        n_rows = len(leaves)
        values = self._values[leaves.reshape(n_rows, -1) + self._tree_starts]

        if self.n_trees == self._n_rounds:
            by_round = values.reshape(n_rows, self._n_rounds)
        else:  # Each round has a tree for each class.
            by_round = values.reshape(n_rows, self._n_rounds, -1)
        return by_round.cumsum(axis=1)


def _matching_link(raw_scores: Any, expected: Any) -> Callable[[Any], Any] | None:
    """Return the function that turns the raw scores into exactly the expected predictions, if there is one."""
    links: list[Callable[[Any], Any]] = [np.asarray, special.expit, _softmax]
    for link in links:
        if np.array_equal(link(raw_scores), expected):
            return link
    return None


def _softmax(raw_scores: Any) -> Any:
    """Return the softmax over the last axis, rounded as LightGBM's is."""
    # With 0, `inv_boxcox` is the C library's exponential, from which NumPy's may differ in the last bit.
    powers = special.inv_boxcox(raw_scores - raw_scores.max(axis=-1, keepdims=True), 0)
    # Unlike `sum`, `cumsum` adds strictly from left to right.
    totals = powers.cumsum(axis=-1)[..., -1:]
    return powers / totals


def predict_xgboost_staged(model: Any, X: Any, method: str, sizes: Collection[int]) -> dict[int, Any]:
    """Return what a method of an XGBoost model gives, by size.

    The raw scores, or margins, are carried from one size to the next. For each size, they are summed over all its
    rounds but the last. That round is left to the method, since only it applies the objective's link, and it needs at
    least one round to run.
    """
    predictions = {}
    margins = None
    n_done = 0
    for size in sorted(sizes):
        last_round = size - 1
        if last_round > n_done:
            margins = model.predict(X, output_margin=True, base_margin=margins, iteration_range=(n_done, last_round))
            n_done = last_round
        predictions[size] = getattr(model, method)(X, base_margin=margins, iteration_range=(n_done, size))
    return predictions
