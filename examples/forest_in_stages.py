"""A random forest by random search, then a fine grid around the best, with its classification report."""

from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import classification_report

from tuner_core import Int, Real, Stage, tune

X, y = load_wine(return_X_y=True)
space = {"max_depth": Int(1, 10), "max_features": Real(0.1, 1.0), "bootstrap": [True, False]}
stages = [Stage("random", n_trials=12), Stage({"name": "grid", "points": 3}, narrow=True)]
result = tune(RandomForestClassifier(n_estimators=25), space, X, y, stages=stages, cv=3)
print(result)

test = result.test_index
print(classification_report(y[test], result.best_estimator.predict(X[test])))
result.report("forest.html")
