"""How the user's own code gets to a worker, as the driver has it."""
