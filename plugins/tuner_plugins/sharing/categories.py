"""One-hot encoding of text: the texts are numbered once, and each candidate encodes the numbers, which is quicker."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.utils.validation import validate_data

from tuner_core import SharedFit
from tuner_plugins.sharing.models import changed, is_exactly
from tuner_plugins.sharing.reuse import SeenRows


class OneHot:
    """`OneHotEncoder` on columns of text."""

    quicker_from = 3000

    def parameters(self, estimator: Any) -> Collection[str]:
        """Return the parameters that act on the categories once they are found."""
        is_known = is_exactly(estimator, "sklearn", "OneHotEncoder")
        return ["min_frequency", "max_categories", "drop", "handle_unknown"] if is_known else []

    def group(self, estimator: Any) -> str | None:
        """Take those that name no category, and give no frame, whose columns would be named after the numbers."""
        output = getattr(estimator, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        names_none = isinstance(estimator.categories, str) and isinstance(estimator.drop, str | None)
        return "" if names_none and output == "default" else None

    def fit(self, estimators: Sequence[Any], X: Any, y: Any, **params: Any) -> Iterator[SharedFit | None]:
        """Encode the numbers, and then give each encoder the texts that they stand for."""
        columns = _columns_of_text(X)
        if columns is None:
            yield from [None] * len(estimators)
            return
        numbering = _Numbering(columns)
        codes = numbering.codes(columns)
        for estimator in estimators:
            output = estimator.fit_transform(codes)
            model = changed(estimator, categories_=numbering.categories)
            validate_data(model, X, skip_check_array=True)
            yield SharedFit(model, predict=partial(numbering.transform, estimator, model), output=output)


_Column = tuple[Any, Any]  # a column's distinct values, and each row's place among them


class _Numbering:
    """Each column's categories in scikit-learn's order: sorted, with NaN last."""

    def __init__(self, columns: Sequence[_Column]) -> None:
        self.categories = [
            np.array(sorted(values, key=lambda value: (value != value, value)), object) for values, _ in columns
        ]
        self._seen = SeenRows()

    def codes(self, columns: Sequence[_Column]) -> Any:
        """Return the number of each value, or -1 for one that is unknown."""
        pairs = zip(self.categories, columns, strict=True)
        return np.array([pd.Index(known, object).get_indexer(values)[places] for known, (values, places) in pairs]).T

    def transform(self, encoder: Any, model: Any, method: str, X: Any) -> Any:
        """Return what an encoder of the numbers makes of other rows, if those are text too."""

        def number() -> Any:
            validate_data(model, X, reset=False, skip_check_array=True)
            columns = _columns_of_text(X)
            return None if columns is None else self.codes(columns)

        codes = self._seen.of(X).once("codes", number)
        return None if codes is None else encoder.transform(codes)


def _columns_of_text(X: Any) -> list[_Column] | None:
    """Return the columns, if they hold nothing but text and NaN. scikit-learn treats other missing values otherwise."""
    if not isinstance(X, pd.DataFrame) and not (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype == object):
        return None
    columns = []
    for column in (one for _, one in X.items()) if isinstance(X, pd.DataFrame) else X.T:
        if column.dtype.kind != "O":
            return None
        places, values = pd.factorize(column)
        values = list(values)
        missing = np.asarray(column[places < 0], object) if places.min() < 0 else ()
        if not values or {*map(type, values)} != {str} or not {*map(type, missing)} <= {float}:
            return None
        columns.append((np.array([*values, np.nan] if len(missing) else values, object), places))
    return columns
