"""Choose the rows to hold out."""

import math

import numpy as np

from tuner_core.basics.values import is_count
from tuner_core.model.rows import Index
from tuner_core.prepare.splitting.cv import CVOption
from tuner_core.prepare.splitting.gaps import Gap, pull_apart
from tuner_core.prepare.splitting.layout import Layout
from tuner_core.prepare.splitting.rare_labels import deal


def hold_out(layout: Layout, test_size: float, gap: Gap, cv: CVOption) -> tuple[Index, Index]:
    """Return the training rows and the test rows. If time runs forwards, the training rows are in its order."""
    n_test = count_test_rows(test_size, layout.n_rows)
    rng = np.random.default_rng(cv.seed)
    units, crossing = (layout.times, layout.groups)
    if layout.groups is not None and not layout.is_forward:
        units, crossing = layout.groups, layout.times

    if layout.rare_labels is not None and not layout.is_forward:
        share = n_test / layout.n_rows
        test = np.flatnonzero(deal(layout.rare_labels, units, [1 - share, share], rng))
    elif units is None:
        test = np.sort(layout.order(rng)[:n_test])
    elif layout.is_forward:
        test = np.flatnonzero(units >= units[layout.order(rng)[:n_test]].min())
    else:
        test = _whole_units(units, layout, n_test, cv.n_folds, rng)
    train = layout.by_time() if layout.is_forward else np.arange(layout.n_rows)
    train = train[~np.isin(train, test)]
    if layout.is_forward:
        train = gap.before(layout.moments()[test].min(), train, layout)

    if len(train) < 2:
        message = f"test_size={test_size} leaves {len(train)} of {layout.n_rows} rows to search on"
        if len(test) > n_test:
            message += " with groups and time stamps kept whole"
        if len(train) + len(test) < layout.n_rows:
            message += " before the gap"
        raise ValueError(f"{message}.")
    return (train, test) if crossing is None else pull_apart(train, test, crossing, cv.seed)


def count_test_rows(test_size: float, n_rows: int) -> int:
    """Return the number of rows that `test_size` asks for, as a count or as a share."""
    return int(test_size) if is_count(test_size) else math.ceil(round(test_size * n_rows, 9))


def _whole_units(units: Index, layout: Layout, n_test: int, n_folds: int, rng: np.random.Generator) -> Index:
    """Draw whole groups or time stamps several times, and keep the best draw.

    That is one which lets small classes reach the test rows and every fold, and is nearest to its share of each class.
    """
    classes = np.zeros(layout.n_rows, np.intp) if layout.classes is None else layout.classes
    counts = np.zeros((units.max() + 1, classes.max() + 1))
    np.add.at(counts, (units, classes), 1)
    share = n_test / layout.n_rows
    draws = [rng.permutation(len(counts))[: max(1, round(share * len(counts)))] for _ in range(30)]
    has_class = counts > 0
    can_reach_all = has_class.sum(axis=0) > n_folds

    def faults(draw: Index) -> tuple[int, float]:
        n_drawn = has_class[draw].sum(axis=0)
        is_starved = can_reach_all & ((n_drawn == 0) | (has_class.sum(axis=0) - n_drawn < n_folds))
        return is_starved.sum(), np.abs(counts[draw].sum(axis=0) / counts.sum(axis=0) - share).sum()

    return np.flatnonzero(np.isin(units, min(draws, key=faults)))
