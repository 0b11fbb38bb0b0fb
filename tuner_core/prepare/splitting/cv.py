"""Turn `cv` into a splitter, and ask that for its splits."""

import copy
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import model_selection as ms

from tuner_core.basics.values import is_count
from tuner_core.hooks.registry import Registry
from tuner_core.model.building import seed_unset
from tuner_core.model.folds import Splits
from tuner_core.model.rows import n_rows
from tuner_core.process.generators import kept_generators, seeded_generators


@dataclass(frozen=True)
class CVOption:
    """The `cv` option.

    Attributes
    ----------
    splitter : int, list or splitter
        A number of folds, a list of splits, or an object with a `split` method.
    seed : int or None
        Without one, a splitter is used as scikit-learn would: itself, and unseeded.
    is_named : bool
        Whether the splitter was asked for by name, and is not the user's own object.
    is_auto : bool
        Whether large data may have fewer folds than the number.
    """

    splitter: Any
    seed: int | None
    is_named: bool = False
    is_auto: bool = False

    def __str__(self) -> str:
        if isinstance(self.splitter, int):
            return str(self.splitter)
        return "a list of splits" if isinstance(self.splitter, list) else type(self.splitter).__name__

    @property
    def n_folds(self) -> int:
        """The number of folds, if that is known without splitting, and else one."""
        count = getattr(self.splitter, "n_splits", self.splitter)
        return int(count) if is_count(count) else 1

    @property
    def lists_rows(self) -> bool:
        """Whether it is known to hold row numbers."""
        return isinstance(self.splitter, list | ms.PredefinedSplit)

    @property
    def is_stock(self) -> bool:
        """Whether it is one of scikit-learn's own classes that split any rows."""
        return type(self.splitter) is vars(ms).get(type(self.splitter).__name__) and not self.lists_rows

    @property
    def is_custom(self) -> bool:
        """Whether only its splits can tell what it does."""
        return not (isinstance(self.splitter, int) or self.lists_rows or self.is_stock)

    def ask(self, X: Any, y: Any, params: Mapping[str, Any]) -> list[Any]:
        """Return the splitter's pairs, unchecked."""
        with self._fresh() as splitter, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored|The least populated class")
            try:
                expected = splitter.get_n_splits(X, y, **params) if hasattr(splitter, "get_n_splits") else None
                given = splitter if isinstance(splitter, list) else splitter.split(X, y, **params)
                # A splitter may fill the same array again for its next fold.
                pairs = [tuple(map(np.array, pair)) if isinstance(pair, Iterable) else pair for pair in given]
            except ValueError as error:
                raise ValueError(f"cv={self} can't split this data, so mend that or choose another: {error}") from error
        if expected not in (None, len(pairs)):
            raise ValueError(
                "cv.split and cv.get_n_splits return inconsistent results. "
                f"Expected {expected} splits, got {len(pairs)}"
            )
        return pairs

    def splits(self, X: Any, y: Any, params: Mapping[str, Any]) -> Splits:
        """Return the splitter's pairs as checked row numbers."""
        pairs, rows = self.ask(X, y, params), np.arange(n_rows(X) or 0)
        if not pairs:
            raise ValueError(
                "No fits were performed. Was the CV iterator empty? Were there no candidates? "  # callers may match it
                "cv gave no splits, as a generator does once it has been used: pass a list."
            )
        try:
            splits = [(rows[train], rows[check]) for train, check in pairs]
            if self.seed is not None and not all(len(train) and len(check) for train, check in splits):
                raise ValueError("a fold has an empty side")
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(f"cv must give non-empty (train, test) pairs of rows below {len(rows)}: {error}") from None
        return splits

    @contextmanager
    def _fresh(self) -> Iterator[Any]:
        """Yield a seeded copy of the splitter, while the global generators are seeded too."""
        if self.seed is None or isinstance(self.splitter, list):
            yield self.splitter
            return
        try:
            splitter = copy.deepcopy(self.splitter)
        except TypeError as error:
            raise ValueError(
                f"cv={self} can't be copied ({error}), so its folds might not repeat: pass a list of its splits, "
                "in tune with test_size=None or test=(X_test, y_test)."
            ) from error
        seed_unset(splitter, self.seed)
        with kept_generators(), seeded_generators(self.seed):
            yield splitter


def make_cv(cv: Any, registry: Registry, seed: int | None) -> CVOption:
    """Check the `cv` option, and look up a name."""
    if isinstance(cv, str) and cv == "auto":
        return CVOption(5, seed, is_auto=True)
    if cv is None or is_count(cv, 2):
        return CVOption(int(cv or 5), seed)
    if isinstance(cv, str | Mapping) or hasattr(cv, "split"):
        return CVOption(registry.make("splitter", cv), seed, isinstance(cv, str | Mapping))
    if not isinstance(cv, Iterable):
        raise ValueError(f"cv must be a number of folds from 2 up, a name, a splitter or a list of splits, not {cv!r}.")
    return CVOption(list(cv), seed)
