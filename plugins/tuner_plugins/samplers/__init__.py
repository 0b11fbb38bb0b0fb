"""Samplers: which candidates to try."""
