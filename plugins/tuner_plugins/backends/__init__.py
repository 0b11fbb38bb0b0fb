"""Backends: where fits run."""
