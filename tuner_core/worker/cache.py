"""One fold's rows, carried through the fitted steps of a pipeline."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from sklearn.pipeline import Pipeline

from tuner_core.model.building import within
from tuner_core.model.rows import Data, fresh, n_bytes
from tuner_core.model.scoring import GroundTruth
from tuner_core.model.threads import one_thread
from tuner_core.sharing.steps import Step
from tuner_core.worker.job import Work

Part = Literal["test", "train"]

MEMORY = 2**27  # bytes that a worker keeps between units, over all folds


class Fold:
    """A fold's raw rows. Small folds are sliced once; large ones on each use, so that no second copy is held."""

    seconds = 0.0

    def __init__(self, work: Work, split: int, fraction: float, pairwise: bool) -> None:
        self._data, self.pinned = work.data, work.pinned
        self._index = {"train": work.folds.train(split, fraction), "test": work.folds.splits[split][1]}
        self._columns = self._index["train"] if pairwise else None
        size = n_bytes(work.data.X)
        self._small = size * len(work.folds) <= MEMORY / 2
        self.size = size if self._small else 0
        self._parts: dict[Part, Data] = {}
        self._examiners: dict[Part, GroundTruth] = {}

    def _part(self, part: Part) -> Data:
        data = self._parts.get(part) or self._data.take(self._index[part], self._columns)
        if self._small:
            self._parts[part] = data
        return data

    def training(self, model: Any, last_use: bool) -> Data:
        """Return training rows that are the model's to use."""
        return self._part("train").copy() if self._small else self._part("train")

    def rows(self, part: Part) -> Any:
        """Return the rows to score. They must not be written into."""
        return self._part(part).X

    def examiner(self, part: Part) -> GroundTruth:
        """Return the examiner for the rows to score."""
        if part not in self._examiners:
            truth = replace(self._data, X=range(len(self._data)), fit_params={})
            self._examiners[part] = GroundTruth(truth.take(self._index[part]))
        return self._examiners[part]


class Prefix:
    """A fitted step and its output. A failure is kept too, so that each candidate below it fails without a refit."""

    def __init__(self, parent: "Fold | Prefix", key: str, step: Step, seed: int | None, last_use: bool) -> None:
        self.key, self.path, self._parent = key, step.path, parent
        self.pinned: bool = parent.pinned
        self.error: Exception | None = None
        self._rows: dict[Part, Any] = {}
        self.size = 0
        start = time.perf_counter()
        try:
            self.fitted = step.build(seed)
            if self.pinned:
                one_thread(self.fitted)
            data = parent.training(self.fitted, last_use)
            self._output: Data | None = replace(data, X=_fit_transform(self.fitted, data, step.path))
            self.size = n_bytes(self._output.X)
        except Exception as error:
            self.error = error
        self.seconds: float = parent.seconds + time.perf_counter() - start

    def training(self, model: Any, last_use: bool) -> Data:
        """Return training rows that are the model's to use. A large output is given away on its last use."""
        output = self._output
        assert output is not None
        if last_use and self.size > MEMORY:
            self._output = None
            return output
        return output.copy()

    def rows(self, part: Part) -> Any:
        """Return the rows to score. Training rows are transformed anew, as `fit_transform` may give other values."""
        if part not in self._rows:
            self._rows[part] = self.fitted.transform(fresh(self._parent.rows(part)))
            self.size += n_bytes(self._rows[part])
        return self._rows[part]


def _fit_transform(transformer: Any, data: Data, path: str) -> Any:
    params = within(path, data.fit_params)
    if hasattr(transformer, "fit_transform"):
        return transformer.fit_transform(data.X, data.y, **params)
    return transformer.fit(data.X, data.y, **params).transform(data.X)


class Branch:
    """A fold and the one chain of fitted steps that is held for it."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        self._chain: list[Prefix] = []

    @property
    def tip(self) -> Fold | Prefix:
        """What feeds the last step."""
        return self._chain[-1] if self._chain else self.fold

    @property
    def size(self) -> int:
        """The bytes held."""
        return self.fold.size + sum(prefix.size for prefix in self._chain)

    def grow(self, keys: Sequence[str], steps: Sequence[Step], seed: int | None, last_keys: Sequence[str]) -> None:
        """Make the chain end in these steps, keeping those that it has. `last_keys` is the unit's last path."""
        for depth, (key, step) in enumerate(zip(keys, steps, strict=True)):
            if depth == len(self._chain) or self._chain[depth].key != key:
                del self._chain[depth:]
                last_use = keys[: depth + 1] == last_keys[: depth + 1]
                self._chain.append(Prefix(self.tip, key, step, seed, last_use))
            if error := self._chain[depth].error:
                raise error
        del self._chain[len(keys) :]

    def assemble(self, skeleton: Any, path: str, model: Any) -> Any:
        """Put the fitted steps and a fitted last step into an unfitted pipeline."""
        fitted = {prefix.path: prefix.fitted for prefix in self._chain} | {path: model}

        def fill(part: Any, path: str) -> Any:
            if path not in fitted and isinstance(part, Pipeline):
                part.steps = [(name, fill(step, f"{path}{name}__")) for name, step in part.steps]
            return fitted.get(path, part)

        return fill(skeleton, "")
