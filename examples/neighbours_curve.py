"""The training and validation curve of k nearest neighbours. One fit per fold answers for every k."""

from sklearn.datasets import load_breast_cancer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from tuner_core import tune

X, y = load_breast_cancer(return_X_y=True)
model = Pipeline([("scale", StandardScaler()), ("knn", KNeighborsClassifier())])
result = tune(model, {"knn__n_neighbors": range(1, 51)}, X, y, return_train_score=True)
print(result)
result.plot("curve").savefig("neighbours.png")
