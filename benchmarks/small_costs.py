"""What importing Tuner adds, and what a Bayesian proposal costs.

python benchmarks/small_costs.py
"""

import subprocess
import sys
import time

import numpy as np
from problems import SPACES
from threadpoolctl import threadpool_limits

from tuner_core import Outcome, Space, Trial
from tuner_core.trials.trial import TrialLog
from tuner_plugins.samplers.bayes import Bayes

IMPORT = "import sklearn.model_selection, time; t = time.time(); from tuner_core import tune; print(time.time() - t)"


def proposal_seconds(n_trials):
    space, rng, history = Space(SPACES["lightgbm"]), np.random.default_rng(0), []
    for number, point in enumerate(rng.random((n_trials, space.n_dims))):
        params = space.decode(point)
        log = TrialLog("score", n_splits=5)
        history.append(Trial(number, params, space.key(params), number, log))
        for split in range(5):
            log.add(Outcome(number, split, {"test_score": rng.normal(-np.var(point), 0.01)}), 1.0)
    start = time.process_time()
    batch = list(Bayes().propose(space, 1000, history, rng))
    return (time.process_time() - start) / len(batch)


if __name__ == "__main__":
    seconds = min(float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(3))
    print(f"importing tune adds {seconds:.3f} s to sklearn.model_selection")
    with threadpool_limits(1):
        for n_trials in (200, 2000, 20_000):
            seconds = min(proposal_seconds(n_trials) for _ in range(3))
            print(f"bayes at {n_trials:,} trials: {1e3 * seconds:.1f} ms a proposal")
