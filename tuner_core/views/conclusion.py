"""What a search comes to, in a sentence or two for someone who didn't run it."""

from tuner_core.result_fields import ResultFields
from tuner_core.values import counted, printable
from tuner_core.views.texts import show_score


def conclusion(result: ResultFields) -> str:
    """Say what was picked, how good it is, and whether tuning helped."""
    if result.best_index is None:
        return f"No model was picked: none of the {counted(len(result.trials), 'trial')} so far can win."
    sentences = [_outcome(result), _gain(result), _caution(result)]
    return printable(" ".join(filter(None, sentences)))


def _outcome(result: ResultFields) -> str:
    metric = result.metric.removeprefix("neg_") if result.negated else result.metric
    measure = f"{metric.replace('_', ' ')}, where {'lower' if result.negated else 'higher'} is better"
    if result.test_score is None:
        return (
            f"The best {_winner(result)} scored {show_score(result, result.cv_score)} in cross-validation "
            f"({measure}). It was not tested on other rows, so expect it to do a little worse."
        )
    text = f"The tuned {_winner(result)} scored {show_score(result, result.test_score)} ({measure}) on rows that "
    text += "were kept out of the search"
    if result.test_interval is None:
        return f"{text}."
    low, high = (show_score(result, end) for end in sorted(result.test_interval, reverse=result.negated))
    return f"{text}, and on more such rows it should score between {low} and {high}."


def _winner(result: ResultFields) -> str:
    if len(result.members) > 1:
        return f"average of {len(result.members)} models"
    return next((model.label for model in result.models if result.best_index in model.places), result.model)


def _gain(result: ResultFields) -> str | None:
    if result.untuned_score is None:
        return None
    untuned = f"the {show_score(result, result.untuned_score)} of the model without tuning"
    if result.gain_interval is None:
        return f"These rows can't show whether that differs from {untuned} by more than chance."
    if result.gain_interval[0] > 0:
        return f"That is clearly better than {untuned}."
    if result.gain_interval[1] < 0:
        return f"That is clearly worse than {untuned}."
    return f"That is within chance of {untuned}."


def _caution(result: ResultFields) -> str | None:
    if result.stopped in ("interrupted", "error", "unfinished"):
        return "The search has not run to its end."
    return "Read the notes below before you rely on it." if result.findings else None
