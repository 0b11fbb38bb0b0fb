"""What runs where the fits do: the job, a task's run, the cache of fitted parts, and warnings."""
