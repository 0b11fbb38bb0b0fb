"""A search along one numeric parameter, whose range runs from 0 to 1: step while that pays, and then home in."""

import math
from collections.abc import Mapping


def next_positions(scores: Mapping[float, float], best: float, step: float, least_gain: float) -> list[float]:
    """Return the positions that are worth a fit, the most promising first.

    Parameters
    ----------
    scores : mapping
        The score at each position that has been tried. A failure has minus infinity.
    best : float
        The position to go on from, which is a key of `scores`.
    step : float
        How far to go beyond the positions that have been tried.
    least_gain : float
        The gain in score that pays for a fit.
    """
    # An exact tie says that the parameter has no effect here, and nothing about the positions beyond.
    ties = [position for position, score in scores.items() if score == scores[best]]
    lowest_tie = min(ties)
    highest_tie = max(ties)
    below = max((position for position in scores if position < lowest_tie), default=None)
    above = min((position for position in scores if position > highest_tie), default=None)

    if below is not None and above is not None:
        return _top_of_parabola(scores, below, best, above, step, least_gain)

    # From here on, at least one side is unexplored.
    neighbour = above if below is None else below
    if neighbour is not None and len(ties) == 1:
        # A further step is expected to gain no more than the step from the neighbour did.
        last_gain = scores[best] - scores[neighbour]
        if last_gain <= least_gain:
            return []

    positions = []
    if below is None:
        positions.append(stepped(lowest_tie, -step))
    if above is None:
        positions.append(stepped(highest_tie, step))
    if best < 0.5:  # The side with more room comes first.
        positions.reverse()
    return positions


def stepped(position: float, step: float) -> float:
    """Return the position a step away, or the end of the range if under a quarter of a step would be left."""
    end = 1.0 if step > 0 else 0.0
    if abs(end - position) < 1.25 * abs(step):
        return end
    return position + step


def _top_of_parabola(
    scores: Mapping[float, float], below: float, best: float, above: float, step: float, least_gain: float
) -> list[float]:
    """Return `[top]`, where the parabola through three positions peaks, or `[]` if that isn't worth a fit."""
    # The parabola is `highest - curvature * (position - top) ** 2`, and its curvature is a second divided difference.
    slope_below = (scores[best] - scores[below]) / (best - below)
    slope_above = (scores[above] - scores[best]) / (above - best)
    curvature = (slope_below - slope_above) / (above - below)
    if not 0 < curvature < math.inf:  # It has no top, or a neighbour has failed.
        return []

    # A parabola has the slope of a chord at the chord's middle. From there, its slope falls by twice the curvature.
    middle = (below + best) / 2
    top = middle + slope_below / (2 * curvature)
    expected_gain = curvature * (top - best) ** 2

    distance_to_tried = min(abs(top - position) for position in scores)
    is_new = distance_to_tried > step / 5
    if below < top < above and expected_gain > least_gain and is_new:
        return [top]
    return []
