"""Give idle workers speculative work: cells that no round has asked for yet, but that one is likely to.

A round often has fewer cells than a cluster has workers, and the next round can't be known until it has ended. Two
kinds of cell can be foreseen, though: those of a batch that the sampler has proposed ahead, and the other folds of the
trials that lead. Their outcomes stay hidden until a round asks for them. So speculation changes when a cell is run, and
never the result.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tuner_core.engine.history import PREDICTIONS_MEMORY, History
from tuner_core.sharing.graph import TrialGraph
from tuner_core.sharing.order import bundles
from tuner_core.trials.evidence import most_promising
from tuner_core.trials.outcomes import Outcome
from tuner_core.trials.trial import Trial
from tuner_core.worker.task import Unit

CellKey = tuple[int, int]  # A trial's number and a split. Speculative cells always have all the training rows.

LEAST_WORKERS = 16  # A laptop's rounds are nearly full as they are, and needless fits would only heat it.
_MOST_SPECULATIVE_SHARE = 0.8  # This leaves some workers free, as a speculative task can't be taken back.
_SURVIVING_SHARE = 1 / 3  # About this share of the trials gets one fold more.
_RANKINGS_PER_FOLD = 20  # The trials are ranked afresh each time that one in this many has got a new score.
_MOST_SPLITS_AHEAD = 8
_MOST_ELIMINATIONS = 50  # This caps the exponent of `_SURVIVING_SHARE`, so that the power never rounds to zero.


class _Speculation(NamedTuple):
    """A family on one split.

    Attributes
    ----------
    distance : float
        How far it is from being asked for: the family's rank, divided by the number of families that are expected to
        get this split. A distance of up to 1 means that it is likely to be asked for, and 0 that it is certain to be.
    """

    distance: float
    family: list[Trial]
    split: int


class WorkAhead:
    """Chooses speculative units, and hides their outcomes until a round asks for them.

    Attributes
    ----------
    awaited : set
        The cells of this round that were begun before it, and are still running.
    """

    def __init__(self, history: History, graph_of: Callable[[Trial], TrialGraph]) -> None:
        self._history = history
        self._graph_of = graph_of
        self._is_stopped = False

        self._ever_begun: set[CellKey] = set()
        self._running: set[CellKey] = set()
        self.awaited: set[CellKey] = set()
        self._hidden: dict[CellKey, Outcome] = {}
        self._hidden_bytes = 0

        self._round_trials: set[int] = set()
        self._round_splits: Sequence[int] = ()
        self._round_leaves_folds = False  # Whether the round fits on all training rows, but only some of the folds.

        # Both lists have the next to be taken at their end.
        self._of_next_batch: list[_Speculation] = []
        self._of_leaders: list[_Speculation] = []
        self._expects_candidates = False
        self._rank_again_at = 0.0  # The leaders are ranked afresh once the history has this many outcomes.

    def begin_round(self, graphs: Sequence[TrialGraph], splits: Sequence[int], fraction: float) -> list[Outcome]:
        """Take note of a new round, and return the hidden outcomes that it asks for."""
        self._round_trials = {graph.number for graph in graphs}
        self._round_splits = splits
        self._rank_again_at = 0
        self._round_leaves_folds = False
        if graphs and fraction == 1:
            self._round_leaves_folds = len(splits) < self._history.trials[0].n_splits

        def is_asked_for(cell: CellKey) -> bool:
            number, split = cell
            return fraction == 1 and number in self._round_trials and split in splits

        self.awaited = {cell for cell in self._running if is_asked_for(cell)}
        revealed = [cell for cell in self._hidden if is_asked_for(cell)]
        return [self._hidden.pop(cell) for cell in revealed]

    def expect(self, more_candidates: bool, cells: Sequence[tuple[Trial, int]]) -> None:
        """Note whether the sampler has more to propose, and the cells of any batch that it has proposed ahead."""
        self._expects_candidates = more_candidates
        members_by_cell: dict[CellKey, list[Trial]] = {}
        for trial, split in cells:
            family_cell = (trial.family, split)  # A family has the number of the trial that was proposed.
            is_new = family_cell not in self._ever_begun and not trial.has(split, fraction=1)
            # A booster has an open curve until its first fold has settled its number of boosting rounds.
            if is_new and not self._history.unsettled_curve(trial):
                members_by_cell.setdefault(family_cell, []).append(trial)

        self._of_next_batch = []
        for (_, split), members in reversed(members_by_cell.items()):
            self._of_next_batch.append(_Speculation(distance=0, family=members, split=split))

    def take(self, n_workers: int, n_speculative: int, round_width: int) -> Unit | None:
        """Return the unit that is most likely to be asked for, or None if an idle worker had better stay idle.

        Parameters
        ----------
        n_speculative : int
            The speculative tasks that are running.
        round_width : int
            The most tasks that the round has had at once. A worker is spare if it would be left over beside that many
            tasks and the speculative ones.
        """
        if self._is_stopped or n_workers < LEAST_WORKERS:
            return None
        if self._of_next_batch:
            return self._begin(self._of_next_batch.pop())

        if n_speculative >= _MOST_SPECULATIVE_SHARE * n_workers or not self._round_leaves_folds:
            return None
        has_spare_worker = n_workers - round_width - n_speculative > 0
        if self._expects_candidates and not has_spare_worker:  # New candidates may displace the present leaders.
            return None

        self._rank_if_due()
        if not self._of_leaders:
            return None
        is_likely = self._of_leaders[-1].distance <= 1
        if is_likely or has_spare_worker:
            return self._begin(self._of_leaders.pop())
        return None

    def receive(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """Return those of a speculative task's outcomes that the round is waiting for, and hide the others.

        After a crash, or an error that would end the search, the cell is simply run again if it is asked for.
        """
        if self._is_stopped:
            return []

        asked_for = []
        for outcome in outcomes:
            if outcome.exception or outcome.cause in ("killed", "crash", "timeout"):
                continue
            cell = (outcome.trial, outcome.split)
            if cell in self.awaited:
                asked_for.append(outcome)
            elif not outcome.transient:  # An outcome that a fault of the machine has spoilt isn't worth keeping.
                self._hide(outcome)
            self._running.discard(cell)
            self.awaited.discard(cell)
        return asked_for

    def end_task(self, cells: Iterator[CellKey]) -> None:
        """Note that the speculative task with these cells has ended."""
        ended = set(cells)
        self._running -= ended
        self.awaited -= ended

    def stop(self) -> None:
        """Speculate no more and reveal nothing, as when a shortcut has proved wrong."""
        self._is_stopped = True
        self._hidden = {}

    def _begin(self, speculation: _Speculation) -> Unit:
        cells = {(trial.number, speculation.split) for trial in speculation.family}
        self._running |= cells
        self._ever_begun |= cells

        graphs = [self._graph_of(trial) for trial in speculation.family]
        in_sharing_order = tuple(itertools.chain.from_iterable(bundles(graphs)))
        return Unit(bundle=0, n_done=0, split=speculation.split, graphs=in_sharing_order)

    def _hide(self, outcome: Outcome) -> None:
        if outcome.predictions:
            self._hidden_bytes += sum(int(array.nbytes) for array in outcome.predictions.values())
        if self._hidden_bytes > PREDICTIONS_MEMORY:  # Predictions are made again if they turn out to be needed.
            outcome.predictions = None
        self._hidden[outcome.trial, outcome.split] = outcome

    def _rank_if_due(self) -> None:
        n_cells = self._history.n_cells
        if n_cells < self._rank_again_at:
            return
        self._rank_again_at = n_cells + max(1, len(self._history.trials) / _RANKINGS_PER_FOLD)
        self._of_leaders = sorted(self._further_folds(), key=lambda speculation: -speculation.distance)

    def _further_folds(self) -> Iterator[_Speculation]:
        """Yield the next few splits of each unfinished family."""
        families: dict[int, list[Trial]] = {}
        for trial in self._history.trials:
            families.setdefault(trial.family, []).append(trial)

        for family, rank in self._ranks(len(families)).items():
            members = families[family]
            if self._history.unsettled_curve(members[0]):  # It is a booster whose number of rounds isn't known yet.
                continue
            covered = self._covered_splits(members)
            next_splits = self._next_splits(covered)
            for n_earlier_splits, split in enumerate(next_splits, len(covered)):
                if (family, split) in self._ever_begun:
                    continue
                # Each earlier split is expected to leave only a share of the families in the race.
                n_eliminations = min(n_earlier_splits, _MOST_ELIMINATIONS)
                n_survivors = len(families) * _SURVIVING_SHARE**n_eliminations
                yield _Speculation(rank / n_survivors, members, split)

    def _ranks(self, n_families: int) -> dict[int, float]:
        """Return the rank of each unfinished family, from 1. Those that await a first score count as middling."""
        trials = self._history.trials
        # A trial's status is "dropped" for as long as it lacks folds, even if it is still in the race.
        ranked = [trial.family for trial in most_promising(trials) if trial.status == "dropped"]
        ranks: dict[int, float] = {family: rank for rank, family in enumerate(ranked, 1)}

        # A trial's `fraction` is 0 until its first outcome.
        unscored = {trials[number].family for number in self._round_trials if not trials[number].has_begun}
        for family in unscored - set(ranked):
            ranks[family] = n_families / 2
        return ranks

    def _covered_splits(self, members: Sequence[Trial]) -> set[int]:
        """Return the splits that a family has had, or gets in this round."""
        covered: set[int] = set()
        for trial in members:
            covered.update(trial.splits)
            if trial.number in self._round_trials:
                covered.update(self._round_splits)
        return covered

    def _next_splits(self, covered: set[int]) -> list[int]:
        """Return the first few splits that aren't covered, beginning with those of this round."""
        all_splits = range(self._history.trials[0].n_splits)
        in_order = dict.fromkeys([*self._round_splits, *all_splits])
        uncovered = [split for split in in_order if split not in covered]
        return uncovered[:_MOST_SPLITS_AHEAD]
