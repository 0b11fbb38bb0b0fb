"""Successive halving over continuous distributions: many candidates on few rows, few on all."""

from scipy.stats import loguniform
from sklearn.datasets import make_classification
from sklearn.svm import SVC

from tuner_core import tune

X, y = make_classification(1500, n_informative=8, n_classes=3, random_state=0)
space = {"C": loguniform(0.01, 1000), "gamma": loguniform(1e-4, 1)}
result = tune(SVC(), space, X, y, sampler="random", n_trials=54, scheduler="halving", cv=3)
print(result)
result.plot("rounds").savefig("rounds.png")
