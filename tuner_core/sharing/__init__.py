"""Which candidates have which work in common. It is worked out on the driver, and fits nothing."""
