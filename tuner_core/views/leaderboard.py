"""The best trials, as the header and rows of a table."""

import math
from typing import NamedTuple

from tuner_core.basics.values import printable
from tuner_core.contracts.result_fields import ModelTrials, ResultFields
from tuner_core.trials.ranking import can_win
from tuner_core.trials.trial import PARTIAL, Trial
from tuner_core.views.tables import ranked, winner_of
from tuner_core.views.texts import short_name, show_figure, show_param, show_score, show_settings
from tuner_core.views.tradeoffs import Measure, other_measures

_SHORT_N_ROWS = 5


class Leaderboard(NamedTuple):
    """A table of texts. Its first columns are the rank, the CV score and the spread over the folds."""

    header: list[str]
    rows: list[list[str]]


def leaderboard(result: ResultFields, n_rows: int) -> Leaderboard:
    """Return the `n_rows` best trials. The winner is starred, and is added if it isn't among them."""
    winner = winner_of(result)
    trials_by_rank = {}
    for rank, trial in enumerate(_ranked_with_winner_first_of_ties(result), start=1):
        if rank <= n_rows or trial is winner:
            trials_by_rank[rank] = trial

    used_names: set[str] = set()
    for trial in trials_by_rank.values():
        used_names.update(trial.params)
    names = [name for name in result.scales if name in used_names]  # `scales` has the parameters in the space's order.

    measures = other_measures(result)
    rows = []
    for rank, trial in trials_by_rank.items():
        row = _rank_and_scores(result, rank, trial, measures)
        for name in names:
            row.append(show_param(result, trial, name) if name in trial.params else "")
        rows.append(row)

    header = _score_header(result, measures)
    header += [short_name(result, name) for name in names]
    return Leaderboard(header, rows)


def short_leaderboard(result: ResultFields) -> Leaderboard:
    """Return the summary's leaderboard: the few best trials, or each model's best trial if there are several models."""
    if result.models:
        return _leaderboard_of_models(result)

    # Scores on fewer folds can't be compared, so only complete trials are listed, if there are any.
    complete = [trial for trial in result.trials if trial.status == "complete"]
    n_rows = _SHORT_N_ROWS
    if complete:
        n_rows = min(n_rows, len(complete))
    return leaderboard(result, n_rows)


def _ranked_with_winner_first_of_ties(result: ResultFields) -> list[Trial]:
    """Return the trials from best to worst, with the winner ahead of all that tie with it or can't win."""
    trials = ranked(result.trials)
    winner = winner_of(result)
    if winner is None:
        return trials

    trials.remove(winner)
    winning_score = winner.mean_score
    n_ahead = 0
    for trial in trials:
        if can_win(trial) and trial.mean_score > winning_score:
            is_tied = math.isclose(trial.mean_score, winning_score, rel_tol=1e-13)  # It differs only by rounding.
            if not is_tied:
                n_ahead += 1
    trials.insert(n_ahead, winner)
    return trials


def _leaderboard_of_models(result: ResultFields) -> Leaderboard:
    model_by_best_trial: dict[Trial, ModelTrials] = {}
    for model in result.models:
        best_trial = _best_trial_of(result, model)
        if best_trial is not None:
            model_by_best_trial[best_trial] = model

    measures = other_measures(result)
    rows = []
    for rank, trial in enumerate(ranked(list(model_by_best_trial)), start=1):
        model = model_by_best_trial[trial]
        n_tried = len(model.places)  # These are the indices of its trials.
        row = _rank_and_scores(result, rank, trial, measures)
        row += [printable(model.label), str(n_tried), show_settings(trial)]
        rows.append(row)

    blanks = [""] * len(measures)
    for model in result.models:
        if not model.places:
            rows.append(["", "-", "not tried", *blanks, printable(model.label), "0", ""])

    header = _score_header(result, measures)
    header += ["model", "tried", "best settings"]
    return Leaderboard(header, rows)


def _best_trial_of(result: ResultFields, model: ModelTrials) -> Trial | None:
    """Return the trial that stands for one of several models, or None if that model wasn't tried."""
    if result.best_index in model.places:
        return winner_of(result)
    if model.best is not None:  # It is None if the model has no complete trial.
        return result.trials[model.best]
    if not model.places:
        return None
    trials = [result.trials[index] for index in model.places]
    return ranked(trials)[0]


def _score_header(result: ResultFields, measures: list[Measure]) -> list[str]:
    spread = "± folds" if result.n_splits > 1 else ""
    measure_names = [printable(measure.name) for measure in measures]
    return ["", "CV score", spread, *measure_names]


def _rank_and_scores(result: ResultFields, rank: int, trial: Trial, measures: list[Measure]) -> list[str]:
    """Return the texts below `_score_header` for one trial."""
    winner = winner_of(result)
    shown_rank = f"{rank}*" if trial is winner else str(rank)
    spread = _spread_or_status(result, trial)

    # A mean over a few easy folds may lie above the winner's, and would be misread beside it.
    has_lost = winner is not None and trial is not winner
    if has_lost and trial.status in PARTIAL:
        dashes = ["-"] * len(measures)
        return [shown_rank, "-", spread, *dashes]

    figures = [show_figure(measure.value(trial)) for measure in measures]
    return [shown_rank, show_score(result, trial.mean_score), spread, *figures]


def _spread_or_status(result: ResultFields, trial: Trial) -> str:
    """Return the standard deviation of a trial's scores, or else why the trial can't win."""
    if trial.status in PARTIAL and trial.fraction == 1:
        return f"{trial.status} after {len(trial.splits)} of {trial.n_splits} folds"
    if trial.status != "complete":
        return trial.status
    if not trial.is_within_limits:
        return "over limit"
    if trial.n_splits == 1:
        return ""
    return show_score(result, trial.std_score).lstrip("-")  # `show_score` turns the sign if the metric is negated.
