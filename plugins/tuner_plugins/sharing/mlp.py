"""Multi-layer perceptrons: a long fit passes through the shorter ones."""

import copy
import warnings
from collections.abc import Callable, MutableMapping, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from tuner_core import SharedFit
from tuner_plugins.sharing.estimators import copy_with, is_exactly, values_of
from tuner_plugins.sharing.reuse import Fitter, ReusingShortcut

_READ_BY_BOTH = ("batch_size", "learning_rate_init")
_ONLY_SGD = ("learning_rate", "power_t", "momentum", "nesterovs_momentum")
_ONLY_ADAM = ("beta_1", "beta_2", "epsilon")
_READ_BY_SOLVER = {
    "sgd": _READ_BY_BOTH + _ONLY_SGD,
    "adam": _READ_BY_BOTH + _ONLY_ADAM,
    "lbfgs": (),
}


class MLP(ReusingShortcut):
    """Reuses an MLP's fit for candidates that have a smaller `max_iter`, or differ in what the solver ignores.

    An epoch doesn't depend on how many may follow, so a copy of the network after n epochs is the model of
    `max_iter=n`. An MLP has no callback in which to make that copy. But it shuffles the rows before every epoch, so it
    is given a generator that reports each shuffle, and draws the same numbers as its own would.
    """

    size_parameter = "max_iter"
    sometimes_ignored = _READ_BY_BOTH + _ONLY_SGD + _ONLY_ADAM

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is an MLP."""
        return is_exactly(estimator, "sklearn", "MLPClassifier", "MLPRegressor")

    def effective_settings(self, estimator: Any) -> Any:
        """Return the values that the solver reads, or None to have the estimator fitted plainly."""
        # A generator of the user's own may be of a kind that `_ShuffleReporter` can't imitate.
        if isinstance(estimator.random_state, np.random.RandomState):
            return None
        return values_of(estimator, _READ_BY_SOLVER[estimator.solver])

    def make_fitter(self, estimators: Sequence[Any], X: Any, y: Any, params: dict[str, Any]) -> Fitter:
        """Keep a copy of the network after each number of epochs that a candidate asks for."""
        wanted_epochs = {estimator.max_iter for estimator in estimators}

        def fit(estimator: Any) -> SharedFit:
            random_state = estimator.random_state
            generator = check_random_state(random_state)
            copies: dict[int, Any] = {}
            self._copies[estimator] = copies

            def keep_a_copy() -> None:
                # With early stopping, a fit ends by going back to its best epoch, which a copy wouldn't have done.
                if not estimator.early_stopping and estimator.n_iter_ in wanted_epochs:
                    copies[estimator.n_iter_] = copy_with(copy.deepcopy(estimator), random_state=random_state)

            reporter = _ShuffleReporter(generator, keep_a_copy)
            estimator.random_state = reporter
            estimator.fit(X, y, **params)

            # Leave the generator, which may be the global one, and the estimator as a plain fit would.
            generator.set_state(reporter.get_state())
            estimator.random_state = random_state
            estimator._random_state = generator
            return SharedFit(estimator)

        return fit

    def can_shrink(self, fitted: Any, size: int) -> bool:
        """Tell whether the fit had converged in fewer than `size` epochs, or a copy was kept after that many."""
        return fitted.n_iter_ < size or size in self._copies[fitted]

    def shrink(self, fitted: Any, size: int) -> Any:
        """Return the network as it was after `size` epochs, and warn as a fit that ended there would."""
        if fitted.n_iter_ < size:
            return fitted
        warnings.warn(f"The MLP has not converged after max_iter={size} epochs.", ConvergenceWarning, stacklevel=1)
        return self._copies[fitted][size]

    @cached_property
    def _copies(self) -> MutableMapping[Any, dict[int, Any]]:
        """For each fitted network, its copies by the number of epochs. They are freed with it."""
        return WeakKeyDictionary()


class _ShuffleReporter(np.random.RandomState):
    """Draws as another generator would, and calls a function before each shuffle."""

    def __init__(self, generator: Any, on_shuffle: Callable[[], None]) -> None:
        super().__init__(0)
        self.set_state(generator.get_state())
        self._on_shuffle = on_shuffle

    def shuffle(self, x: Any) -> None:
        self._on_shuffle()
        super().shuffle(x)
