"""Choose the rows to hold out: the latest if time runs forwards, and else random ones with each class in its share.

A *cluster* is a group or a time stamp, whose rows must all be on the same side.
"""

import math

import numpy as np

from tuner_core.basics.values import is_count
from tuner_core.model.rows import Index
from tuner_core.prepare.splitting.cv import CVOption
from tuner_core.prepare.splitting.gaps import Gap, pull_apart
from tuner_core.prepare.splitting.layout import Layout
from tuner_core.prepare.splitting.rare_labels import stratify

_N_DRAWS = 30  # Whole groups or time stamps are drawn this many times, and the best draw is kept.


def hold_out(layout: Layout, test_size: float, gap: Gap, cv: CVOption) -> tuple[Index, Index]:
    """Return the training rows and the test rows. If time runs forwards, the training rows are sorted by time."""
    # Either the groups or the time stamps can be the clusters, but not both. The other kind, `crossing`, may then have
    # rows on both sides, so as a last step `pull_apart` leaves some of those rows out.
    clusters = layout.times
    crossing = layout.groups
    if layout.groups is not None and not layout.is_forward:
        clusters = layout.groups
        crossing = layout.times

    n_test = count_test_rows(test_size, layout.n_rows)
    test = _test_rows(n_test, clusters, layout, cv)
    train = layout.by_time() if layout.is_forward else np.arange(layout.n_rows)
    train = train[~np.isin(train, test)]
    if layout.is_forward:
        test_start = layout.row_times()[test].min()
        train = gap.before(test_start, train, layout)

    if len(train) < 2:
        message = f"test_size={test_size} leaves {len(train)} of {layout.n_rows} rows to search on"
        if len(test) > n_test:
            message += " with groups and time stamps kept whole"
        if len(train) + len(test) < layout.n_rows:
            message += " before the gap"
        raise ValueError(f"{message}.")

    if crossing is None:
        return train, test
    return pull_apart(train, test, crossing, cv.seed)


def count_test_rows(test_size: float, n_rows: int) -> int:
    """Return the number of rows that `test_size` asks for, as a count or as a share."""
    if is_count(test_size):
        return int(test_size)
    return math.ceil(round(test_size * n_rows, 9))  # Unrounded, 0.07 of 100 rows would be 8.


def _test_rows(n_test: int, clusters: Index | None, layout: Layout, cv: CVOption) -> Index:
    """Return about `n_test` rows. `clusters` has each row's group or time stamp, if those must stay whole."""
    rng = np.random.default_rng(cv.seed)
    if layout.rare_labels is not None and not layout.is_forward:
        # y has several columns, or events. Each of its rare labels is shared out between the two sides.
        share = n_test / layout.n_rows
        sides = stratify(layout.rare_labels, clusters, [1 - share, share], rng)
        return np.flatnonzero(sides == 1)

    # `layout.order` begins with the latest rows if time runs forwards, and else with a fair random sample.
    if clusters is None:
        return np.sort(layout.order(rng)[:n_test])
    if layout.is_forward:
        latest = layout.order(rng)[:n_test]
        first_stamp = clusters[latest].min()
        return np.flatnonzero(clusters >= first_stamp)
    return _whole_clusters(clusters, layout, n_test, cv.n_folds, rng)


def _whole_clusters(clusters: Index, layout: Layout, n_test: int, n_folds: int, rng: np.random.Generator) -> Index:
    """Draw whole groups or time stamps several times, and return the rows of the best draw.

    The best draw lets small classes reach the test rows and every fold, and is nearest to the test's share of each
    class.
    """
    classes = np.zeros(layout.n_rows, np.intp) if layout.classes is None else layout.classes
    n_clusters = clusters.max() + 1
    counts = np.zeros((n_clusters, classes.max() + 1))  # The rows of each class in each cluster.
    np.add.at(counts, (clusters, classes), 1)

    class_sizes = counts.sum(axis=0)
    has_class = counts > 0
    n_with_class = has_class.sum(axis=0)
    can_reach_all = n_with_class > n_folds  # That takes a cluster for each fold, and one for the test rows.
    share = n_test / layout.n_rows

    def faults(draw: Index) -> tuple[int, float]:
        """Return the number of classes that a draw leaves missing somewhere, and how far it is off their shares."""
        n_in_test = has_class[draw].sum(axis=0)
        n_left = n_with_class - n_in_test
        is_missing_somewhere = (n_in_test == 0) | (n_left < n_folds)
        n_missing = (can_reach_all & is_missing_somewhere).sum()

        class_shares = counts[draw].sum(axis=0) / class_sizes
        return n_missing, np.abs(class_shares - share).sum()

    n_drawn = max(1, round(share * len(counts)))
    draws = [rng.permutation(len(counts))[:n_drawn] for _ in range(_N_DRAWS)]
    best = min(draws, key=faults)
    return np.flatnonzero(np.isin(clusters, best))
