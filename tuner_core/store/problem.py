"""What a stored score depends on."""

import sys
from importlib import metadata

import numpy as np

from tuner_core.fingerprints.digest import fingerprint
from tuner_core.worker.job import Job

_SETTINGS = ("transform_output", "enable_metadata_routing", "assume_finite", "array_api_dispatch")
_LIBRARIES = ("tuner-framework", "scikit-learn", "numpy", "scipy", "pandas")


def fingerprints(job: Job) -> dict[str, str]:
    """Return a digest of each thing, besides a candidate's parameters, that a stored score depends on."""
    error_score = None if job.error_score == "raise" or np.isnan(job.error_score) else float(job.error_score)
    errors = [rule for rule in job.warning_filters if rule[0] == "error"]
    settings = {name: job.sklearn_config.get(name) for name in _SETTINGS}
    parts = {
        "data": job.data,
        "folds": job.folds,
        "estimator": (job.estimator, job.seed, settings, errors, job.float_errors),
        "scoring": (list(job.metrics), bool(job.return_train_score), error_score),
        "library versions": (sys.version_info[:2], [metadata.version(name) for name in _LIBRARIES]),
    }
    return {name: fingerprint(part) for name, part in parts.items()}
