"""scikit-learn's two searches, with its signatures, candidates, folds and results, on Tuner's engine."""

from tuner_core.drop_in.searches import GridSearchCV, RandomizedSearchCV

__all__ = ["GridSearchCV", "RandomizedSearchCV"]
