"""A search along one numeric parameter, whose range runs from 0 to 1: step while that pays, and then home in."""

import math
from collections.abc import Mapping


def next_places(scores: Mapping[float, float], best: float, step: float, least_gain: float) -> list[float]:
    """Return the places that are worth a fit, the most promising first.

    Parameters
    ----------
    scores : mapping
        The score at each place that has been tried. A failure has minus infinity.
    best : float
        The place to go on from.
    step : float
        How far to go beyond the places that have been tried.
    least_gain : float
        The gain in score that pays for a fit.
    """
    # An exact tie says that the parameter has no effect here, and nothing about the places beyond.
    ties = [place for place, score in scores.items() if score == scores[best]]
    below = max((place for place in scores if place < min(ties)), default=None)
    above = min((place for place in scores if place > max(ties)), default=None)

    if below is not None and above is not None:
        return _near_the_top(scores, below, best, above, step, least_gain)

    neighbour = above if below is None else below
    # The step on from a neighbour is expected to gain no more than the step from it did.
    if neighbour is not None and len(ties) == 1 and scores[best] - scores[neighbour] <= least_gain:
        return []

    downwards = [stepped(min(ties), -step)] if below is None else []
    upwards = [stepped(max(ties), step)] if above is None else []
    return upwards + downwards if best < 0.5 else downwards + upwards


def stepped(place: float, step: float) -> float:
    """Return the place a step away, or the end of the range if that leaves too little for another step."""
    end = 1.0 if step > 0 else 0.0
    return end if abs(end - place) < 1.25 * abs(step) else place + step


def _near_the_top(
    scores: Mapping[float, float], below: float, best: float, above: float, step: float, least_gain: float
) -> list[float]:
    """Return the top of the parabola through three places, if it promises enough and lies apart from them."""
    rise = (scores[best] - scores[below]) / (best - below)
    fall = (scores[above] - scores[best]) / (above - best)
    curvature = (rise - fall) / (above - below)
    if not 0 < curvature < math.inf:
        return []
    top = (below + best) / 2 + rise / (2 * curvature)
    gain = curvature * (top - best) ** 2
    is_apart = min(abs(top - place) for place in scores) > step / 5
    return [top] if below < top < above and gain > least_gain and is_apart else []
