"""Let skorch's networks stop early by rows that respect groups and time, and be refitted on all rows."""

import sys
from collections.abc import Collection, Mapping
from typing import Any

from tuner_core import FitArguments, ModelAdapter, Objective, hookimpl


@hookimpl
def tuner_adapters() -> dict[str, type[ModelAdapter]]:
    """Offer the adapter."""
    return {"skorch": Skorch}


class Skorch(ModelAdapter):
    """Left alone, a network stops by its first fifth of the rows, and the final one never learns from those."""

    def applies(self, model: Any) -> bool:
        """Tell whether it is a network, without importing PyTorch for a search that has none."""
        return "skorch" in sys.modules and isinstance(model, sys.modules["skorch"].NeuralNet)

    def objective(self, model: Any, tuned: Collection[str]) -> Objective | None:
        """Follow a `criterion` of absolute errors."""
        from torch.nn import L1Loss

        is_absolute = model.criterion is L1Loss or isinstance(model.criterion, L1Loss)
        return Objective("neg_mean_absolute_error") if is_absolute else None

    def stops_early(self, model: Any, params: Mapping[str, Any], n_rows: int) -> bool:
        """Tell whether it has an `EarlyStopping` that watches rows which the user hasn't chosen."""
        from skorch.dataset import ValidSplit

        has_own_rows = model.train_split is not None and not isinstance(model.train_split, ValidSplit)
        return not has_own_rows and any(stopper.monitor.startswith("valid") for stopper in _stoppers(model))

    def most_rounds(self, model: Any) -> tuple[str, int]:
        """Return the epochs."""
        return "max_epochs", model.max_epochs

    def fit_with_stopping(self, model: Any, train: FitArguments, stop: FitArguments) -> dict[str, float]:
        """Validate on the rows, and return the epoch whose weights the network is left with."""
        from skorch.dataset import Dataset
        from skorch.helper import predefined_split

        model.set_params(train_split=predefined_split(Dataset(stop.X, stop.y)))
        model.fit(train.X, train.y, **train.params)
        restoring = [stopper for stopper in _stoppers(model) if stopper.load_best]
        return {"n_rounds": restoring[0].best_epoch_ if restoring else len(model.history)}

    def prepare_refit(
        self, model: Any, params: dict[str, Any], learnt: Mapping[str, float], fold_rows: int, all_rows: int
    ) -> dict[str, Any]:
        """Run the epochs that the folds found, without the callback."""
        if not learnt:
            return params
        stoppers = _stoppers(model)
        others = [callback for callback in model.callbacks if _unnamed(callback) not in stoppers]
        # A tuned `callbacks__name__patience` would be looked for in a callback that is gone.
        gone = tuple(f"callbacks__{_name(callback)}__" for callback in model.callbacks if callback not in others)
        for name in [name for name in vars(model) if name.startswith(gone)]:
            delattr(model, name)
        model.callbacks = others
        model.max_epochs = max(1, round(learnt["n_rounds"]))
        if not others:  # any other callback may watch the validation loss
            model.train_split = None
        return params


def _stoppers(model: Any) -> list[Any]:
    from skorch.callbacks import EarlyStopping

    callbacks = map(_unnamed, model.callbacks) if isinstance(model.callbacks, list | tuple) else ()
    return [callback for callback in callbacks if isinstance(callback, EarlyStopping)]


def _unnamed(callback: Any) -> Any:
    return callback[1] if isinstance(callback, tuple) else callback


def _name(callback: Any) -> str:
    return str(callback[0]) if isinstance(callback, tuple) else type(callback).__name__
