"""What is particular to one library's models, as the core sees it."""
