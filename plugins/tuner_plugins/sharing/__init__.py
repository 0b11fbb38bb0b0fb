"""Decomposers, which take composites apart, and shortcuts, which fit several candidates together.

The decomposers are in `pipelines` and `branches`. Most shortcuts for models build on `reuse`, so read that first.

No library offers a public way to cut a fitted model down, so the shortcuts set fitted attributes on a shallow copy. If
one fails on a later release, the worker fits plainly, and `check_shortcut` holds each to the results of separate fits.
"""
