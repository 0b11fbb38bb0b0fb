"""What a plan, a sampler, a scheduler, a decomposer and a shortcut must do. None needs a base class."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tuner_core.contracts.records import Shape, Stage
from tuner_core.space.space import Params, Space
from tuner_core.trials.trial import Trial


class Plan(Protocol):
    """Chooses the samplers and schedulers of a search for which the user has named none.

    It may also have `for_search(facts)`, which gets the `Facts` and returns the plan to ask.
    """

    def stages(self, space: Space, n_trials: int | None) -> Sequence[Stage]:
        """Return the stages to run. Together they must keep to `n_trials`, if the user has set that."""


class Sampler(Protocol):
    """Proposes candidates. It keeps no state, and draws only from `rng`.

    A sampler that can run out may also have `count(space)`, which is then the default `n_trials`.
    If it has `free_values = True`, each proposal brings along some smaller values that its fit answers for, as of
    `n_estimators`. These join the proposal's family, and don't count against `n_trials`.
    If it has `propose_ahead`, that is asked like `propose` while the latest batch has no scores yet, and may decline.
    If it has `has_patience = True` and ends before its budget does, the search is said to have stopped by patience.
    """

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterable[Params]:
        """Return up to `n` candidates: fewer to see their scores first, and none when exhausted."""


class Evaluate(Protocol):
    """Runs one round of fits for a scheduler. Cells that are already known cost nothing."""

    def __call__(
        self, candidates: Sequence[Trial], splits: Iterable[int], fraction: float = 1.0
    ) -> NDArray[np.float64]:
        """Return the scores, a row per candidate and a column per split, with NaN for a failure.

        A candidate outside the search's `limits` gets made-up scores, below those of all that are within.
        """


class Scheduler(Protocol):
    """Decides which folds, and how many rows, each candidate gets. It keeps no state and reads no clock.

    It may also have `count(shape)`: the fits that it expects to ask for, for the progress bar.
    With `reads_row_losses = True`, trials have `row_losses`. With `resource`, the name of a whole-number parameter, a
    fraction is a share of the estimator's own value of that, and not of the rows.
    """

    def screen(self, batch: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Evaluate a new batch, far enough for the sampler to learn from it."""

    def finish(self, candidates: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Complete the most promising of the stage's candidates, once the sampler is done."""


class Part(NamedTuple):
    """One estimator within a composite, such as a step of a pipeline.

    Attributes
    ----------
    name : str
        The prefix of its parameters in the composite. A helper that the decomposer adds may have any other name.
    estimator : estimator
        The unfitted part.
    inputs : tuple of str
        The earlier parts whose output it takes, where "" is the composite's own input. A part with several inputs
        gets a list of `PartInput` as its X.
    resamples : bool
        Whether it changes the training rows and y with `fit_resample`, and lets the rows to score pass.
    """

    name: str
    estimator: Any
    inputs: tuple[str, ...] = ("",)
    resamples: bool = False


class PartInput(Protocol):
    """One of several inputs of a part."""

    @property
    def X(self) -> Any:
        """A copy of the rows. This raises the error of the part that should have made them, if there was one."""

    @property
    def model(self) -> Any:
        """The fitted part that made the rows. It must be left as it is."""


class Decomposer(Protocol):
    """Takes a composite estimator apart, so that candidates can share the parts that they have in common."""

    def parts(self, estimator: Any, fit_params: Collection[str]) -> Sequence[Part] | None:
        """Return the parts in the order of fitting, or None to leave the estimator whole.

        The last part's output, predictions and `score` stand for the composite's. Each of the names in `fit_params`
        goes to the part whose name it starts with. Return None if either would be wrong. Leave `estimator` as it is.
        """

    def assemble(self, estimator: Any, fitted: Mapping[str, Any]) -> Any:
        """Return the fitted composite, given an unfitted one that may be changed, and its fitted parts by name."""


class SharedFit(NamedTuple):
    """One candidate's share of a shortcut's work.

    Attributes
    ----------
    model : estimator
        The candidate, as a separate fit would have left it. With `build`, a fitted relative with the same `classes_`.
    fitted : bool
        False if an earlier candidate's fit answered for this one.
    predict : callable, optional
        A quicker way to predict or transform. It takes a method's name and X, and returns the result, or None to have
        the model asked. X is the same object for the same rows throughout a group.
    build : callable, optional
        Returns the candidate's own model when that is needed, or None to have it fitted plainly.
    output : array-like, optional
        For a transformer, what `fit_transform` would have returned. By default `transform` makes it.
    seconds : float, optional
        What a separate fit would have taken. By default, the time of the latest real fit, scaled by size.
    """

    model: Any
    fitted: bool = True
    predict: Callable[[str, Any], Any] | None = None
    build: Callable[[], Any] | None = None
    output: Any = None
    seconds: float | None = None


class Shortcut(Protocol):
    """Fits several candidates of one model or transformer together, with exactly the results of separate fits.

    It may also have any of these:

    - `size_parameter` names a whole-number parameter whose smaller values come free with a larger one.
    - `group(estimator)` returns a text. Only candidates with the same text are fitted together, and None is fitted
      plainly.
    - `order(estimator)` returns a tuple. Candidates arrive sorted by it, and then largest first. Those with equal
      tuples are expected to cost one fit, and are never divided among workers.
    - `quicker_from` is the number of rows from which it makes every fit quicker, even in a group of one.
    - `rounds_otherwise = True` says that its last digits differ from a plain fit's. It is then left out where a score
      would show that.
    """

    def parameters(self, estimator: Any) -> Collection[str]:
        """Return the parameters in which the candidates of a group may differ, or none if it doesn't apply."""

    def fit(self, estimators: Sequence[Any], X: Any, y: Any, **params: Any) -> Iterator[SharedFit | None]:
        """Yield the fit of each unfitted estimator in turn, or None to have one fitted plainly.

        What it yields for a candidate must not depend on which others are in the group.
        """
