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
from tuner_plugins.sharing.models import changed, is_exactly, values_of
from tuner_plugins.sharing.reuse import Fitter, Reuse

_BATCHES = ("batch_size", "learning_rate_init")
_READ_BY = {
    "sgd": (*_BATCHES, "learning_rate", "power_t", "momentum", "nesterovs_momentum"),
    "adam": (*_BATCHES, "beta_1", "beta_2", "epsilon"),
    "lbfgs": (),
}


class Perceptrons(Reuse):
    """`max_iter` of an MLP, and the parameters that its solver ignores."""

    size_parameter = "max_iter"
    sometimes_ignored = tuple(dict.fromkeys(_READ_BY["sgd"] + _READ_BY["adam"]))

    def applies(self, estimator: Any) -> bool:
        """Tell whether it is an MLP."""
        return is_exactly(estimator, "sklearn", "MLPClassifier", "MLPRegressor")

    def meaning(self, estimator: Any) -> Any:
        """Return what the solver reads. A generator of the user's own may be of another kind than `_Watched`."""
        is_seed = not isinstance(estimator.random_state, np.random.RandomState)
        return values_of(estimator, _READ_BY[estimator.solver]) if is_seed else None

    def fitter(self, estimators: Sequence[Any], X: Any, y: Any, params: dict[str, Any]) -> Fitter:
        """Keep a copy of the network after each number of epochs that a candidate asks for."""
        sizes = {estimator.max_iter for estimator in estimators}

        def fit(estimator: Any) -> SharedFit:
            given, source = estimator.random_state, check_random_state(estimator.random_state)
            earlier = self._earlier[estimator] = {}

            def keep_a_copy() -> None:
                # Stopping early ends by going back to the best epoch.
                if not estimator.early_stopping and estimator.n_iter_ in sizes:
                    earlier[estimator.n_iter_] = changed(copy.deepcopy(estimator), random_state=given)

            estimator.random_state = watched = _Watched(source, keep_a_copy)
            estimator.fit(X, y, **params)
            source.set_state(watched.get_state())
            estimator.random_state, estimator._random_state = given, source
            return SharedFit(estimator)

        return fit

    def can_shrink(self, fitted: Any, size: int) -> bool:
        """Tell whether it had converged before, or there is a copy from that epoch."""
        return fitted.n_iter_ < size or size in self._earlier[fitted]

    def shrink(self, fitted: Any, size: int) -> Any:
        """Return the network as it was then."""
        if fitted.n_iter_ < size:
            return fitted
        warnings.warn(f"The MLP has not converged after max_iter={size} epochs.", ConvergenceWarning, stacklevel=1)
        return self._earlier[fitted][size]

    @cached_property
    def _earlier(self) -> MutableMapping[Any, dict[int, Any]]:
        """For each fitted network, its copies by the number of epochs."""
        return WeakKeyDictionary()


class _Watched(np.random.RandomState):
    """Draws as another generator would, and reports each shuffle. An MLP has no callback, but shuffles every epoch."""

    def __init__(self, source: Any, on_shuffle: Callable[[], None]) -> None:
        super().__init__(0)
        self.set_state(source.get_state())
        self._on_shuffle = on_shuffle

    def shuffle(self, x: Any) -> None:
        self._on_shuffle()
        super().shuffle(x)
