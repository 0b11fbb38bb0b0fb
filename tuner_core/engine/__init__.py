"""The driver of a search: it asks the sampler and the scheduler, hands out tasks and records what comes back."""
