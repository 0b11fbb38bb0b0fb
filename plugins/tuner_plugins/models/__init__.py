"""Model adapters: what is particular to each library's models."""
