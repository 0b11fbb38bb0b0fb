"""Make the folds of a user's own splitter, within the rows that are left to search on."""

import numpy as np

from tuner_core.model.folds import Splits
from tuner_core.model.rows import Index
from tuner_core.prepare.splitting import own_splitters
from tuner_core.prepare.splitting.cv import CV
from tuner_core.prepare.splitting.description import describe_way
from tuner_core.prepare.splitting.gaps import Gap
from tuner_core.prepare.splitting.hold_out import hold_out
from tuner_core.prepare.splitting.layout import Layout, Rows
from tuner_core.process.fit_warnings import warn

_LEAST_SHARE = 1 / 3  # of each side; a split that keeps less is too unlike the one that was meant
_VALIDATION_SHARE = 0.25  # as in cv="holdout"


def folds_within(cv: CV, rows: Rows, splits: Splits, kept: Index, gap: Gap) -> tuple[Splits, str]:
    """Return folds as positions among the `kept` rows, and where they are from, given the splits of all rows."""
    n_rows = rows.layout.n_rows
    # A part of a split keeps apart all that the whole did, whatever the splitter goes by.
    if folds := _restricted(splits, kept, n_rows):
        if len(folds) == len(splits):
            return folds, str(cv)
        return folds, f"of the {len(splits):,} from {cv}"

    if own_splitters.holds_value_per_row(cv, rows):
        raise ValueError(
            f"cv={cv} holds a value for each row of X, and has no split left for the search beside the test rows. "
            f"{own_splitters.NO_HOLD_OUT}"
        )
    if again := own_splitters.splits_of_part(cv, rows, kept):
        return _restricted(again, kept, n_rows), f"{cv}, on these rows"
    return _plain_fold(cv, rows.layout.take(kept), gap)


def _restricted(splits: Splits, kept: Index, n_rows: int) -> Splits:
    """Return what is left of the splits among the `kept` rows, as positions among those."""
    places = np.full(n_rows, -1)
    places[kept] = np.arange(len(kept))
    is_kept = places >= 0
    folds = []
    for train, check in splits:
        kept_train = train[is_kept[train]]
        kept_check = check[is_kept[check]]
        share = min(len(kept_train) / len(train), len(kept_check) / len(check))
        if share >= _LEAST_SHARE:
            folds.append((places[kept_train], places[kept_check]))
    return folds


def _plain_fold(cv: CV, layout: Layout, gap: Gap) -> tuple[Splits, str]:
    """Draw one fold by Tuner's own policy, for a splitter whose only split went to the test."""
    cause = f"cv={cv} has no split left beside the test rows, and can't split the other {layout.n_rows} rows"
    try:
        fold = hold_out(layout, _VALIDATION_SHARE, gap, cv)
    except ValueError as error:
        raise ValueError(f"{cause}. {own_splitters.NO_HOLD_OUT}") from error
    way = describe_way(layout, is_shuffled=True)
    warn(
        f"{cause}, so the search validates on a quarter of those ({way}). The test score follows your splitter, "
        "but the CV score may be too good. To validate on its split instead, pass test_size=None or test=."
    )
    return [fold], f"{way}, as {cv} can't split them"
