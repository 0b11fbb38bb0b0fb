"""Judges the winner: its one test, and the findings."""
