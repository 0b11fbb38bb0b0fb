"""The state that a search shares with the rest of its process, and must leave as it was."""
