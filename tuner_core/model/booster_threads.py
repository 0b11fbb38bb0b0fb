"""Keep boosters to one thread. They set their own number, whatever limit threadpoolctl has set."""

from functools import cache
from typing import Any

from tuner_core.model import boosters
from tuner_core.model.building import components


def one_thread(model: Any) -> None:
    """Make each booster within an unfitted model fit and predict on one thread. The model is changed in place."""
    if not boosters.any_imported():
        return
    for part in components(model):
        library = boosters.library_of(part)
        if library == "catboost":
            # Fits that run side by side would all write into one catboost_info folder.
            part.set_params(thread_count=1, allow_writing_files=False, save_snapshot=False)
            part.__class__ = _predicting_on_one_thread(part.__class__)
        elif library and "n_jobs" in part.get_params(deep=False):
            part.set_params(n_jobs=1)
            boosters.overrule_synonyms(part, {"n_jobs"})


@cache
def _predicting_on_one_thread(catboost_class: Any) -> Any:
    """Return a subclass for the search's own use, since CatBoost's predictions ignore the model's `thread_count`."""

    def _predict(
        self: Any,
        data: Any,
        prediction_type: str,
        ntree_start: int,
        ntree_end: int,
        thread_count: int,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        return catboost_class._predict(self, data, prediction_type, ntree_start, ntree_end, 1, *args, **kwargs)

    def __reduce__(self: Any) -> tuple[Any, ...]:  # a scorer may pickle the model, to measure its size
        return catboost_class, (), self.__getstate__()

    return type(catboost_class.__name__, (catboost_class,), {"_predict": _predict, "__reduce__": __reduce__})
