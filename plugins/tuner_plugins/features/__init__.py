"""The optional parts of a search. None needs another."""
