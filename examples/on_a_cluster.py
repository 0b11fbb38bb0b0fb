"""Move a search to dask by config alone. TUNER_CONFIG=examples/cluster.toml does the same for any script."""

from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

from tuner_core import tune

X, y = load_digits(return_X_y=True)
print(tune(KNeighborsClassifier(), "auto", X, y, config=Path(__file__).with_name("cluster.toml")))
