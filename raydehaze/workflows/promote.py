"""`promote`: moves a registry alias to a model that has earned it, or back."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from raydehaze.errors import UserError
from raydehaze.evaluation.catalogue import Metric, metric_named
from raydehaze.evaluation.harm import WORSE_THAN_INPUT, why_useless
from raydehaze.results import Evaluated, Promoted
from raydehaze.tracking.aliases import Alias
from raydehaze.tracking.evaluations import stored_scores
from raydehaze.tracking.registry import pin, split_version
from raydehaze.workflows.evaluate import evaluate

_Scores = dict[str, Any]
_MOST_DARKER_FOR_FADE = 0.1  # A share of the input's brightness.


def promote(
    model: str,
    alias: str = "champion",
    *,
    data: str | Sequence[str] | None = None,
    protocol: str = "rgb",
    metric: str = "psnr",
    rollback: bool = False,
    trust_code: bool = False,
) -> Promoted:
    """With `data`, both are scored now. Otherwise every evaluation that they share is compared."""
    chosen = metric_named(metric)
    if rollback and data:
        raise UserError("--rollback scores nothing, so it takes no --data.")
    is_bare = rollback and not set("/@") & set(model.removeprefix("models:/"))
    candidate = pin(f"models:/{model.removeprefix('models:/')}/latest" if is_bare else model)
    pointer = Alias(split_version(candidate)[0], alias)
    holder = pointer.holder()
    if rollback:
        if (earlier := pointer.predecessor()) is None:
            raise UserError(f"'{alias}' has no earlier holder on record to go back to.")
        candidate, earned, reason = pin(earlier), True, f"Rolled back from {holder}."
    else:
        score = partial(
            evaluate, data=data or (), protocol=protocol, metrics=[metric], trust_code=trust_code
        )
        earned, reason = _decide(pointer, candidate, holder, score if data else None, chosen)
    if not earned:
        pointer.record(holder, candidate, "refused", reason)
    elif holder != candidate:
        pointer.move(holder, candidate, "rolled back" if rollback else "promoted", reason)
    return {
        "alias": f"models:/{pointer.name}@{alias}",
        "model": candidate,
        "previous": holder,
        "promoted": earned,
        "reason": reason,
    }


def _decide(
    pointer: Alias,
    candidate: str,
    holder: str | None,
    score: Callable[[list[str]], Evaluated] | None,
    metric: Metric,
) -> tuple[bool, str]:
    rival = None if holder == candidate else holder
    if score:
        scored = _fair_scores(score([candidate, *filter(None, [rival])]))
    else:
        scored = _stored_scores(pointer, candidate, rival)
    if holder == candidate:
        return True, "It holds the alias already."
    tags = pointer.client.get_model_version(*split_version(candidate)).tags
    if WORSE_THAN_INPUT in tags:
        return False, f"It is {tags[WORSE_THAN_INPUT]} on validation."
    for new, *_ in scored:
        if reason := why_useless(new):
            return False, f"It is {reason} on {new['data']}."
    return _judge(scored, metric) if rival else (True, "The alias had no holder.")


def _fair_scores(result: Evaluated) -> list[list[_Scores]]:
    """Where the holder was trained on some of the images, both are scored on the rest."""
    scored = []
    for each in result["sets"]:
        own = (row for row in result["results"] if row["data"] == each["data"])
        rows: list[_Scores] = [row | {"seen": len(row["seen"] or [])} for row in own]
        if rows[0]["unseen"] and not rows[0]["seen"]:
            rows = [row | row["unseen"] | {"seen": 0} for row in rows]
        scored.append([{k: v for k, v in row.items() if v is not None} for row in rows])
    return scored


def _stored_scores(pointer: Alias, candidate: str, rival: str | None) -> list[list[_Scores]]:
    """The evaluations that they share, at the strength that an alias serves."""
    stored = [stored_scores(pointer.client, each) for each in (candidate, rival) if each]
    keys = [key for key, scores in stored[0].items() if "+strength" not in scores["protocol"]]
    return [[each[key] for each in stored] for key in keys if key in stored[-1]]


def _judge(shared: list[list[_Scores]], chosen: Metric) -> tuple[bool, str]:
    metric, sign = chosen.name, chosen.sign
    scored = [(new, old) for new, old in shared if metric in new and metric in old]
    if not scored:
        raise UserError(
            f"The two have no {metric.upper()} on the same data and protocol. Give --data with "
            "test pairs, or --metric fade or niqe for hazy-only images."
        )
    if not (unseen := [(new, old) for new, old in scored if not new["seen"]]):
        new = scored[0][0]
        return False, f"It was trained on {new['seen']} of the images in {new['data']}."

    def is_as_good(new: _Scores, old: _Scores) -> bool:
        return bool(sign * new[metric] >= sign * old[metric])

    # A holder's score on its own training data is too good, so it counts only if it is beaten.
    if not (fair := [(new, old) for new, old in unseen if not old["seen"] or is_as_good(new, old)]):
        old = unseen[0][1]
        raise UserError(
            f"The holder was trained on {old['seen']} of the images in {old['data']}, so its score "
            "there is too good to compare with. Give --data with images that it has not seen."
        )
    for new, old in fair if metric == "fade" else ():
        if (darker := new.get("darkening", 0) - old.get("darkening", 1)) > _MOST_DARKER_FOR_FADE:
            return False, f"It is {darker:.0%} darker on {new['data']}, and FADE rewards darkness."
    reasons = (
        f"{metric.upper()} {new[metric]:.4f} against {old[metric]:.4f} "
        f"({new[metric] - old[metric]:+.2g}) on {new['data']} "
        f"({new['images']} images, protocol {new['protocol']})"
        for new, old in fair
    )
    return all(is_as_good(new, old) for new, old in fair), "; ".join(reasons) + "."
