"""Choose among models behind one encoder for numbers and categories. A list of dicts holds the alternatives."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tuner_core import Int, Real, tune

rng = np.random.default_rng(0)
X = pd.DataFrame({"age": rng.uniform(18, 80, 800), "plan": rng.choice(["free", "basic", "pro"], 800)})
y = np.where((X["age"] > 40) ^ (X["plan"] == "pro") ^ (rng.random(800) < 0.1), "stays", "leaves")
X.loc[::20, "age"] = np.nan

encode = make_column_transformer(
    (make_pipeline(SimpleImputer(), StandardScaler()), ["age"]),
    (OneHotEncoder(handle_unknown="ignore"), ["plan"]),
)
space = [
    {"model": [RidgeClassifier()], "model__alpha": Real(0.01, 1000, log=True)},
    {
        "model": [HistGradientBoostingClassifier(max_depth=3)],
        "model__learning_rate": Real(0.01, 1, log=True),
        "model__max_iter": Int(5, 60),
    },
]
print(tune(Pipeline([("encode", encode), ("model", "passthrough")]), space, X, y))
