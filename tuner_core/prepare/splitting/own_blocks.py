"""Have a user's own splitter divide the test rows into blocks that it keeps apart, for the test interval."""

from dataclasses import replace

import numpy as np

from tuner_core.model.folds import Splits
from tuner_core.model.rows import Index
from tuner_core.prepare.splitting.layout import Dataset
from tuner_core.prepare.splitting.own_splitters import OwnSplitter

_WANTED_SHARE = 0.3  # of the test rows, in the largest block
_MOST_QUESTIONS = 20
_MOST_BLOCKS = 8  # Short blocks of time would resemble their neighbours.


def find_blocks(splitter: OwnSplitter, test: Index | Dataset) -> Index:
    """Return each test row's block, given their positions in X, or the user's own test rows.

    If the splitter can't divide them, they are all in one block.
    """
    if isinstance(test, Dataset):
        rows = replace(test, pairwise=False)  # A kernel's columns stand for the rows of X.
        tested = np.arange(rows.layout.n_rows)
        blocks = [tested]
    else:
        rows = splitter.rows
        tested = test
        blocks = _divide(tested, splitter.splits)

    for _ in range(_MOST_QUESTIONS):
        largest = int(np.argmax([len(block) for block in blocks]))
        if len(blocks[largest]) <= _WANTED_SHARE * len(tested):
            break
        splits = splitter.split_part(rows, blocks[largest])
        pieces = _divide(blocks[largest], splits)
        if len(pieces) == 1:
            break
        blocks[largest : largest + 1] = pieces

    codes = np.zeros(rows.layout.n_rows, np.intp)
    # With half of the rows in one block, the others say next to nothing about the spread.
    if max(len(block) for block in blocks) < len(tested) / 2:
        for block, code in zip(blocks, _join_neighbours(blocks), strict=True):
            codes[block] = code
    return codes[tested]


def _divide(block: Index, splits: Splits) -> list[Index]:
    """Divide rows by the first split that validates on them. Those that none does come first, as they do in time."""
    pieces = []
    rest = block
    for _, check in splits:
        is_validated = np.isin(rest, check)
        pieces.append(rest[is_validated])
        rest = rest[~is_validated]
    return [piece for piece in (rest, *pieces) if len(piece)]


def _join_neighbours(blocks: list[Index]) -> Index:
    """Return a code for each block. If there are too many, neighbours share one, with about as many rows for each."""
    if len(blocks) <= _MOST_BLOCKS:
        return np.arange(len(blocks))
    sizes = np.array([len(block) for block in blocks])
    middles = sizes.cumsum() - sizes / 2
    codes: Index = (_MOST_BLOCKS * middles / sizes.sum()).astype(np.intp)
    return codes
