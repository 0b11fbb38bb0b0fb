"""Say in one line how the rows were split."""

from tuner_core.basics.values import counted
from tuner_core.model.folds import Splits
from tuner_core.prepare.splitting.cv import CVOption
from tuner_core.prepare.splitting.layout import Dataset, Layout


def describe_split(cv: CVOption, train: Dataset, test: Dataset | None, splits: Splits, n_given: int) -> str:
    """Return the summary's Split line. `n_given` is the number of rows in X."""
    n_splits = len(splits)
    n_scored = len(splits[0][1])
    layout, is_weighted = train.layout, train.data.weights is not None
    way = _describe_way(layout, is_shuffled=cv.seed is not None)
    rows = "weighted rows" if is_weighted else "rows"
    folds = counted(n_splits, "fold")
    if cv.is_auto and n_splits < cv.splitter:
        folds += f" of {n_scored:,} rows to score"
    folds_origin = train.origin or (way if isinstance(cv.splitter, int) else cv)
    parts = [f"{layout.n_rows:,} {rows} in {folds} ({folds_origin})"]

    n_unused = n_given - layout.n_rows
    if test is not None and test.index is not None:
        n_unused -= len(test.data)
        test_origin = test.origin or ("the latest" if layout.is_forward else way)
        parts.append(f"{len(test.data):,} held out ({test_origin})")
    elif test is not None:
        given = f"{len(test.data):,} test rows given"
        parts.append(f"{given}, unweighted" if is_weighted and test.data.weights is None else given)
    if n_unused:
        # A user's own splitter may also leave out rows that lie elsewhere, such as those before a sliding window.
        is_between = test is None or test.origin is None
        parts.append(f"{n_unused:,} left out between them" if is_between else f"{n_unused:,} left out")

    if layout.clock is not None and layout.times is None:
        parts.append(f"the time in {layout.clock} is not used")
    elif layout.times is not None:
        source = layout.clock or "the order of the rows"
        parts.append(f"time from {source}")
    return "; ".join(parts)


def _describe_way(layout: Layout, is_shuffled: bool) -> str:
    """Say how Tuner's own policy divides rows with this layout."""
    if layout.is_forward:
        return "in time order" if layout.groups is None else "in time order, groups apart"
    if layout.groups is not None:
        return "whole groups" if layout.times is None else "groups and time stamps apart"
    if layout.times is not None:
        return "whole time stamps"
    order = "shuffled" if is_shuffled else "unshuffled"
    return order if layout.classes is None else f"stratified, {order}"
