"""A base for samplers that wrap an optimiser with a state of its own, such as CMA-ES."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner_core.space.space import Params, Space
from tuner_core.trials.trial import Trial

_MOST_DRAWS = 100_000  # At most this many random candidates are drawn to find one that `where` allows.
_MOST_IDLE = 100  # After this many generations in a row without a new candidate, the space is taken to be used up.


class StatefulSampler(ABC):
    """A base class that lets an optimiser with a state, such as CMA-ES, serve as a sampler. Override `generations`.

    Such an optimiser is asked for a generation of points, and is then told their scores. But a sampler may keep no
    state. So before each batch the optimiser is made anew with the same seed, and is told the known scores of each
    generation in turn, until it comes to a generation that lacks some. That one is the next batch. The search can
    therefore resume, and gives the same result on every backend.
    """

    @abstractmethod
    def generations(self, n_dims: int, seed: int) -> Generator[Any, NDArray[np.float64], None]:
        """Run the optimiser as a generator, in a loop around `scores = yield points`.

        `scores` is an array with a value for each point, and higher is better. A point that failed, breaks a limit or
        is rejected by `where` has minus infinity.

        Parameters
        ----------
        n_dims : int
            The number of coordinates of a point.
        seed : int
            All of the optimiser's random numbers must come from this.

        Yields
        ------
        array-like of shape (n_points, n_dims)
            One generation's points, with each coordinate between 0 and 1.
        """

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> list[Params]:
        """Return up to `n` candidates that lack a score, from the first generation that has any."""
        # The seed must be the same for every batch, and `rng` isn't. So the first trial is drawn at random, and the
        # seed is made from its key.
        batch = []
        if history:
            first_key = history[0].key
        else:
            first_candidate = _draw_allowed(space, rng)
            first_key = space.key(first_candidate)
            batch.append(first_candidate)
        seed = zlib.crc32(first_key.encode())

        scores = {trial.key: _first_score(trial) for trial in history}
        batch += self._next_generation(space, seed, scores)
        return batch[:n]

    def _next_generation(self, space: Space, seed: int, scores: dict[str, float]) -> list[Params]:
        """Replay the optimiser on the known `scores`, by trial key, and return the first candidates that they lack."""
        generations = self.generations(space.n_dims, seed)
        points = next(generations, None)
        told_keys: set[str] = set()
        n_idle = 0
        while points is not None and n_idle < _MOST_IDLE:
            candidates = [space.decode(np.clip(point, 0, 1)) for point in points]
            keys = [space.key(params) for params in candidates]
            unscored = {key: params for key, params in zip(keys, candidates, strict=True) if key not in scores}
            allowed = [params for params in unscored.values() if space.allows(params)]
            if allowed:
                return allowed

            scored_keys = scores.keys() & keys
            if scored_keys.issubset(told_keys):
                n_idle += 1
            else:
                n_idle = 0
            told_keys |= scored_keys

            # Any candidate that still lacks a score is one that `where` rejects.
            generation_scores = np.array([scores.get(key, -math.inf) for key in keys])
            try:
                points = generations.send(generation_scores)
            except StopIteration:
                break
        return []


def _draw_allowed(space: Space, rng: np.random.Generator) -> Params:
    """Return a random candidate that `where` allows, or else the last one that was drawn."""
    for _ in range(_MOST_DRAWS):
        params = space.decode(rng.random(space.n_dims))
        if space.allows(params):
            break
    return params


def _first_score(trial: Trial) -> float:
    """Return a trial's score after its first round. Later folds would change what the optimiser was told."""
    rounds = trial.rounds
    if rounds:
        _, _, score = rounds[0]
    else:
        score = trial.mean_score
    if math.isnan(score) or not trial.is_within_limits:  # The score is NaN if it has failed.
        return -math.inf
    return score
