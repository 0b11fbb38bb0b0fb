"""Runs a search that is fully described by objects: plans the fits, has them run, and keeps their outcomes."""
