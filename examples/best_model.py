"""Search several models in one call, and average the best of them."""

from sklearn.datasets import load_diabetes
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from tuner_core import tune

X, y = load_diabetes(return_X_y=True)
print(tune([ExtraTreesRegressor(20), KNeighborsRegressor(), Ridge()], "auto", X, y, refit="ensemble"))
