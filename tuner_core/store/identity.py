"""What a stored score depends on."""

import sys
from dataclasses import replace
from importlib import metadata

import numpy as np

from tuner_core.basics.values import ATOMS
from tuner_core.fingerprints.digest import Fingerprints
from tuner_core.space.names import Names
from tuner_core.trials.trial import Trial
from tuner_core.worker.job import Job

VERSIONS = "library versions"

_SETTINGS = ("transform_output", "enable_metadata_routing", "assume_finite", "array_api_dispatch")
_LIBRARIES = ("tuner-framework", "scikit-learn", "numpy", "scipy", "pandas")


class Identity:
    """Tells a search and its candidates from all others. It must be made before the first fit.

    Attributes
    ----------
    problem : dict
        A digest of each thing, besides a candidate's parameters, that a stored score depends on.
    name_of : callable
        Returns an object's name, which covers its code.
    objects : dict
        The objects in the space, by those names.
    """

    def __init__(self, job: Job) -> None:
        self._fingerprints = Fingerprints()
        self.problem = _digests_of_problem(job, self._fingerprints)
        self.name_of = Names(self._fingerprints.of_code)
        self.objects = {self.name_of(value): value for value in job.objects}

    def key(self, trial: Trial) -> str:
        """Return the key of a trial's cells: its own key, and a line for the code behind each object in it."""
        params = trial.params
        lines = [trial.key]
        for name in sorted(params):
            value = params[name]
            is_plain = type(value) in ATOMS or isinstance(value, np.generic)
            if not is_plain:
                lines.append(self.name_of(value))
        return "\n".join(lines)

    def settle(self) -> None:
        """Note what the fits have changed in the user's variables, so that a later search in this process can resume.

        That search then gets the digests that these variables had before the fits.
        """
        self._fingerprints.settle()


def _digests_of_problem(job: Job, fingerprints: Fingerprints) -> dict[str, str]:
    """Return a digest of each thing that scores depend on, under the name by which a summary reports its change."""
    error_score = None  # This stands for both "raise" and NaN.
    if not job.raises and not np.isnan(job.error_score):
        error_score = float(job.error_score)
    scoring = (list(job.metrics), bool(job.return_train_score), error_score, job.decision)

    error_filters = []  # Of the warning filters, only those that raise can change a score.
    for warning_filter in job.warning_filters:
        action, *_ = warning_filter
        if action == "error":
            error_filters.append(warning_filter)
    settings = {name: job.sklearn_config.get(name) for name in _SETTINGS}
    model = (job.estimator, job.adapters, job.seed, settings, error_filters, job.float_errors)

    versions = [metadata.version(name) for name in _LIBRARIES]
    rows_digest = fingerprints.of_data(replace(job.data, fit_params={}))
    fit_params_digest = fingerprints.of_code(job.data.fit_params)
    return {
        "data": rows_digest + fit_params_digest,
        "folds": fingerprints.of_data((job.folds, job.resource)),
        "estimator": fingerprints.of_code(model),
        "scoring": fingerprints.of_code(scoring),
        VERSIONS: fingerprints.of_data((sys.version_info[:2], versions)),
    }
