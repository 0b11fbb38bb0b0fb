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

_MOST_DRAWS = 100_000
_MOST_IDLE = 100  # generations in a row without a new candidate, after which the space is taken to be used up


class StatefulSampler(ABC):
    """Lets an optimiser that asks and tells serve as a sampler. Override `generations`.

    Before each batch the optimiser is made anew, and is told the scores so far. It then has the state that it had,
    so the search can resume, and gives the same result on every backend.
    """

    @abstractmethod
    def generations(self, n_dims: int, seed: int) -> Generator[Any, NDArray[np.float64], None]:
        """Yield each generation's points in the unit cube, and be sent their scores.

        Higher is better. A point that failed, breaks a limit or is rejected by `where` has minus infinity.
        Take all chance from `seed`.
        """

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> list[Params]:
        """Return the candidates of the first generation that lacks a score."""
        # `rng` differs from call to call, so the seed comes from the first trial, which is drawn at random.
        first = [] if history else [_allowed_draw(space, rng)]
        seed = zlib.crc32((history[0].key if history else space.key(first[0])).encode())
        scores = {trial.key: _first_score(trial) for trial in history}
        return [*first, *self._next_generation(space, seed, scores)][:n]

    def _next_generation(self, space: Space, seed: int, scores: dict[str, float]) -> list[Params]:
        generations = self.generations(space.n_dims, seed)
        points = next(generations, None)
        told: set[str] = set()
        n_idle = 0
        while points is not None and n_idle < _MOST_IDLE:
            candidates = [space.decode(np.clip(point, 0, 1)) for point in points]
            keys = [space.key(params) for params in candidates]
            unscored = {key: params for key, params in zip(keys, candidates, strict=True) if key not in scores}
            if allowed := [params for params in unscored.values() if space.allows(params)]:
                return allowed
            scored = scores.keys() & keys
            n_idle = n_idle + 1 if scored <= told else 0
            told |= scored
            try:
                points = generations.send(np.array([scores.get(key, -math.inf) for key in keys]))
            except StopIteration:
                break
        return []


def _allowed_draw(space: Space, rng: np.random.Generator) -> Params:
    for _ in range(_MOST_DRAWS):
        params = space.decode(rng.random(space.n_dims))
        if space.allows(params):
            break
    return params


def _first_score(trial: Trial) -> float:
    """Return a trial's score after its first round. Later folds would change what the optimiser was told."""
    score = trial.rounds[0][2] if trial.rounds else trial.mean_score
    return -math.inf if math.isnan(score) or trial.excess else score
