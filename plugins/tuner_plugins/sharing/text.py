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
from tuner_plugins.sharing.models import is_exactly, is_valid, values_of
from tuner_plugins.sharing.reuse import SeenRows

_WEIGHTING = ("norm", "use_idf", "smooth_idf", "sublinear_tf")
_AFTER_COUNTING = ("min_df", "max_df", "max_features", "binary", *_WEIGHTING)
_MEMORY = 2**26  # bytes of counts that are kept for other ways of reading the texts
_TERM_BYTES = 120
_TRIED_TWICE = 20  # texts


class Vectoriser:
    """`CountVectorizer` and `TfidfVectorizer`, over folds and over all that follows the counting."""

    quicker_from = 100

    def parameters(self, estimator: Any) -> Collection[str]:
        """Return the parameters that act on the counts."""
        is_known = is_exactly(estimator, "sklearn", "CountVectorizer", "TfidfVectorizer")
        return list(values_of(estimator, _AFTER_COUNTING)) if is_known else []

    def group(self, estimator: Any) -> str | None:
        """Take those that learn their vocabulary from the texts themselves."""
        if not is_valid(estimator) or estimator.input != "content" or estimator.vocabulary is not None:
            return None
        has_its_type = not hasattr(estimator, "norm") or estimator.dtype in (np.float64, np.float32)
        return "" if has_its_type and sorted(estimator.ngram_range) == list(estimator.ngram_range) else None

    def order(self, estimator: Any) -> tuple[Any, ...]:
        """Keep equal vocabularies together."""
        return tuple(map(repr, values_of(estimator, _AFTER_COUNTING).values()))

    def fit(self, estimators: Sequence[Any], X: Any, y: Any, **params: Any) -> Iterator[SharedFit | None]:
        """Slice the counts for each candidate."""
        texts, analyse = list(X), estimators[0].build_analyzer()
        # The user's own tokeniser might be random, or keep state.
        repeats = all(list(analyse(text)) == list(analyse(text)) for text in texts[:_TRIED_TWICE])
        if not repeats or not _are_texts(texts):
            yield from [None] * len(estimators)
            return
        corpus = self._corpus(estimators[0], analyse)
        fold = _Fold(corpus, texts)
        for estimator in estimators:
            start = time.perf_counter()
            columns = fold.columns_for(estimator)
            if not len(columns):  # its own fit says why
                yield None
                continue
            vocabulary = dict(zip(fold.terms[columns].tolist(), range(len(columns)), strict=True))
            vars(estimator).update(vocabulary_=vocabulary, fixed_vocabulary_=False)
            output = _as_given_by(estimator, fold.counts[:, columns])
            if hasattr(estimator, "norm"):
                estimator._tfidf = TfidfTransformer(**values_of(estimator, _WEIGHTING)).fit(output)
                output = estimator._tfidf.transform(output, copy=False)
            seconds = time.perf_counter() - start + corpus.seconds_per_text * len(texts)
            yield SharedFit(
                estimator, predict=partial(fold.transform, estimator, columns), output=output, seconds=seconds
            )

    @cached_property
    def _corpora(self) -> list["_Corpus"]:
        return []

    def _corpus(self, estimator: Any, analyse: Callable[[Any], Any]) -> "_Corpus":
        settings = {name: value for name, value in estimator.get_params().items() if name not in _AFTER_COUNTING}
        corpus = next((one for one in self._corpora if one.settings == settings), None) or _Corpus(settings, analyse)
        others = [one for one in self._corpora if one is not corpus]
        while sum(one.n_bytes for one in others) > _MEMORY:
            del others[0]
        self._corpora[:] = [*others, corpus]
        return corpus


class _Corpus:
    """The counts of all texts seen so far, each text's terms in the order in which it has them."""

    def __init__(self, settings: dict[str, Any], analyse: Callable[[Any], Any]) -> None:
        self.settings, self._analyse = settings, analyse
        self.columns: defaultdict[Any, int] = defaultdict()
        self.columns.default_factory = self.columns.__len__  # a new term gets the next column
        self._rows: dict[Any, int] = {}
        self._indices, self._counts, self._ends = array("i"), array("i"), array("i", [0])
        self._seconds, self._text_bytes = 0.0, 0

    @property
    def n_bytes(self) -> int:
        return 8 * len(self._counts) + _TERM_BYTES * (len(self.columns) + len(self._rows)) + self._text_bytes

    @property
    def seconds_per_text(self) -> float:
        return self._seconds / len(self._rows)

    def counts(self, texts: Sequence[Any]) -> Any:
        """Return a row for each text, and a column for each term of the corpus."""
        start = time.perf_counter()
        for text in texts:
            if text not in self._rows:
                counted = Counter(iter(self._analyse(text)))
                self._indices.extend(map(self.columns.__getitem__, counted))
                self._counts.extend(counted.values())
                self._ends.append(len(self._counts))
                self._rows[text] = len(self._rows)
                self._text_bytes += len(text)
        self._seconds += time.perf_counter() - start
        parts = tuple(np.array(part) for part in (self._counts, self._indices, self._ends))
        return sparse.csr_array(parts, (len(self._rows), len(self.columns)))[[self._rows[text] for text in texts]]


class _Fold:
    """The counts of some training texts, with a column for each of their terms in alphabetical order."""

    def __init__(self, corpus: _Corpus, texts: Sequence[Any]) -> None:
        counts = corpus.counts(texts)
        # scikit-learn leaves each row's terms in the order of their first appearance, and later sums round by that.
        as_met = pd.unique(counts.indices)
        counts = counts[:, as_met]
        counts.sort_indices()
        terms = np.fromiter(corpus.columns, object)[as_met]
        alphabetical = np.array(sorted(range(len(terms)), key=terms.tolist().__getitem__), dtype=int)
        self.terms, self.counts = terms[alphabetical], counts[:, alphabetical]
        self._corpus, self._in_corpus = corpus, as_met[alphabetical]
        self._n_texts_with = np.bincount(self.counts.indices, minlength=len(terms))
        self._seen = SeenRows()

    def columns_for(self, estimator: Any) -> Any:
        """Return the columns that a candidate keeps."""
        limits = (estimator.min_df, estimator.max_df)
        low, high = (int(limit) if isinstance(limit, Integral) else limit * self.counts.shape[0] for limit in limits)
        columns = np.flatnonzero((low <= self._n_texts_with) & (self._n_texts_with <= high))
        if estimator.max_features is None or len(columns) <= estimator.max_features:
            return columns
        # Ties fall as in scikit-learn only if the very same array is sorted.
        totals = np.asarray(_as_given_by(estimator, self.counts).sum(axis=0)).ravel()
        return np.sort(columns[(-totals[columns]).argsort()[: estimator.max_features]])

    def transform(self, estimator: Any, columns: Any, method: str, X: Any) -> Any:
        """Return what a fitted candidate makes of other texts."""
        counts = self._seen.of(X).once("counts", lambda: self._counts_of(list(X)))
        if counts is None:
            return None
        output = _as_given_by(estimator, counts[:, columns])
        return estimator._tfidf.transform(output, copy=False) if hasattr(estimator, "norm") else output

    def _counts_of(self, texts: Sequence[Any]) -> Any:
        if not _are_texts(texts):
            return None
        counts = self._corpus.counts(texts)[:, self._in_corpus]
        counts.sort_indices()
        return counts


def _are_texts(values: Sequence[Any]) -> bool:
    return all(issubclass(kind, str | bytes) for kind in set(map(type, values)))


def _as_given_by(estimator: Any, counts: Any) -> Any:
    kind = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
    values = np.ones_like(counts.data) if estimator.binary else counts.data
    return kind((values.astype(estimator.dtype), counts.indices, counts.indptr), counts.shape)
