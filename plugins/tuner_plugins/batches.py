"""What the recommended plan's sampler and scheduler agree on."""

# The size of a Bayesian sampler's last batch. Those proposals are its best informed, so `rotate` races them all.
LAST_BATCH = 4
