"""The warning filters of `pytest --strict-deprecations`."""

import os
import re
import warnings

CATEGORIES = [DeprecationWarning, PendingDeprecationWarning, FutureWarning]

# Only what a library causes in its own code belongs here, each with a comment that gives the reason.
# An entry is the start of the message, without commas or colons, and the module that the warning points at.
NOT_OURS = []


def forbid(config):
    """Make deprecations errors in the tests, and in the processes that they start."""
    filters = [f"error::{category.__name__}" for category in CATEGORIES]
    filters += [f"ignore:{message}::{module}" for message, module in NOT_OURS]
    os.environ["PYTHONWARNINGS"] = ",".join(filters)
    for line in filters:
        config.addinivalue_line("filterwarnings", line)


def put_filters_first():
    """Have those filters outrank all that are in force."""
    for category in CATEGORIES:
        warnings.simplefilter("error", category)
    for message, module in NOT_OURS:
        warnings.filterwarnings("ignore", re.escape(message), module=re.escape(module))
