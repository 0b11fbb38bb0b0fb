"""After the search: the winner, its out-of-fold predictions, its test and that score's interval, and retraining."""
