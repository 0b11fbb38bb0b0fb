"""The best trials, as the header and rows of a table."""

import math

from tuner_core.basics.values import printable
from tuner_core.contracts.result_fields import ModelTrials, ResultFields
from tuner_core.trials.ranking import can_win
from tuner_core.trials.trial import PARTIAL, Trial
from tuner_core.views.tables import ranked
from tuner_core.views.texts import short_name, show_figure, show_param, show_score, show_settings
from tuner_core.views.tradeoffs import Measure, measures


def leaderboard(result: ResultFields, n_rows: int) -> tuple[list[str], list[list[str]]]:
    """Return the header and rows of the best trials. The winner is starred, and always among them."""
    order = ranked(result.trials)
    if result.best_index is not None:
        winner = result.trials[result.best_index]
        order.remove(winner)
        ahead = (one for one in order if can_win(one) and one.mean_score > winner.mean_score)
        order.insert(sum(not math.isclose(one.mean_score, winner.mean_score, rel_tol=1e-13) for one in ahead), winner)
        shown = [(place, one) for place, one in enumerate(order, 1) if place <= n_rows or one is winner]
    else:
        shown = list(enumerate(order[:n_rows], 1))
    names = [name for name in result.scales if any(name in trial.params for _, trial in shown)]
    others = measures(result)[1:]
    rows = []
    for place, trial in shown:
        values = [show_param(result, trial, name) if name in trial.params else "" for name in names]
        rows.append([_rank(result, place, trial), *_scores(result, trial, others), *values])
    return [*_score_header(result, others), *(short_name(result, name) for name in names)], rows


def leaders(result: ResultFields) -> tuple[list[str], list[list[str]]]:
    """Return the top of the leaderboard. Scores on fewer folds don't compare, so it ends with the complete trials."""
    if result.models:
        return _by_model(result)
    return leaderboard(result, min(5, sum(trial.status == "complete" for trial in result.trials) or 5))


def _by_model(result: ResultFields) -> tuple[list[str], list[list[str]]]:
    """Return the header, and a row for the best trial of each model."""
    bests: dict[Trial, ModelTrials] = {}
    for model in result.models:
        place = result.best_index if result.best_index in model.places else model.best
        trials = [result.trials[one] for one in (model.places if place is None else [place])]
        bests |= dict.fromkeys(ranked(trials)[:1], model)
    others = measures(result)[1:]
    rows = []
    for place, trial in enumerate(ranked(list(bests)), 1):
        model = bests[trial]
        about_model = [printable(model.label), str(len(model.places)), show_settings(trial)]
        rows.append([_rank(result, place, trial), *_scores(result, trial, others), *about_model])
    untried = (printable(one.label) for one in result.models if not one.places)
    rows += [["", "-", "not tried", *[""] * len(others), label, "0", ""] for label in untried]
    return [*_score_header(result, others), "model", "tried", "best settings"], rows


def _rank(result: ResultFields, place: int, trial: Trial) -> str:
    is_winner = result.best_index is not None and trial is result.trials[result.best_index]
    return f"{place}*" if is_winner else str(place)


def _score_header(result: ResultFields, others: list[Measure]) -> list[str]:
    return ["", "CV score", "± folds" if result.n_splits > 1 else "", *(printable(one.name) for one in others)]


def _scores(result: ResultFields, trial: Trial, others: list[Measure]) -> list[str]:
    figures = (show_figure(one.value(trial)) for one in others)
    # A mean over a few easy folds may lie above the winner's, and would be misread beside it.
    is_partial = trial.status in PARTIAL and result.best_index is not None
    if is_partial and trial is not result.trials[result.best_index]:
        return ["-", _spread(result, trial), *["-"] * len(others)]
    return [show_score(result, trial.mean_score), _spread(result, trial), *figures]


def _spread(result: ResultFields, trial: Trial) -> str:
    if trial.status == "complete" and trial.excess:
        return "over limit"
    if trial.status in PARTIAL and trial.fraction == 1:
        return f"{trial.status} after {len(trial.splits)} of {trial.n_splits} folds"
    if trial.status == "complete" and trial.n_splits == 1:
        return ""
    return show_score(result, trial.std_score).lstrip("-") if trial.status == "complete" else trial.status
