"""The optional parts of a search: what one must do, and what it is given to do that with."""
