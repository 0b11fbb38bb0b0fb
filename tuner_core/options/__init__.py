"""A search's options, and the config files that can hold them."""
