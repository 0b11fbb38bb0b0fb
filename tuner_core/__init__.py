"""Tune the hyperparameters of any scikit-learn-compatible model: hold out, search, refit, test once."""

import lazy_loader

from tuner_core import migrations  # noqa: F401

__version__ = "0.3.0.dev0"

# The public names are in the stub, and load on first use: the command reads a store without waiting for scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
