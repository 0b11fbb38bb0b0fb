"""Change the last digits of some rows, to see whether a fit magnifies what another machine's rounding would do."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from tuner_core.model.folds import Folds, Splits
from tuner_core.model.rows import Data


def nudged(data: Data, folds: Folds, is_pairwise: bool, seed: int) -> tuple[Data, Folds]:
    """Return a copy of the rows that one split uses, with other last digits, and that split among them."""
    pairs = folds.splits + (folds.stops or [])
    used = np.unique(np.concatenate([rows for pair in pairs for rows in pair]))

    def renumbered(splits: Splits) -> Splits:
        return [(np.searchsorted(used, first), np.searchsorted(used, second)) for first, second in splits]

    some = data.take(used, used if is_pairwise else None)
    X = _nudged_table(some.X, np.random.default_rng(seed))
    stops = renumbered(folds.stops) if folds.stops else None
    return replace(some, X=X), replace(folds, splits=renumbered(folds.splits), stops=stops)


def _nudged_table(X: Any, rng: np.random.Generator) -> Any:
    if sparse.issparse(X):
        X.data = _nudged_values(X.data, rng)
    elif isinstance(X, pd.DataFrame):
        for place, dtype in enumerate(X.dtypes):
            if isinstance(dtype, np.dtype) and dtype.kind == "f":
                X.isetitem(place, _nudged_values(X.iloc[:, place].to_numpy(), rng))
    elif isinstance(X, np.ndarray):
        X = _nudged_values(X, rng)
    return X


def _nudged_values(values: Any, rng: np.random.Generator) -> Any:
    """Move each number by a few units in its last place. Whole numbers stay, as they may stand for categories."""
    if values.dtype.kind != "f":
        return values
    steps = rng.integers(-2, 3, values.shape).astype(values.dtype)
    with np.errstate(all="ignore"):
        moved = values + steps * np.spacing(values)
    return np.where(values == np.round(values), values, moved)
