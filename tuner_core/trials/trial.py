"""A trial: its scores so far, and how they stand against the limits."""

import itertools
import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from tuner_core.basics.pickling import public, with_format, without_format
from tuner_core.basics.values import printable
from tuner_core.trials.outcomes import Failure, Outcome

MODEL = "model"  # the parameter that chooses among several models
ROUNDS = "n_rounds"  # the column that holds a model's best number of rounds
TIMES = ("fit_time", "score_time")
PARTIAL = ("dropped", "pending")  # the statuses of trials that lack some folds or rows

Standing = tuple[float, int, float]  # after a round: the fraction of the rows, the folds scored, and their mean


@public
@dataclass
class Limit:
    """Bounds on the mean of a column, after it is multiplied by `sign`. `name` is what the user called that.

    Attributes
    ----------
    growth : dict
        For a limit on the model itself: by a trial's number, the factor by which its final model exceeds that mean.
    usual_growth : float
        That factor for the trials that `growth` lacks.
    """

    name: str
    column: str
    sign: int
    low: float
    high: float
    growth: dict[int, float] = field(default_factory=dict)
    usual_growth: float = 1.0

    def value(self, trial: "Trial") -> float:
        """Return what the bounds apply to."""
        return self.growth.get(trial.number, self.usual_growth) * self.sign * trial.mean(self.column)

    def excess(self, trial: "Trial") -> float:
        """Return how far outside a trial lies, as a share of the bound that it breaks. Infinity if it has no value."""
        if self.low <= (value := self.value(trial)) <= self.high:
            return 0.0
        bound = self.low if value < self.low else self.high
        return abs(value - bound) / (abs(bound) or 1) if math.isfinite(value) else math.inf

    def overshoots(self, trial: "Trial") -> dict[str, float]:
        """Return how far a trial is past each bound: about the log of their ratio, but defined for any sign."""

        def past(bound: float) -> float:
            unit = abs(bound) / 100 or 1
            return math.asinh(self.value(trial) / unit) - math.asinh(bound / unit)

        ends = ("min", self.low, -1), ("max", self.high, 1)
        return {f"{end} {self.name}": sign * past(bound) for end, bound, sign in ends if math.isfinite(bound)}


class SplitTable:
    """One trial's outcomes at one fraction of the rows: a row per split, kept in columns so that millions fit."""

    __slots__ = ("columns", "done", "failures")

    def __init__(self, n_splits: int) -> None:
        self.done = bytearray(n_splits)
        self.columns: dict[str, array[float]] = {}
        self.failures: dict[int, Failure] = {}

    def to_plain(self) -> dict[str, Any]:
        """Return the table as lists and dicts."""
        columns = {name: column.tolist() for name, column in self.columns.items()}
        return {"done": list(self.done), "columns": columns, "failures": self.failures}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "SplitTable":
        """Return the table that `to_plain` was given."""
        table = cls(0)
        table.done = bytearray(plain["done"])
        table.columns = {name: array("d", values) for name, values in plain["columns"].items()}
        table.failures = dict(plain["failures"])
        return table


@dataclass(slots=True)
class TrialLog:
    """What has happened to a trial. Whoever made the trial writes here, and everyone else reads through `Trial`."""

    metric: str
    n_splits: int
    error_score: float = math.nan
    tables: dict[float, SplitTable] = field(default_factory=dict)
    rounds: list[Standing] = field(default_factory=list)
    finished: float = 0.0
    limits: Sequence[Limit] = ()
    order: Sequence[int] = ()  # the splits, as the rounds brought them
    row_losses: dict[int, Sequence[float]] = field(default_factory=dict)  # by split; no pickle keeps them
    is_pending: bool = False  # whether its search may yet give it more folds

    def add(self, outcome: Outcome, fraction: float) -> None:
        """Write an outcome into its split's row."""
        if fraction not in self.tables:
            self.tables[fraction] = SplitTable(self.n_splits)
        table = self.tables[fraction]
        for name, value in outcome.values.items():
            if name not in table.columns:
                table.columns[name] = array("d", [math.nan]) * self.n_splits
            table.columns[name][outcome.split] = value
        if outcome.error:
            table.failures[outcome.split] = Failure(outcome.cause or "fit", outcome.error)
        table.done[outcome.split] = 1
        if outcome.row_losses and fraction == 1:
            self.row_losses[outcome.split] = array("d", outcome.row_losses)

    def remove(self, split: int, fraction: float) -> None:
        """Empty a split's row."""
        table = self.tables[fraction]
        for column in table.columns.values():
            column[split] = math.nan
        table.failures.pop(split, None)
        table.done[split] = 0
        if not any(table.done):
            del self.tables[fraction]

    def end_round(self, trial: "Trial") -> None:
        """Note where this log's trial stands, if a round has taken it further."""
        if not self.tables:
            return
        reached, self.order = (trial.fraction, len(trial.splits)), trial.splits_by_round
        if not self.rounds or self.rounds[-1][:2] != reached:
            self.rounds.append((*reached, trial.mean_score))


@public
class Trial:
    """One candidate and its scores so far. It is read-only: the dicts and lists that it returns are copies."""

    __slots__ = ("_family", "_key", "_log", "_number", "_params")

    def __init__(self, number: int, params: dict[str, Any], key: str, family: int, log: TrialLog) -> None:
        self._number, self._params, self._key, self._family, self._log = number, params, key, family, log

    @property
    def number(self) -> int:
        """Its place in the order proposed. A sampler may also see trials of `start_from`, numbered below zero."""
        return self._number

    @property
    def params(self) -> dict[str, Any]:
        """The parameter values."""
        return dict(self._params)

    @property
    def key(self) -> str:
        """A text that is equal for equal parameters."""
        return self._key

    @property
    def family(self) -> int:
        """Its own number, or that of the trial whose fits give this one for free. A family costs one fit a split."""
        return self._family

    @property
    def is_free(self) -> bool:
        """Whether it came along with another trial, and was not proposed by the sampler."""
        return self._family != self._number

    @property
    def metric(self) -> str:
        """The name of the selecting metric."""
        return self._log.metric

    @property
    def n_splits(self) -> int:
        """The number of folds in the search."""
        return self._log.n_splits

    @property
    def status(self) -> Literal["complete", "dropped", "failed", "pending"]:
        """Whether it has a score on all folds with all rows, or failed on one. Until then it counts as "dropped".

        In a stored run that has not ended, or after an interrupt, it is "pending" instead.
        """
        table = self._table(None)
        if table.failures:
            return "failed"
        if self.fraction == 1 and all(table.done):
            return "complete"
        return "pending" if self._log.is_pending else "dropped"

    @property
    def excess(self) -> float:
        """How far its means so far lie outside the search's `limits`, in shares of the bounds. Only 0 can win."""
        return sum(limit.excess(self) for limit in self._log.limits) if self._log.limits and self._log.tables else 0.0

    @property
    def overshoots(self) -> dict[str, float]:
        """For each bound in `limits`, how far it is past that, on a log scale. It is negative within the bound."""
        return {name: value for limit in self._log.limits for name, value in limit.overshoots(self).items()}

    @property
    def fractions(self) -> list[float]:
        """The fractions of the training rows that it was fitted on, in rising order. Empty before its first fit."""
        return sorted(self._log.tables)

    @property
    def fraction(self) -> float:
        """The largest of `fractions`. Its scores, splits and status are those at this fraction."""
        return max(self._log.tables, default=0.0)

    @property
    def splits(self) -> list[int]:
        """The splits that were run."""
        return [split for split, done in enumerate(self._table(None).done) if done]

    @property
    def splits_by_round(self) -> list[int]:
        """The same splits, those of earlier rounds first."""
        done = self._table(None).done
        return [split for split in dict.fromkeys([*self._log.order, *range(len(done))]) if done[split]]

    def has(self, split: int, fraction: float) -> bool:
        """Tell whether a split was run with a fraction of the training rows."""
        table = self._log.tables.get(fraction)
        return table is not None and bool(table.done[split])

    @property
    def scores(self) -> tuple[float, ...]:
        """The selecting metric on each split: NaN where it wasn't run, and `error_score` where it failed."""
        return self.column(f"test_{self.metric}")

    def scores_at(self, fraction: float) -> tuple[float, ...]:
        """Return the selecting metric on each split at a fraction of the rows: NaN where it wasn't run or failed."""
        table = self._table(fraction)
        scores = list(table.columns.get(f"test_{self.metric}", [math.nan] * self.n_splits))
        for split in table.failures:
            scores[split] = math.nan
        return tuple(scores)

    def row_losses(self, split: int) -> Sequence[float] | None:
        """Return what the rows of a split took from its score, summed in up to 32 blocks that all trials share.

        It is None unless the scheduler has `reads_row_losses`, the metric has such losses, and rows are independent.
        """
        losses = self._log.row_losses.get(split)
        return losses and tuple(losses)

    @property
    def mean_score(self) -> float:
        """The mean of `scores` over the splits that were run."""
        return self.mean(f"test_{self.metric}")

    @property
    def std_score(self) -> float:
        """The standard deviation of `scores` over the splits that were run."""
        mean, scores = self.mean_score, self.scores
        gaps = [scores[split] - mean for split in self.splits]
        return math.sqrt(sum(gap * gap for gap in gaps) / len(gaps)) if gaps else math.nan

    @property
    def columns(self) -> list[str]:
        """What was recorded: `fit_time`, `score_time`, `test_<metric>`, `train_<metric>` and any `n_rounds`."""
        return list(self._table(None).columns)

    def column(self, name: str) -> tuple[float, ...]:
        """Return one of `columns`, with a value for each split."""
        table = self._table(None)
        values = list(table.columns.get(name, [math.nan] * self.n_splits))
        for split, failure in table.failures.items():
            if math.isnan(values[split]) and failure.cause != "nan":
                values[split] = 0.0 if name in TIMES else self._log.error_score
        return tuple(values)

    def mean(self, name: str) -> float:
        """Return the mean of a column over the splits that were run."""
        table = self._table(None)
        column = self.column(name) if table.failures or name not in table.columns else table.columns[name]
        values = list(itertools.compress(column, table.done))
        return sum(values) / len(values) if values else math.nan

    def failures(self, fraction: float | None = None) -> dict[int, Failure]:
        """Return the failure on each split that has one, at a fraction of the rows: by default, the largest."""
        return dict(self._table(fraction).failures)

    @property
    def error(self) -> str | None:
        """Why it failed, on the first split where it did."""
        failures = self._table(None).failures
        return failures[min(failures)].error if failures else None

    @property
    def rounds(self) -> list[Standing]:
        """After each round that it took part in: the fraction of rows, the folds scored, and their mean score."""
        return list(self._log.rounds)

    @property
    def finished(self) -> float:
        """Seconds from the start of the search to its latest score."""
        return self._log.finished

    def renamed(self, number: int, params: dict[str, Any], key: str, family: int, limits: Sequence[Limit]) -> "Trial":
        """Return the same scores as a trial of another search, under those of its limits that it has values for."""
        known = [limit for limit in limits if limit.column in self.columns]
        return Trial(number, params, key, family, replace(self._log, limits=known))

    def by_metric(self, metric: str) -> "Trial":
        """Return the same trial with another of its metrics as the selecting one, and without its `rounds`."""
        return Trial(self._number, self._params, self._key, self._family, replace(self._log, metric=metric, rounds=[]))

    def _table(self, fraction: float | None) -> SplitTable:
        tables = self._log.tables
        if fraction is None and 1.0 in tables:  # the usual case, which views meet many times for each trial
            return tables[1.0]
        return tables.get(fraction or max(tables, default=0.0)) or SplitTable(self.n_splits)

    def __getstate__(self) -> dict[str, Any]:
        identity = {"number": self._number, "params": self._params, "key": self._key, "family": self._family}
        log = {field.name: getattr(self._log, field.name) for field in fields(self._log) if field.name != "row_losses"}
        log["tables"] = {fraction: table.to_plain() for fraction, table in self._log.tables.items()}
        return with_format(identity | {"log": log})

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, tuple):  # release 0.2 pickled the slots as they were
            Trial.__init__(self, **{name.removeprefix("_"): value for name, value in state[1].items()})
            self._log.row_losses = {}
            self._log.is_pending = False
            return
        state = without_format(state)
        tables = {fraction: SplitTable.from_plain(table) for fraction, table in state["log"]["tables"].items()}
        state["log"] = TrialLog(**state["log"] | {"tables": tables})
        Trial.__init__(self, **state)

    def __repr__(self) -> str:
        return printable(f"Trial({self._params!r}, mean_score={self.mean_score:.4g}, status={self.status!r})")
