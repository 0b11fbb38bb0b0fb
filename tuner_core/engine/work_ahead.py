"""Cells that idle workers run before any round asks for them. Their outcomes stay hidden until one does."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tuner_core.engine import kept
from tuner_core.engine.history import History
from tuner_core.sharing.graph import TrialGraph
from tuner_core.sharing.order import bundles
from tuner_core.trials.evidence import most_promising
from tuner_core.trials.outcomes import Outcome
from tuner_core.trials.trial import Trial
from tuner_core.worker.task import Unit

Cell = tuple[int, int]  # a trial's number and a split, with all training rows

LEAST_WORKERS = 16  # a laptop's rounds are nearly full as they are, and wrong guesses would only heat it
_MOST_GUESSING = 0.8  # of the workers. A guess can't be taken back, and may be slow.
_SURVIVORS = 1 / 3  # about this share of the trials gets one fold more
_RANKINGS = 20  # the trials are ranked afresh when one in this many has a new score


class _Guess(NamedTuple):
    """A family on one split, and how far that is from being asked for: 0 is certain, and 1 is on the brink."""

    distance: float
    family: list[Trial]
    split: int


class WorkAhead:
    """Guesses that the leading trials will get more folds. A guess changes when a cell is run, and nothing else.

    Attributes
    ----------
    awaited : set
        The cells of this round that were begun before it, and are still running.
    """

    def __init__(self, history: History, graph_of: Callable[[Trial], TrialGraph]) -> None:
        self._history, self._graph_of = history, graph_of
        self._hidden: dict[Cell, Outcome] = {}
        self._hidden_bytes = 0
        self._running: set[Cell] = set()
        self._guessed: set[Cell] = set()
        self.awaited: set[Cell] = set()
        self._expects_candidates = False
        self._upcoming: list[_Guess] = []
        self._numbers: set[int] = set()
        self._splits: Sequence[int] = ()
        self._guesses: list[_Guess] = []
        self._rank_again_at = 0.0
        self._is_stopped = self._is_partial = False

    def begin_round(self, graphs: Sequence[TrialGraph], splits: Sequence[int], fraction: float) -> list[Outcome]:
        """Return the hidden outcomes that a round asks for."""
        self._numbers, self._splits, self._rank_again_at = {graph.number for graph in graphs}, splits, 0
        self._is_partial = bool(graphs) and fraction == 1 and len(splits) < self._history.trials[0].n_splits

        def is_asked(cell: Cell) -> bool:
            return fraction == 1 and cell[0] in self._numbers and cell[1] in splits

        self.awaited = set(filter(is_asked, self._running))
        return [self._hidden.pop(cell) for cell in list(filter(is_asked, self._hidden))]

    def expect(self, more_candidates: bool, cells: Sequence[tuple[Trial, int]]) -> None:
        """Note whether the sampler has more to propose, and the cells of any batch that it has proposed ahead."""
        self._expects_candidates = more_candidates
        units: dict[Cell, list[Trial]] = {}
        for trial, split in cells:
            is_new = (trial.family, split) not in self._guessed and not trial.has(split, 1)
            if is_new and not self._history.open_curve(trial):
                units.setdefault((trial.family, split), []).append(trial)
        self._upcoming = [_Guess(0, family, split) for (_, split), family in reversed(units.items())]

    def take(self, n_workers: int, n_guesses: int, width: int) -> Unit | None:
        """Return the best guess, given how many are running, and the most tasks that the round has had at once.

        A long shot is made only for a spare worker, which another round of that width won't miss.
        """
        if self._is_stopped or n_workers < LEAST_WORKERS:
            return None
        if self._upcoming:
            return self._begin(self._upcoming.pop())
        n_spare = n_workers - width - n_guesses
        if n_guesses >= _MOST_GUESSING * n_workers:
            return None
        if not self._is_partial or (self._expects_candidates and n_spare <= 0):  # they may displace today's leaders
            return None
        if self._history.n_cells >= self._rank_again_at:
            self._rank_again_at = self._history.n_cells + max(1, len(self._history.trials) / _RANKINGS)
            self._guesses = sorted(self._open_guesses(), key=lambda guess: -guess.distance)
        if self._guesses and (n_spare > 0 or self._guesses[-1].distance <= 1):
            return self._begin(self._guesses.pop())
        return None

    def _begin(self, guess: _Guess) -> Unit:
        cells = {(trial.number, guess.split) for trial in guess.family}
        self._running |= cells
        self._guessed |= cells
        (graphs, *others) = bundles([self._graph_of(trial) for trial in guess.family])
        return Unit(0, 0, guess.split, sum(others, graphs))

    def hear(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """Hide the outcomes of a guess, and return those that the round is waiting for.

        After a crash, or an error that would end the search, the cell is simply run again if it is asked for.
        """
        asked = []
        for outcome in outcomes:
            cell = outcome.trial, outcome.split
            if self._is_stopped or outcome.exception or outcome.cause in ("killed", "crash", "timeout"):
                continue
            if cell in self.awaited:
                asked.append(outcome)
            elif not outcome.transient:
                self._hide(outcome)
            self._running.discard(cell)
            self.awaited.discard(cell)
        return asked

    def _hide(self, outcome: Outcome) -> None:
        self._hidden_bytes += sum(int(array.nbytes) for array in (outcome.predictions or {}).values())
        if self._hidden_bytes > kept.MEMORY:  # they are made again if they turn out to be needed
            outcome.predictions = None
        self._hidden[outcome.trial, outcome.split] = outcome

    def end(self, cells: Iterator[Cell]) -> None:
        """Note that a guess's task has ended."""
        ended = set(cells)
        self._running -= ended
        self.awaited -= ended

    def stop(self) -> None:
        """Guess no more and reveal nothing, as when a shortcut has proved wrong."""
        self._is_stopped, self._hidden = True, {}

    def _open_guesses(self) -> Iterator[_Guess]:
        """Yield the next few splits of each unfinished family."""
        trials = self._history.trials
        families: dict[int, list[Trial]] = {}
        for trial in trials:
            families.setdefault(trial.family, []).append(trial)
        ranked = [trial.family for trial in most_promising(trials) if trial.status == "dropped"]
        unscored = {trials[number].family for number in self._numbers if not trials[number].fraction} - set(ranked)
        places = itertools.chain(zip(ranked, itertools.count(1)), ((one, len(families) / 2) for one in unscored))
        for family, place in places:
            members = families[family]
            if self._history.open_curve(members[0]):  # its rounds aren't known yet
                continue
            asked = self._splits if any(trial.number in self._numbers for trial in members) else ()
            has = {*asked, *(split for trial in members for split in trial.splits)}
            splits = [one for one in dict.fromkeys([*self._splits, *range(trials[0].n_splits)]) if one not in has]
            for depth, split in enumerate(splits[:8], len(has)):
                if (family, split) not in self._guessed:
                    yield _Guess(place / (len(families) * _SURVIVORS ** min(depth, 50)), members, split)
