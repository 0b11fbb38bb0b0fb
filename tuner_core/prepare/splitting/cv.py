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
from tuner_core.model.rows import Index, n_rows
from tuner_core.process.generators import kept_generators, seeded_generators

DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class CVOption:
    """The `cv` option.

    Attributes
    ----------
    splitter : int, list or splitter
        A number of folds, a list of splits, or an object with a `split` method.
    seed : int or None
        With a seed, a seeded copy of the splitter is used. With None, the splitter is used as it is, as in
        scikit-learn.
    is_named : bool
        Whether the splitter was asked for by name, and is not the user's own object.
    is_auto : bool
        Whether `cv` was "auto", so that large data may get fewer folds than `splitter` says.
    """

    splitter: Any
    seed: int | None
    is_named: bool = False
    is_auto: bool = False

    def __str__(self) -> str:
        if isinstance(self.splitter, int):
            return str(self.splitter)
        if isinstance(self.splitter, list):
            return "a list of splits"
        return type(self.splitter).__name__

    @property
    def follows_scikit_learn(self) -> bool:
        """Whether it must split exactly as in scikit-learn, as for the drop-ins. Only then does it have no seed."""
        return self.seed is None

    @property
    def n_folds(self) -> int:
        """The number of folds, if that is known without splitting, and else 1."""
        count = getattr(self.splitter, "n_splits", self.splitter)
        return int(count) if is_count(count) else 1

    @property
    def lists_rows(self) -> bool:
        """Whether it is a list of splits or a `PredefinedSplit`, which fit only the rows that they were made for."""
        return isinstance(self.splitter, list | ms.PredefinedSplit)

    @property
    def is_stock(self) -> bool:
        """Whether it is one of scikit-learn's own classes that split any rows."""
        cls = type(self.splitter)
        is_from_scikit_learn = cls is vars(ms).get(cls.__name__)
        return is_from_scikit_learn and not self.lists_rows

    @property
    def is_custom(self) -> bool:
        """Whether it is a user's own splitter, so that only its splits can tell what it does."""
        return not (isinstance(self.splitter, int) or self.lists_rows or self.is_stock)

    def splits(self, X: Any, y: Any, params: Mapping[str, Any]) -> Splits:
        """Return the splitter's pairs as checked row numbers."""
        pairs = self._unchecked_pairs(X, y, params)
        if not pairs:
            # The message begins with scikit-learn's words, which callers may match.
            raise ValueError(
                "No fits were performed. Was the CV iterator empty? Were there no candidates? "
                "cv gave no splits, as a generator does once it has been used: pass a list."
            )

        rows = np.arange(n_rows(X) or 0)
        try:
            splits = [(rows[train], rows[validation]) for train, validation in pairs]
            if not self.follows_scikit_learn and any(map(_has_empty_side, splits)):
                raise ValueError("a fold has an empty side")
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(f"cv must give non-empty (train, test) pairs of rows below {len(rows)}: {error}") from None
        return splits

    def _unchecked_pairs(self, X: Any, y: Any, params: Mapping[str, Any]) -> list[Any]:
        n_expected = None
        with self._seeded_splitter() as splitter, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored|The least populated class")
            try:
                if hasattr(splitter, "get_n_splits"):
                    n_expected = splitter.get_n_splits(X, y, **params)
                source = splitter if isinstance(splitter, list) else splitter.split(X, y, **params)
                pairs = [_copied(pair) for pair in source]
            except ValueError as error:
                raise ValueError(f"cv={self} can't split this data, so mend that or choose another: {error}") from error

        if n_expected not in (None, len(pairs)):
            raise ValueError(
                "cv.split and cv.get_n_splits return inconsistent results. "
                f"Expected {n_expected} splits, got {len(pairs)}"
            )
        return pairs

    @contextmanager
    def _seeded_splitter(self) -> Iterator[Any]:
        """Yield a seeded copy of the splitter, while the global generators are seeded too.

        If there is no seed, or the splitter is a list of splits, yield it as it is.
        """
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
        return CVOption(DEFAULT_FOLDS, seed, is_auto=True)
    if cv is None:
        return CVOption(DEFAULT_FOLDS, seed)
    if is_count(cv, least=2):
        return CVOption(int(cv), seed)

    is_named = isinstance(cv, str | Mapping)
    if is_named or hasattr(cv, "split"):
        return CVOption(registry.make("splitter", cv), seed, is_named)
    if not isinstance(cv, Iterable):
        raise ValueError(f"cv must be a number of folds from 2 up, a name, a splitter or a list of splits, not {cv!r}.")
    return CVOption(list(cv), seed)


def _copied(pair: Any) -> Any:
    """Copy the sides of a split, since a splitter may fill the same array again for its next fold."""
    if not isinstance(pair, Iterable):  # `CVOption.splits` will refuse it.
        return pair
    return tuple(np.array(side) for side in pair)


def _has_empty_side(split: tuple[Index, Index]) -> bool:
    train, validation = split
    return len(train) == 0 or len(validation) == 0
