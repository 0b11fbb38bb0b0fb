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
    objects : dict
        The objects in the space, by their names, which cover their code.
    """

    def __init__(self, job: Job) -> None:
        self._fingerprints = fingerprints = Fingerprints()
        error_score = None if job.raises or np.isnan(job.error_score) else float(job.error_score)
        errors = [rule for rule in job.warning_filters if rule[0] == "error"]
        settings = {name: job.sklearn_config.get(name) for name in _SETTINGS}
        versions = [metadata.version(name) for name in _LIBRARIES]
        scoring = list(job.metrics), bool(job.return_train_score), error_score, job.decision
        model = job.estimator, job.adapters, job.seed, settings, errors, job.float_errors
        self.problem = {
            "data": fingerprints.of_data(replace(job.data, fit_params={})) + fingerprints.of_code(job.data.fit_params),
            "folds": fingerprints.of_data((job.folds, job.resource)),
            "estimator": fingerprints.of_code(model),
            "scoring": fingerprints.of_code(scoring),
            VERSIONS: fingerprints.of_data((sys.version_info[:2], versions)),
        }
        self.name_of = Names(fingerprints.of_code)
        self.objects = {self.name_of(value): value for value in job.objects}

    def key(self, trial: Trial) -> str:
        """Return the key of a trial's cells: its own key, and a line for the code behind each object in it."""
        values = (trial.params[name] for name in sorted(trial.params))
        objects = (value for value in values if type(value) not in ATOMS and not isinstance(value, np.generic))
        return "\n".join([trial.key, *map(self.name_of, objects)])

    def settle(self) -> None:
        """Let a later search of this process resume, although this one's fits changed the state of its code."""
        self._fingerprints.settle()
