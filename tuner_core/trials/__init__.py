"""Trials, the outcomes that they are made of, and how they compare."""
