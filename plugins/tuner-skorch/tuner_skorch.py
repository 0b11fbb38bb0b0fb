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
    """The model adapter for skorch's networks.

    Left alone, a network with `EarlyStopping` validates on its first fifth of the rows, and the final one never learns
    from those. With this adapter, the search chooses the rows to stop by in each fold. The final network then runs the
    mean number of epochs that the folds needed, on all rows.
    """

    def applies(self, model: Any) -> bool:
        """Tell whether it is a network, without importing PyTorch for a search that has none."""
        if "skorch" not in sys.modules:
            return False
        return isinstance(model, sys.modules["skorch"].NeuralNet)

    def objective(self, model: Any, tuned: Collection[str]) -> Objective | None:
        """Score by absolute errors if the network is trained for them."""
        from torch.nn import L1Loss

        is_absolute = model.criterion is L1Loss or isinstance(model.criterion, L1Loss)
        return Objective("neg_mean_absolute_error") if is_absolute else None

    def stops_early(self, model: Any, params: Mapping[str, Any], n_rows: int) -> bool:
        """Tell whether the network has an `EarlyStopping` that watches validation rows, and the user has given none."""
        from skorch.dataset import ValidSplit

        has_own_rows = model.train_split is not None and not isinstance(model.train_split, ValidSplit)
        if has_own_rows:
            return False
        return any(callback.monitor.startswith("valid") for callback in _stopping_callbacks(model))

    def most_rounds(self, model: Any) -> tuple[str, int]:
        """Return the parameter that limits the epochs, and its value."""
        return "max_epochs", model.max_epochs

    def fit_with_stopping(self, model: Any, train: FitArguments, stop: FitArguments) -> dict[str, float]:
        """Fit on `train` while validating on `stop`, and return the epoch whose weights the network keeps."""
        from skorch.dataset import Dataset
        from skorch.helper import predefined_split

        validation_rows = Dataset(stop.X, stop.y)
        model.set_params(train_split=predefined_split(validation_rows))
        model.fit(train.X, train.y, **train.params)

        for callback in _stopping_callbacks(model):
            if callback.load_best:
                return {"n_rounds": callback.best_epoch_}
        return {"n_rounds": len(model.history)}

    def prepare_refit(
        self, model: Any, params: dict[str, Any], learnt: Mapping[str, float], fold_rows: int, all_rows: int
    ) -> dict[str, Any]:
        """Set the final network to run the epochs that the folds found, without `EarlyStopping`."""
        if not learnt:
            return params

        stopping_callbacks = _stopping_callbacks(model)
        kept_entries = []
        for entry in model.callbacks:
            if _callback_of(entry) in stopping_callbacks:
                _delete_settings(model, _name_of(entry))
            else:
                kept_entries.append(entry)

        model.callbacks = kept_entries
        model.max_epochs = max(1, round(learnt["n_rounds"]))
        if not kept_entries:  # Any other callback may watch the validation loss, and so needs the split.
            model.train_split = None
        return params


def _stopping_callbacks(model: Any) -> list[Any]:
    """Return a network's `EarlyStopping` callbacks."""
    from skorch.callbacks import EarlyStopping

    if not isinstance(model.callbacks, list | tuple):
        return []
    callbacks = map(_callback_of, model.callbacks)
    return [callback for callback in callbacks if isinstance(callback, EarlyStopping)]


def _delete_settings(model: Any, callback_name: str) -> None:
    """Delete tuned values such as `callbacks__name__patience`, which skorch would try to set on a removed callback."""
    for name in list(vars(model)):
        if name.startswith(f"callbacks__{callback_name}__"):
            delattr(model, name)


def _callback_of(entry: Any) -> Any:
    """Return the callback in an entry of `callbacks`, which is a bare callback or a (name, callback) pair."""
    return entry[1] if isinstance(entry, tuple) else entry


def _name_of(entry: Any) -> str:
    """Return the name under which skorch knows an entry of `callbacks`."""
    return str(entry[0]) if isinstance(entry, tuple) else type(entry).__name__
