"""The ways in: `tune`, `SearchCV` and `load`, and the run of a search that they share."""
