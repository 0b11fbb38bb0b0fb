"""Predict at several numbers of rounds, with one pass through a booster's trees. The sums are the library's own."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special
from sklearn.utils import _safe_indexing, gen_batches

_MOST_LEAVES = 2**17  # numbers of leaves that are held at once, one for each row and tree
_COMPARED_ROWS = 100


def lightgbm_sums(booster: Any, X: Any, sizes: Sequence[int], options: dict[str, Any]) -> dict[int, Any] | None:
    """Return what the booster predicts at each size, or None unless that is matched bit for bit on the first rows."""
    most = max(sizes)
    text = booster.model_to_string(num_iteration=most)
    by_tree = [np.array(line.split(), dtype=float) for line in re.findall(r"leaf_value=(.*)", text)]
    leaf_values = np.concatenate(by_tree)
    first_leaves = np.cumsum([0, *map(len, by_tree[:-1])])

    def running_sums(rows: Any) -> Any:
        """Return the raw score of each row after each round, with a last axis if there are several classes."""
        leaves = booster.predict(rows, num_iteration=most, pred_leaf=True, num_threads=options["num_threads"])
        values = leaf_values[leaves.reshape(len(leaves), -1) + first_leaves]
        shape = (len(leaves), most) if len(by_tree) == most else (len(leaves), most, -1)
        return values.reshape(shape).cumsum(axis=1)

    first_rows = _safe_indexing(X, slice(_COMPARED_ROWS))
    expected = booster.predict(first_rows, num_iteration=most, **options)
    raw = running_sums(first_rows)[:, -1]
    links: list[Callable[[Any], Any]] = [np.asarray, special.expit, _softmax]
    link = next((one for one in links if np.array_equal(one(raw), expected)), None)
    if link is None:
        return None

    answers = {size: np.empty((len(X), *expected.shape[1:])) for size in sizes}
    for batch in gen_batches(len(X), max(1, _MOST_LEAVES // len(by_tree))):
        sums = running_sums(_safe_indexing(X, batch))
        for size, answer in answers.items():
            answer[batch] = link(sums[:, size - 1])
    return answers


def _softmax(raw: Any) -> Any:
    # This inverse is the C library's exponential, from which NumPy's may differ in the last bit.
    powers = special.inv_boxcox(raw - raw.max(axis=-1, keepdims=True), 0)
    return powers / powers.cumsum(axis=-1)[..., -1:]


def xgboost_sums(model: Any, X: Any, method: str, sizes: Sequence[int]) -> dict[int, Any]:
    """Return what a method gives at each size. Each call starts from the margins that the rounds before it leave."""
    answers = {}
    margins = None
    n_done = 0
    for size in sorted(sizes):
        if size - 1 > n_done:
            margins = model.predict(X, output_margin=True, base_margin=margins, iteration_range=(n_done, size - 1))
            n_done = size - 1
        answers[size] = getattr(model, method)(X, base_margin=margins, iteration_range=(n_done, size))
    return answers
