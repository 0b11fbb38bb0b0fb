"""The SQLite file that lets a search resume."""
