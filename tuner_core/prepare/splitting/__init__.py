"""Which rows are held out, and which make each fold. `split.py` decides, and the other files serve it."""
