"""What a search comes to, in a sentence or two for someone who didn't run it."""

from tuner_core.basics.values import counted, printable
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.views.texts import show_score

_CUT_SHORT = ("interrupted", "error", "unfinished")


def conclusion(result: ResultFields) -> str:
    """Say what was picked, how good it is, and whether tuning helped."""
    if result.best_index is None and result.stopped in _CUT_SHORT:
        return "No model has been picked yet, as the search has not run to its end."
    if result.best_index is None:
        return f"No model was picked: none of the {counted(len(result.trials), 'trial')} can win."
    sentences = [_outcome(result), _gain(result), _caution(result)]
    return printable(" ".join(filter(None, sentences)))


def _outcome(result: ResultFields) -> str:
    metric = result.metric.removeprefix("neg_") if result.negated else result.metric
    better = "lower" if result.negated else "higher"
    subject = f"The {metric.replace('_', ' ')} of {_final_model(result)} ({better} is better)"
    if result.test_score is None:
        score = result.ensemble_cv_score if len(result.members) > 1 else result.cv_score
        return (
            f"{subject} was {show_score(result, score)} in cross-validation. It was not tested on other rows, so "
            "expect it to do a little worse."
        )
    text = f"{subject} was {show_score(result, result.test_score)} on rows that were kept out of the search"
    if result.baseline_score is not None:
        text += f", against {show_score(result, result.baseline_score)} for always guessing the same"
    if result.test_interval is None:
        return f"{text}."
    low, high = (show_score(result, end) for end in sorted(result.test_interval, reverse=result.negated))
    return f"{text}; on more such rows, expect {low} to {high}."


def _final_model(result: ResultFields) -> str:
    if len(result.members) > 1:
        return f"the ensemble of {len(result.members)} tuned settings"
    return f"the tuned {_winners_kind(result)}"


def _winners_kind(result: ResultFields) -> str:
    return next((model.label for model in result.models if result.best_index in model.places), result.model)


def _gain(result: ResultFields) -> str | None:
    if result.untuned_score is None:
        return None
    untuned = f"without it, {_winners_kind(result)} scored {show_score(result, result.untuned_score)}"
    if result.gain_interval is None:
        return f"These rows can't show whether tuning helped: {untuned}."
    if result.gain_interval[0] > 0:
        return f"Tuning clearly helped: {untuned}."
    if result.gain_interval[1] < 0:
        return f"Tuning made it worse: {untuned}."
    return f"Tuning made no clear difference: {untuned}, and the gap may be chance."


def _caution(result: ResultFields) -> str | None:
    if result.stopped in _CUT_SHORT:
        return "The search has not run to its end."
    return "Read the notes below before you rely on it." if result.findings else None
