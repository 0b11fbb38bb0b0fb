"""The plain search."""

from collections.abc import Sequence

from tuner_core import Evaluate, Shape, Trial


class Full:
    """Gives every candidate all folds and all rows."""

    def screen(self, batch: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Evaluate the batch in full."""
        evaluate(batch, range(shape.n_splits))

    def finish(self, candidates: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Do nothing, as nothing is left."""
