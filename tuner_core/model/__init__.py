"""scikit-learn's conventions: rows, building and fitting a model, and scoring it."""
