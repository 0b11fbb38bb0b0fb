"""What a plan, a sampler, a scheduler, a decomposer and a shortcut must do.

These are protocols: any object with the right methods will do, and none needs a base class.

The first three decide what is tried. A plan divides a search into stages. Within a stage, a sampler proposes
candidates, which are sets of parameter values, and a scheduler decides on which folds each is scored. A candidate with
its scores so far is a trial. The other two save time without changing any score: a decomposer and a shortcut let
candidates share the work that they have in common.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tuner_core.contracts.records import Shape, Stage
from tuner_core.space.space import Params, Space
from tuner_core.trials.trial import Trial


class Plan(Protocol):
    """Chooses the samplers and schedulers of a search for which the user has named none.

    A plan that depends on the data or the model may also have the method `for_search(facts)`. That is called first,
    with the search's `Facts`, and returns the plan whose `stages` is then called. `for_search` is skipped if the plan
    is to fill a `Stage` with `narrow=True`, which searches only around the best trial so far.
    """

    def stages(self, space: Space, n_trials: int | None) -> Sequence[Stage]:
        """Return the stages to run, one after another.

        Parameters
        ----------
        space : Space
            The parameters that are searched, with their values or ranges.
        n_trials : int or None
            The most candidates that the stages may try together. It is None if the user has set no finite number.

        Returns
        -------
        list of Stage
        """


class Sampler(Protocol):
    """Proposes the candidates to try, a batch at a time. A candidate is a dict of parameter values.

    A search resumes by asking its sampler again from the start, so the same arguments must give the same batch. A
    sampler therefore keeps no state, and takes all its random numbers from `rng`. To use an optimiser that does have a
    state, derive from `StatefulSampler`.

    A sampler may also have any of these:

    - `count(space)` returns how many candidates it has in all, as a grid can. That is then the default `n_trials`.
    - `free_values = True` adds to each candidate some smaller ones that need no fit of their own: a forest of 100 trees
      also gives the score of its first 50. These trials have the candidate's number as their `family`, and don't count
      against `n_trials`.
    - `propose_ahead`, with the arguments of `propose`, is asked for the next batch while the latest one has no scores
      yet, to keep a cluster busy. If it returns nothing, `propose` is asked once the scores are in.
    - `has_patience = True` says that it stops proposing when the scores stop improving. If it stops before `n_trials`
      is used up, the result gives "patience" as the reason.
    """

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterable[Params]:
        """Return the next batch of candidates.

        Parameters
        ----------
        space : Space
            The parameters that are searched. `space.decode` turns a point of the unit cube into a candidate.
        n : int
            The most candidates that the batch may hold.
        history : list of Trial
            The candidates that have been tried, with their scores. Higher scores are better.
        rng : numpy.random.Generator
            The only source of random numbers that may be used.

        Returns
        -------
        iterable of dict
            Up to `n` candidates. Return fewer to see their scores before proposing more, and none to end the stage.
        """


class Evaluate(Protocol):
    """The function that a scheduler is given, with which it has candidates fitted and scored."""

    def __call__(
        self, candidates: Sequence[Trial], splits: Iterable[int], fraction: float = 1.0
    ) -> NDArray[np.float64]:
        """Score each candidate on each of some folds, and wait for all of them. Known scores cost nothing.

        Parameters
        ----------
        candidates : list of Trial
            The trials to score.
        splits : iterable of int
            The numbers of the folds, each from 0 to `shape.n_splits - 1`.
        fraction : float, default=1.0
            The share of each fold's training rows to fit on: above 0, and at most 1.

        Returns
        -------
        ndarray
            A row for each candidate and a column for each split. Higher is better, and NaN is a failure. A candidate
            that breaks the search's `limits` gets made-up scores, below those of every candidate within the limits.
        """


class Scheduler(Protocol):
    """Decides on which folds, and with how many training rows, each candidate is scored.

    It saves time by giving up on poor candidates early. Only a trial that has been scored on all folds with all rows is
    complete, and can win. A search must repeat, so a scheduler keeps no state and reads no clock.

    A scheduler may also have any of these:

    - `count(shape)` returns the number of fits that it expects to ask for, for the progress bar.
    - `reads_row_losses = True` makes `Trial.row_losses` available, to compare two trials within one fold.
    - `resource` names a whole-number parameter, such as "n_estimators". The `fraction` that is passed to `evaluate` is
      then a share of the estimator's own value of that parameter, and not of the rows.
    """

    def screen(self, batch: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Score a new batch of candidates, on enough folds for the sampler to learn from it.

        Parameters
        ----------
        batch : list of Trial
            The candidates that the sampler has just proposed.
        evaluate : Evaluate
            Call it, as often as needed, to have candidates scored.
        history : list of Trial
            The search's trials so far.
        shape : Shape
            How many candidates, folds and rows there are.
        """

    def finish(self, candidates: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Once the sampler is done, score the most promising candidates on all folds with all rows.

        Parameters
        ----------
        candidates : list of Trial
            All the candidates of this stage.
        evaluate, history, shape
            As in `screen`.
        """


class Part(NamedTuple):
    """One estimator within a composite, such as a step of a pipeline. A `Decomposer` returns a list of these.

    Attributes
    ----------
    name : str
        The prefix of its parameters in the composite: "svc" for `svc__C`. A helper that the decomposer adds, and that
        the composite doesn't hold, may have any other name.
    estimator : estimator
        The unfitted part.
    inputs : tuple of str
        The names of the earlier parts whose output it takes, where "" is the composite's own input. A part with
        several inputs gets a list of `PartInput` as its X.
    resamples : bool
        Whether it is a resampler: it changes the training rows and y with `fit_resample`, and the rows to score pass it
        unchanged.
    """

    name: str
    estimator: Any
    inputs: tuple[str, ...] = ("",)
    resamples: bool = False


class PartInput(Protocol):
    """The output of one earlier part, as it is given to a `Part` that has several `inputs`."""

    @property
    def X(self) -> Any:
        """A copy of the rows that the earlier part gave. If that part failed, reading this raises its error."""

    @property
    def model(self) -> Any:
        """The earlier part, fitted. Other candidates share it, so it must not be changed."""


class Decomposer(Protocol):
    """Takes a composite estimator apart, so that candidates can share the parts that they have in common.

    In a pipeline of a scaler and a model, say, candidates that differ only in the model's parameters then need one
    fit of the scaler on each fold, and not one each.
    """

    def parts(self, estimator: Any, fit_params: Collection[str]) -> Sequence[Part] | None:
        """Return the parts of a composite, or None to have it fitted whole.

        The search takes the last part's output, predictions and `score` for the composite's, and passes each fit
        parameter to the part whose name it starts with. Return None if either would be wrong for this estimator.

        Parameters
        ----------
        estimator : estimator
            Unfitted, and possibly of a class that this decomposer doesn't know. It must not be changed.
        fit_params : collection of str
            The names of the parameters that its `fit` would be given.

        Returns
        -------
        list of Part or None
            In the order of fitting. A part may be a composite itself.
        """

    def assemble(self, estimator: Any, fitted: Mapping[str, Any]) -> Any:
        """Put fitted parts back together, for a scoring function that needs the whole model.

        Parameters
        ----------
        estimator : estimator
            The unfitted composite. It may be changed and returned.
        fitted : dict
            Each fitted part, by its name.

        Returns
        -------
        estimator
            The composite, as its own `fit` would have left it.
        """


class SharedFit(NamedTuple):
    """What a `Shortcut` yields for one candidate. Only `model` is required.

    Attributes
    ----------
    model : estimator
        The fitted candidate, as a separate fit would have left it. If `build` is given, it may be any related fitted
        model with the same `classes_`, such as the largest forest of the group.
    fitted : bool
        Whether it took a fit of its own. False if it was derived from an earlier candidate's fit.
    predict : callable, optional
        A quicker way to predict or transform. `predict(method, X)` takes a method's name and the rows. It returns what
        that method would, or None to have the model's own method called. Throughout a group, the same rows come as
        the same object, so what is worked out for them can be reused.
    build : callable, optional
        For a model that is costly to derive. `build()` is called only when the candidate's own model is needed, and
        returns that, or None to have it fitted separately.
    output : array-like, optional
        For a transformer, what `fit_transform` would have returned. By default, `transform` is called for it.
    seconds : float, optional
        What a separate fit would have taken. By default, the time of the latest real fit, scaled by the shortcut's
        `size_parameter`.
    """

    model: Any
    fitted: bool = True
    predict: Callable[[str, Any], Any] | None = None
    build: Callable[[], Any] | None = None
    output: Any = None
    seconds: float | None = None


class Shortcut(Protocol):
    """Fits several candidates of one model or transformer together, with exactly the results of separate fits.

    For example, forests that differ only in `n_estimators` can all be cut from the largest one. The candidates that are
    fitted together are a group: they get the same rows, and differ only in the shortcut's `parameters`.

    A shortcut may also have any of these:

    - `size_parameter` names a whole-number parameter whose smaller values come free with a larger one, as those of
      `n_estimators` do.
    - `group(estimator)` returns a string that divides the groups further: only candidates with the same string are
      fitted together. None has the candidate fitted separately.
    - `order(estimator)` returns a tuple by which the candidates of a group are sorted. Those with equal tuples come
      with the largest size first. They are expected to cost one fit together, and are never divided among workers.
    - `quicker_from` is the number of rows from which the shortcut speeds up even a single fit. A shortcut that lacks
      this attribute isn't used for a group of one.
    - `rounds_otherwise = True` says that its floating-point results differ from a separate fit's in the last digits.
      The shortcut then isn't used in a search whose scores could show the difference.
    """

    def parameters(self, estimator: Any) -> Collection[str]:
        """Return the names of the parameters in which the candidates of a group may differ.

        Parameters
        ----------
        estimator : estimator
            Any unfitted model or transformer: first as the user gave it, and then with a candidate's values set.

        Returns
        -------
        collection of str
            Empty if the shortcut doesn't apply to this estimator.
        """

    def fit(self, estimators: Sequence[Any], X: Any, y: Any, **params: Any) -> Iterator[SharedFit | None]:
        """Fit a group of candidates. What one of them gets must not depend on which others are in the group.

        Parameters
        ----------
        estimators : list of estimators
            The unfitted candidates.
        X, y : array-like
            The training rows.
        **params
            `sample_weight`, if the rows have weights. With any other fit parameter, no shortcut is used.

        Yields
        ------
        SharedFit or None
            One for each estimator in turn. None has that one fitted separately.
        """
