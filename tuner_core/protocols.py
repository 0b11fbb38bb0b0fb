"""What a sampler, a scheduler, a shortcut and a backend must do. None needs a base class."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tuner_core.records import Outcome, Shape, Trial
from tuner_core.space.space import Params, Space


class Sampler(Protocol):
    """Proposes candidates. It keeps no state, and draws only from `rng`.

    A sampler that can run out may also have `count(space)`, which is then the default `n_trials`.
    """

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterable[Params]:
        """Return up to `n` candidates: fewer to see their scores first, and none when exhausted."""


class Evaluate(Protocol):
    """Runs one round of fits for a scheduler. Cells that are already known cost nothing."""

    def __call__(
        self, candidates: Sequence[Trial], splits: Iterable[int], fraction: float = 1.0
    ) -> NDArray[np.float64]:
        """Return the scores, a row per candidate and a column per split, with NaN for a failure."""


class Scheduler(Protocol):
    """Decides which folds, and how many rows, each candidate gets. It keeps no state and reads no clock.

    It may also have `count(shape)`: the fits that it expects to ask for, for the progress bar.
    """

    def screen(self, batch: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Evaluate a new batch, far enough for the sampler to learn from it."""

    def finish(self, candidates: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Complete the most promising of the stage's candidates, once the sampler is done."""


class Shortcut(Protocol):
    """Lets the fit with the largest value of a whole-number parameter answer for the smaller values.

    It may also have `stages(fitted, X, method, values)`, which makes the predictions of all values in one pass.
    That returns a function from a value to what `getattr(shrink(fitted, value), method)(X)` gives, or None.
    """

    def parameter(self, estimator: Any) -> str | None:
        """Return the parameter's name, or None if the shortcut isn't exact for this unfitted estimator."""

    def shrink(self, fitted: Any, value: int) -> Any:
        """Return the model that a fit with `value` would give, or None to have it fitted. Leave `fitted` as it is."""


class Task(Protocol):
    """Some cells to run. It pickles with cloudpickle."""

    @property
    def id(self) -> int:
        """A number that tells it apart from the search's other tasks."""

    def cells(self) -> Iterator[tuple[int, int]]:
        """Yield each cell's trial number and split, in the order in which they run."""


class Worker(Protocol):
    """Runs tasks, one at a time."""

    def run(self, task: Any) -> Iterator[Outcome]:
        """Yield an outcome for each cell in order. A long task ends early, and the engine plans the rest again."""


class Job(Protocol):
    """The data, folds, estimator and metrics of a search. It pickles with cloudpickle."""

    @property
    def fit_timeout(self) -> float | None:
        """Seconds that one cell may take. A backend that can't enforce this must refuse the job."""

    @property
    def wants_processes(self) -> bool:
        """Whether the user asked for something that needs fits to be killable."""

    def worker(self) -> AbstractContextManager[Worker]:
        """Return a worker for this process, with native threads pinned while it is open."""


class Report(NamedTuple):
    """News of a task.

    Attributes
    ----------
    task : int
        The task's id.
    outcomes : sequence of Outcome
        Those not reported before.
    done : bool
        Whether the task has ended. The engine plans again any cells that it left, so a lost task is simply done.
    """

    task: int
    outcomes: Sequence[Outcome]
    done: bool


class Pool(Protocol):
    """The workers of one search."""

    @property
    def size(self) -> int:
        """How many tasks it wants at once. This may change."""

    def submit(self, task: Task) -> None:
        """Take a task, without waiting."""

    def collect(self) -> Iterable[Report]:
        """Return the news, waiting only a moment if there is none."""


class Backend(Protocol):
    """Decides where fits run."""

    def open(self, job: Job) -> AbstractContextManager[Pool]:
        """Return a pool for the job. Leaving the context stops all work at once."""
