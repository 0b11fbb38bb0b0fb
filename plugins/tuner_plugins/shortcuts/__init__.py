"""Shortcuts: one fit that answers for many values of a parameter.

No library offers a public way to cut a fitted model down, so these set fitted attributes on a shallow copy. If one
fails on a later release, the worker fits plainly, and `check_shortcut` holds each to the scores of separate fits.
"""
