"""Model adapters: what is particular to each library's models. `ModelAdapter` documents each of their methods."""
