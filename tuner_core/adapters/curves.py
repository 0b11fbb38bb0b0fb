"""Take a boosted model's rounds from its validation curve, and end a fit that leads nowhere."""

import math
from typing import NamedTuple

ROUNDS_KEPT = "curve_rounds"  # the columns in which the first fold reports its curve
BEST_LOSS = "curve_loss"

_LEAST_PATIENCE = 10  # rounds
_RECENT = 0.25  # the share of the rounds so far by which a fit's pace is judged
_LEAST_JUDGED = 20  # rounds; before that, a slow starter can't be told from a hopeless one
_HORIZON = 1.3  # a fit is given up to this many times its rival's rounds to catch up


class BestRounds(NamedTuple):
    """What a sampler may propose in place of a number of rounds: as many as are best on the first fold.

    The trial's parameter then becomes that number, and its scores are those of a plain fit with it. Its column
    "curve_loss" has the model's own loss there. `Facts` says for which parameter this works.

    Attributes
    ----------
    least, most : int
        The rounds to choose among.
    rival : float
        The "curve_loss" of the trial to beat. The fit ends once it can't be expected to get there.
    rival_rounds : int
        The rounds that the rival took.
    least_gain : float
        The fit also ends once the last quarter of its rounds has lowered the loss by less than this share.
    """

    least: int
    most: int
    rival: float = math.inf
    rival_rounds: int = 0
    least_gain: float = 2e-3


class Curve:
    """Follows one fit's validation loss.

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
        self._lowest: list[float] = []  # the lowest loss so far, after each round
        self.least_rounds = asked.least
        self.best_rounds = asked.least
        self.best_loss = math.inf

    def goes_on(self, loss: float) -> bool:
        """Note the loss after another round, where lower is better, and tell whether to run one more."""
        self._lowest.append(min([*self._lowest[-1:], loss]))
        rounds = len(self._lowest)
        if rounds < self._asked.least:
            return True
        if loss < self.best_loss:
            self.best_rounds = rounds
            self.best_loss = loss
        if rounds >= self._asked.most:
            return False

        window = max(_LEAST_PATIENCE, round(_RECENT * rounds))
        if rounds <= window:
            return True
        recent_gain = self._lowest[-1 - window] - self._lowest[-1]
        if not recent_gain > self._asked.least_gain * abs(self.best_loss):
            return False
        # Each doubling of the rounds gains less than the one before, so this is about the most that it may reach.
        gain_per_doubling = recent_gain / math.log2(rounds / (rounds - window))
        doublings_left = math.log2(_HORIZON * max(rounds, self._asked.rival_rounds) / rounds)
        reachable = self.best_loss - gain_per_doubling * doublings_left
        return rounds < _LEAST_JUDGED or reachable <= self._asked.rival
