"""Optuna's part of a search. Its study is rebuilt from the stored trials, so it survives a kill."""

from collections.abc import Callable, Mapping
from typing import Any

import optuna
from optuna import distributions
from optuna.trial import TrialState

from raydehaze.config.space import Dimension, walk_space
from raydehaze.errors import UserError
from raydehaze.search.trial import Trial

_RANDOM_TRIALS = 6
_MOST_DRAWS = 200
_LEAST_FOR_IMPORTANCE, _LEAST_FOR_EACH_KEY = 10, 3  # Trials. Fewer give only noise.

optuna.logging.set_verbosity(optuna.logging.ERROR)


def propose(
    space: list[Dimension],
    base: Mapping[str, Any],
    trials: list[Trial],
    seed: int,
    check: Callable[[dict[str, Any]], object],
    timed: bool,
) -> dict[str, Any] | None:
    """New params that `check` does not refuse, or None if the space has none left."""
    refusal = None
    for draw in range(_MOST_DRAWS):
        # Asked again, TPE would mostly repeat itself, so further draws are random.
        draw_seed = hash((seed, len(trials), draw)) % 2**32
        sampler = (
            optuna.samplers.RandomSampler(draw_seed)
            if draw
            else optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=draw_seed)
        )
        params = _ask(_study(space, [] if draw else trials, sampler, timed), space, base)
        try:
            check(params)
        except UserError as error:
            refusal = error
        else:
            if all(params != trial.params for trial in trials):
                return params
    if refusal and len(trials) == 1:
        raise UserError(f"The space holds no valid config but its base. For one: {refusal}")
    return None


def importances(space: list[Dimension], trials: list[Trial]) -> dict[str, float]:
    """fANOVA on each trial's first check, which all reach however early they are stopped."""
    usable = [
        trial
        for trial in trials
        if trial.curve and all(_locate(d, trial.params) for d in space if d.key in trial.params)
    ]
    # fANOVA leaves out a key that any trial lacks, so those get one constant value for it.
    filler = {key: value for trial in usable for key, value in trial.params.items()}
    first = [Trial(t.number, filler | t.params, "complete", t.curve[:1]) for t in usable]
    enough = max(_LEAST_FOR_IMPORTANCE, _LEAST_FOR_EACH_KEY * len(space))
    if len(first) < enough or len({trial.score for trial in first}) < 3:
        return {}
    evaluator = optuna.importance.FanovaImportanceEvaluator(seed=0)
    study = _study(space, first, None, timed=False)
    return dict(optuna.importance.get_param_importances(study, evaluator=evaluator))


def _ask(study: optuna.Study, space: list[Dimension], base: Mapping[str, Any]) -> dict[str, Any]:
    asked = study.ask()

    def pick(each: Dimension) -> Any:
        if each.choices:
            return each.choices[asked.suggest_categorical(each.key, range(len(each.choices)))]
        if isinstance(each.low, int):
            return asked.suggest_int(each.key, each.low, int(each.high), log=each.log)
        value = asked.suggest_float(each.key, each.low, each.high, log=each.log)
        return min(each.high, max(each.low, float(f"{value:.4g}")))  # Readable in a config.

    return walk_space(space, base, pick)


def _study(space: list[Dimension], trials: list[Trial], sampler: Any, timed: bool) -> optuna.Study:
    directions = ["maximize", "minimize"] if timed else ["maximize"]
    study = optuna.create_study(sampler=sampler, directions=directions)
    for trial in trials:
        params, ranges = {}, {}
        for each in space:
            if (point := _locate(each, trial.params)) is not None:
                params[each.key], ranges[each.key] = point
        outcome: dict[str, Any] = {"state": TrialState.RUNNING}
        if trial.status == "complete":
            outcome = {"values": [trial.score, trial.latency][: len(directions)]}
        elif trial.status != "running":  # A failure ranks below every stopped trial.
            outcome = {"state": TrialState.PRUNED, "intermediate_values": dict(trial.curve)}
        study.add_trial(optuna.create_trial(params=params, distributions=ranges, **outcome))
    return study


def _locate(each: Dimension, params: Mapping[str, Any]) -> tuple[Any, Any] | None:
    """A trial's value as Optuna holds it. The base config's may lie outside the range."""
    if each.key not in params:
        return None
    value = params[each.key]
    if each.choices:  # By index, because Optuna cannot hold a list.
        indices = distributions.CategoricalDistribution(range(len(each.choices)))
        return (each.choices.index(value), indices) if value in each.choices else None
    if value is None or not each.low <= value <= each.high:
        return None
    if isinstance(each.low, int):
        return value, distributions.IntDistribution(each.low, int(each.high), each.log)
    return value, distributions.FloatDistribution(each.low, each.high, each.log)
