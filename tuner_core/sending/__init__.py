"""Sends the user's own code to a worker, as the driver has it."""
