"""The usual way out of the errors that most often make every candidate fail."""

import re

_WAYS_OUT = {
    r"could not convert string to float|dtypes (for data )?must be int|Cannot convert .* to float": (
        "X has a column of text, which this model can't read. Put an encoder before it, such as a ColumnTransformer "
        "with OneHotEncoder, or skrub's tabular_pipeline(model)."
    ),
    r"Input X contains NaN": (
        "X has missing values, which this model can't take. Write make_pipeline(SimpleImputer(), model)."
    ),
    r"Input y contains NaN": "y has missing values. Leave those rows out.",
    r"pos_label=1 is not a valid label": (
        "The metric takes the class 1 for the positive one. Name yours, as in "
        'scoring=make_scorer(f1_score, pos_label="yes"), or choose a metric such as "f1_macro".'
    ),
    r"Target is multiclass but average='binary'|multi_class must be in": (
        'The metric is for two classes. Choose one for several, such as "f1_macro" or "roc_auc_ovr".'
    ),
    r"Unknown label type: .?continuous": "y holds continuous numbers. Use a regressor, or make classes of them.",
    r"Found unknown categories": (
        'A fold has a category that its training rows lack. Give OneHotEncoder handle_unknown="ignore", or '
        'OrdinalEncoder handle_unknown="use_encoded_value".'
    ),
    r"Invalid classes inferred from unique values": (
        "This model needs the classes 0, 1 and so on. Pass LabelEncoder().fit_transform(y)."
    ),
    r"[Ss]parse data was passed.*dense data is required": (
        "This model needs dense rows. Give the step before it sparse_output=False, or sparse_threshold=0."
    ),
}


def way_out(error: str) -> str | None:
    """Return the advice for an error's text, if it is a well-known one."""
    return next((advice for pattern, advice in _WAYS_OUT.items() if re.search(pattern, error)), None)
