"""Vectorisers: each text is counted once, and every fold and vocabulary is a slice of those counts."""

import time
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import get_config
from sklearn.feature_extraction.text import TfidfTransformer

from tuner_core import SharedFit
from tuner_plugins.sharing.estimators import has_valid_params, is_exactly, values_of
from tuner_plugins.sharing.row_cache import RowCache

_Analyser = Callable[[Any], Any]  # It splits a text into its terms.

_WEIGHTING = ("norm", "use_idf", "smooth_idf", "sublinear_tf")
_AFTER_COUNTING = ("min_df", "max_df", "max_features", "binary", *_WEIGHTING)

_MAX_OTHER_BYTES = 2**26  # The counts of analysers other than the one in use may take this much memory.
_COUNT_BYTES = 8  # A count and its column take four bytes each.
_DICT_ENTRY_BYTES = 120  # This is an estimate for each term and each text.
_TEXTS_ANALYSED_TWICE = 20
_ONE_GROUP = ""


class Vectoriser:
    """Shares the counting of terms among the folds and candidates of `CountVectorizer` and `TfidfVectorizer`.

    A text's counts depend only on that text and the analyser. The training texts and the other parameters decide only
    which terms are kept and how they are weighted. That is done anew for each candidate, on counts that are laid out
    just as scikit-learn's are, so that sums round alike and ties fall alike.
    """

    quicker_from = 100  # From this many rows, the shortcut speeds up even a single fit.

    def parameters(self, estimator: Any) -> Collection[str]:
        """Return the parameters that act on the counts."""
        if not is_exactly(estimator, "sklearn", "CountVectorizer", "TfidfVectorizer"):
            return []
        return list(values_of(estimator, _AFTER_COUNTING))

    def group(self, estimator: Any) -> str | None:
        """Put into one group the valid candidates that learn their vocabulary from X. None asks for a plain fit."""
        if not has_valid_params(estimator) or estimator.input != "content" or estimator.vocabulary is not None:
            return None
        if _is_tfidf(estimator) and estimator.dtype not in (np.float64, np.float32):
            return None
        is_ascending = sorted(estimator.ngram_range) == list(estimator.ngram_range)
        return _ONE_GROUP if is_ascending else None

    def order(self, estimator: Any) -> tuple[Any, ...]:
        """Return a key for sorting a group, which puts the candidates with equal vocabularies next to each other."""
        values = values_of(estimator, _AFTER_COUNTING).values()
        return tuple(repr(value) for value in values)

    def fit(self, estimators: Sequence[Any], X: Any, y: Any, **params: Any) -> Iterator[SharedFit | None]:
        """Slice the counts for each candidate."""
        texts = list(X)
        analyse = estimators[0].build_analyzer()
        if not _analyses_repeatably(analyse, texts) or not _are_texts(texts):
            yield from [None] * len(estimators)
            return

        corpus = self._corpus_for(estimators[0], analyse)
        fold = _FoldCounts(corpus, texts)
        for estimator in estimators:
            start = time.perf_counter()
            columns = fold.columns_for(estimator)
            if not len(columns):  # Its own fit raises the error that says why.
                yield None
                continue

            output = fold.fit_transform(estimator, columns)
            # A separate fit would also have had to count the texts.
            seconds = time.perf_counter() - start + corpus.seconds_per_text * len(texts)
            transform = partial(fold.transform, estimator, columns)
            yield SharedFit(estimator, predict=transform, output=output, seconds=seconds)

    @cached_property
    def _corpora(self) -> list["_Corpus"]:
        """The counts for each analyser, with those used last at the end."""
        return []

    def _corpus_for(self, estimator: Any, analyse: _Analyser) -> "_Corpus":
        """Return the corpus of an estimator's analyser. If the other corpora are too large, drop the oldest of them."""
        settings = {name: value for name, value in estimator.get_params().items() if name not in _AFTER_COUNTING}
        corpus = next((kept for kept in self._corpora if kept.settings == settings), None)
        if corpus is None:
            corpus = _Corpus(settings, analyse)

        others = [other for other in self._corpora if other is not corpus]
        while sum(other.n_bytes for other in others) > _MAX_OTHER_BYTES:
            del others[0]
        self._corpora[:] = [*others, corpus]
        return corpus


class _Corpus:
    """The counts of all texts that one analyser has read so far.

    Attributes
    ----------
    settings : dict
        The parameters that made the analyser.
    columns : dict
        The column of each term.
    """

    def __init__(self, settings: dict[str, Any], analyse: _Analyser) -> None:
        self.settings = settings
        self._analyse = analyse
        self.columns: defaultdict[Any, int] = defaultdict()
        self.columns.default_factory = self.columns.__len__  # A new term gets the next column.
        self._rows: dict[Any, int] = {}  # This holds the row of each text.

        # These are the three arrays of a CSR matrix. A row has its terms in the order in which its text has them.
        self._data = array("i")
        self._indices = array("i")
        self._indptr = array("i", [0])

        self._seconds = 0.0
        self._text_bytes = 0

    @property
    def n_bytes(self) -> int:
        """An estimate of the memory that it holds."""
        n_entries = len(self.columns) + len(self._rows)
        return _COUNT_BYTES * len(self._data) + _DICT_ENTRY_BYTES * n_entries + self._text_bytes

    @property
    def seconds_per_text(self) -> float:
        """The mean time that it took to count a text."""
        return self._seconds / len(self._rows)

    def counts(self, texts: Sequence[Any]) -> Any:
        """Return a row for each text, and a column for each term of the corpus. New texts are counted first."""
        start = time.perf_counter()
        for text in texts:
            if text not in self._rows:
                self._add(text)
        self._seconds += time.perf_counter() - start

        arrays = (np.array(self._data), np.array(self._indices), np.array(self._indptr))
        all_counts = sparse.csr_array(arrays, shape=(len(self._rows), len(self.columns)))
        return all_counts[[self._rows[text] for text in texts]]

    def _add(self, text: Any) -> None:
        # Without `iter`, a mapping from the analyser would be taken for ready counts.
        term_counts = Counter(iter(self._analyse(text)))
        self._indices.extend(map(self.columns.__getitem__, term_counts))
        self._data.extend(term_counts.values())
        self._indptr.append(len(self._data))
        self._rows[text] = len(self._rows)
        self._text_bytes += len(text)


class _FoldCounts:
    """The counts of some training texts, with a column for each of their terms in alphabetical order."""

    def __init__(self, corpus: _Corpus, texts: Sequence[Any]) -> None:
        counts = corpus.counts(texts)

        # scikit-learn stores each row's counts in the order in which their terms first appear in the training texts,
        # and that decides how later sums round. So first put the columns in that order, and sort each row by them.
        by_appearance = pd.unique(counts.indices)
        counts = counts[:, by_appearance]
        counts.sort_indices()

        # Then make the columns alphabetical. Indexing renumbers a row's counts, and leaves them stored in their order.
        terms = np.fromiter(corpus.columns, dtype=object)[by_appearance]
        alphabetical = _sorting_order(terms.tolist())
        self._terms = terms[alphabetical]
        self._counts = counts[:, alphabetical]
        self._n_texts_by_term = np.bincount(self._counts.indices, minlength=len(terms))

        self._corpus = corpus
        self._corpus_columns = by_appearance[alphabetical]  # Where each of this fold's columns lies in the corpus.
        self._row_cache = RowCache()

    def columns_for(self, estimator: Any) -> Any:
        """Return the columns that a candidate keeps, by its `min_df`, `max_df` and `max_features`."""
        min_texts = self._as_count(estimator.min_df)
        max_texts = self._as_count(estimator.max_df)
        columns = np.flatnonzero((min_texts <= self._n_texts_by_term) & (self._n_texts_by_term <= max_texts))
        if estimator.max_features is None or len(columns) <= estimator.max_features:
            return columns

        # Ties fall as in scikit-learn only if the very same array is sorted.
        totals = np.asarray(_in_own_format(estimator, self._counts).sum(axis=0)).ravel()
        commonest_first = (-totals[columns]).argsort()
        return np.sort(columns[commonest_first[: estimator.max_features]])

    def fit_transform(self, estimator: Any, columns: Any) -> Any:
        """Make a candidate the fitted vectoriser of these columns, and return its output for the training texts."""
        terms = self._terms[columns].tolist()
        estimator.vocabulary_ = dict(zip(terms, range(len(terms)), strict=True))
        estimator.fixed_vocabulary_ = False

        output = _in_own_format(estimator, self._counts[:, columns])
        if not _is_tfidf(estimator):
            return output
        weighting = values_of(estimator, _WEIGHTING)
        estimator._tfidf = TfidfTransformer(**weighting).fit(output)
        return estimator._tfidf.transform(output, copy=False)

    def transform(self, estimator: Any, columns: Any, method: str, X: Any) -> Any:
        """Return a candidate's output for other rows, or None if they aren't text. This is `SharedFit.predict`."""
        rows = self._row_cache.entry_for(X)
        counts = rows.compute_once("counts", lambda: self._counts_of(list(X)))
        if counts is None:
            return None

        output = _in_own_format(estimator, counts[:, columns])
        if not _is_tfidf(estimator):
            return output
        return estimator._tfidf.transform(output, copy=False)

    def _as_count(self, count_or_share: Any) -> Any:
        """Return the number of training texts that a value of `min_df` or `max_df` stands for."""
        if isinstance(count_or_share, Integral):
            return int(count_or_share)
        return count_or_share * self._counts.shape[0]

    def _counts_of(self, texts: Sequence[Any]) -> Any:
        if not _are_texts(texts):
            return None
        counts = self._corpus.counts(texts)[:, self._corpus_columns]
        counts.sort_indices()
        return counts


def _is_tfidf(estimator: Any) -> bool:
    return hasattr(estimator, "norm")


def _analyses_repeatably(analyse: _Analyser, texts: Sequence[Any]) -> bool:
    """Tell whether the first texts give the same terms twice. The user's tokeniser might be random, or keep state."""
    return all(list(analyse(text)) == list(analyse(text)) for text in texts[:_TEXTS_ANALYSED_TWICE])


def _are_texts(values: Sequence[Any]) -> bool:
    types = set(map(type, values))
    return all(issubclass(cls, str | bytes) for cls in types)


def _sorting_order(terms: list[Any]) -> Any:
    """Return the positions of the terms in their sorted order, like `argsort`."""
    return np.array(sorted(range(len(terms)), key=terms.__getitem__), dtype=int)


def _in_own_format(estimator: Any, counts: Any) -> Any:
    """Return counts as a vectoriser gives them: in its `dtype`, as ones if it is `binary`, and in the usual class."""
    wants_array = get_config().get("sparse_interface") == "sparray"
    sparse_class = sparse.csr_array if wants_array else sparse.csr_matrix
    values = np.ones_like(counts.data) if estimator.binary else counts.data
    return sparse_class((values.astype(estimator.dtype), counts.indices, counts.indptr), counts.shape)
