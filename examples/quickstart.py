"""Tune a pipeline on bundled data, and print what was found."""

from sklearn.datasets import load_breast_cancer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from tuner_core import Real, tune

X, y = load_breast_cancer(return_X_y=True)
space = {"svc__C": Real(0.01, 1000, log=True), "svc__gamma": Real(1e-5, 1, log=True)}
result = tune(make_pipeline(StandardScaler(), SVC()), space, X, y, scoring="roc_auc")
print(result)
