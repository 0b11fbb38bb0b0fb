"""Schedulers: which folds and how many rows each candidate gets."""
