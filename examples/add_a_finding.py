"""A feature that says when the winner has learnt its training rows by heart."""

from sklearn.datasets import load_diabetes
from sklearn.tree import DecisionTreeRegressor

from tuner_core import Feature, Finding, hookimpl, tune


class Overfit(Feature):
    def report(self, search, result, holdout):
        if result.best_estimator is not None:
            trained = search.score(result.best_estimator, search.metrics[0], count=1000)
            if trained - result.cv_score > 0.3:
                yield Finding("overfit", f"It scores {trained:.2f} on its training rows, so try a simpler model.")

    @hookimpl
    def tuner_features(self):
        return {"overfit": Overfit}


X, y = load_diabetes(return_X_y=True)
print(tune(DecisionTreeRegressor(), {"max_depth": [6, 12]}, X, y, plugins=[Overfit()]))
