"""What runs where the fits do.

A `Worker` takes a `Task`, and runs a `Cell` for each of its candidates and folds. The cell has `GraphFit` fit the
candidate's `Parts` and then its model, and scores the result. Three things spare it work: the `FoldCache` holds parts
that earlier candidates have fitted, `Groups` lets a shortcut fit several candidates at once, and `Repeats` remembers
the scores of a model that has had the same rows before.
"""
