"""`promote`: moves a registry alias to a model that has earned it, or back."""

from typing import Any

from raydehaze.errors import UserError, suggest
from raydehaze.evaluation.metrics import LOWER_IS_BETTER, METRICS
from raydehaze.tracking.aliases import Alias
from raydehaze.tracking.evaluations import stored_scores
from raydehaze.tracking.registry import pin, split_version
from raydehaze.workflows.evaluate import evaluate

_Scores = dict[str, Any]


def promote(
    model: str,
    alias: str = "champion",
    *,
    data: str | None = None,
    protocol: str = "rgb",
    metric: str = "psnr",
    rollback: bool = False,
) -> dict[str, Any]:
    """With `data`, both are scored now. Otherwise every evaluation that they share is compared."""
    if metric not in METRICS:
        raise UserError(f"There is no metric '{metric}'. {suggest(metric, METRICS)}")
    is_bare = rollback and not set("/@") & set(model.removeprefix("models:/"))
    candidate = pin(f"models:/{model.removeprefix('models:/')}/latest" if is_bare else model)
    pointer = Alias(split_version(candidate)[0], alias)
    holder = pointer.holder()
    if rollback:
        if (earlier := pointer.predecessor()) is None:
            raise UserError(f"'{alias}' has no earlier holder on record to go back to.")
        candidate, earned, reason = pin(earlier), True, f"Rolled back from {holder}."
    elif holder == candidate:
        earned, reason = True, "It holds the alias already."
    elif holder is None:
        earned, reason = True, "The alias had no holder."
    else:
        earned, reason = _judge(_shared_scores(pointer, candidate, holder, data, protocol), metric)
    if not earned:
        pointer.record(holder, candidate, "refused", reason)
    elif holder != candidate:
        pointer.move(holder, candidate, "rolled back" if rollback else "promoted", reason)
    names = {"alias": f"models:/{pointer.name}@{alias}", "model": candidate, "previous": holder}
    return names | {"promoted": earned, "reason": reason}


def _shared_scores(
    pointer: Alias, candidate: str, holder: str, data: str | None, protocol: str
) -> list[tuple[_Scores, _Scores]]:
    run_id = data and evaluate([holder, candidate], data, protocol=protocol)["run_id"]
    new, old = (stored_scores(pointer.client, each) for each in (candidate, holder))
    keys = [key for key in new if key in old and (not run_id or new[key]["run_id"] == run_id)]
    return [(new[key], old[key]) for key in keys]


def _judge(shared: list[tuple[_Scores, _Scores]], metric: str) -> tuple[bool, str]:
    scored = [(new, old) for new, old in shared if metric in new and metric in old]
    if not scored:
        raise UserError(
            f"The two have no {metric.upper()} on the same data and protocol. Give --data with "
            "test pairs, or --metric fade or niqe for hazy-only images."
        )
    if not (fair := [(new, old) for new, old in scored if not new["seen"]]):
        new = scored[0][0]
        return False, f"It was trained on {new['seen']} of the images in {new['data']}."
    sign = -1 if metric in LOWER_IS_BETTER else 1
    reasons = (
        f"{metric.upper()} {new[metric]:.4f} against {old[metric]:.4f} "
        f"({new[metric] - old[metric]:+.2g}) on {new['data']} "
        f"({new['images']} images, protocol {new['protocol']})"
        for new, old in fair
    )
    is_as_good = all(sign * new[metric] >= sign * old[metric] for new, old in fair)
    return is_as_good, "; ".join(reasons) + "."
