"""Take a boosted model's rounds from its validation curve, and end a fit that leads nowhere."""

import math
from typing import NamedTuple

# The columns in which the first fold reports its curve.
ROUNDS_KEPT = "curve_rounds"
BEST_LOSS = "curve_loss"

# A fit's pace is measured over this share of its rounds so far, but over no fewer rounds than this.
_WINDOW_SHARE = 0.25
_SHORTEST_WINDOW = 10
# Before this many rounds, a slow starter can't be told from a hopeless fit.
_ROUNDS_BEFORE_GIVING_UP = 20
# To catch up with the trial to beat, a fit may take this many times that trial's rounds, or its own so far if more.
_CATCH_UP_FACTOR = 1.3


class BestRounds(NamedTuple):
    """What a sampler may propose in place of a number of rounds: as many as are best on the first fold.

    The trial's parameter then becomes that number, and its scores are those of a plain fit with it. Its column
    "curve_loss" has the model's own loss there. A plan is told the parameter's name in `ModelFacts.rounds`.

    Attributes
    ----------
    least, most : int
        The rounds to choose among.
    rival : float
        The "curve_loss" of the trial to beat. The fit ends once it can't be expected to get there.
    rival_rounds : int
        The rounds that the trial to beat took.
    least_gain : float
        The fit also ends once the last quarter of its rounds has lowered the loss by less than this share.
    """

    least: int
    most: int
    rival: float = math.inf
    rival_rounds: int = 0
    least_gain: float = 2e-3


class Curve:
    """Follows one fit's validation loss, and says when to stop.

    A fit stops at the most rounds that were asked for, once its loss has levelled off, or once its loss falls too
    slowly to reach that of the trial to beat.

    Attributes
    ----------
    least_rounds : int
        The fewest rounds that the fit may end with. The model is already set to the most.
    best_rounds : int
        The rounds that it is to be left with.
    best_loss : float
        The loss there.
    """

    def __init__(self, asked: BestRounds) -> None:
        self._asked = asked
        self._lowest_losses: list[float] = []  # After each round, this gets the lowest loss so far.
        self.least_rounds = asked.least
        self.best_rounds = asked.least
        self.best_loss = math.inf

    def goes_on(self, loss: float) -> bool:
        """Note the loss after another round, where lower is better, and tell whether to run one more."""
        lowest_before = self._lowest_losses[-1] if self._lowest_losses else math.inf
        self._lowest_losses.append(min(lowest_before, loss))
        rounds = len(self._lowest_losses)
        if rounds < self._asked.least:
            return True

        if loss < self.best_loss:
            self.best_rounds = rounds
            self.best_loss = loss
        if rounds >= self._asked.most:
            return False
        return self._is_promising(rounds)

    def _is_promising(self, rounds: int) -> bool:
        """Tell whether the loss is still falling, and fast enough to reach that of the trial to beat."""
        window = max(_SHORTEST_WINDOW, round(_WINDOW_SHARE * rounds))
        if rounds <= window:
            return True
        recent_gain = self._lowest_losses[-1 - window] - self._lowest_losses[-1]
        is_falling = recent_gain > self._asked.least_gain * abs(self.best_loss)
        if not is_falling:
            return False
        if rounds < _ROUNDS_BEFORE_GIVING_UP:
            return True

        # Each doubling of the rounds gains less than the one before, so this is about the best that it may reach.
        gain_per_doubling = recent_gain / math.log2(rounds / (rounds - window))
        allowed_rounds = _CATCH_UP_FACTOR * max(rounds, self._asked.rival_rounds)
        doublings_left = math.log2(allowed_rounds / rounds)
        reachable_loss = self.best_loss - gain_per_doubling * doublings_left
        return reachable_loss <= self._asked.rival
