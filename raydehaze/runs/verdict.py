"""Says so when a training or a search ends with a model that is of no use."""

from collections.abc import Mapping
from typing import Any

from raydehaze.evaluation.harm import WORSE_THAN_INPUT, why_useless
from raydehaze.progress import console
from raydehaze.tracking.runs import TrackedRun


def judge_result(validation: Mapping[str, float], run: TrackedRun) -> dict[str, Any]:
    """The verdict, as a field of the verb's result."""
    if reason := why_useless(validation):
        run.tag({WORSE_THAN_INPUT: reason})
        console.print(
            f"Warning: this model is {reason} on validation. It is tagged so, and cannot be "
            "promoted. Try a lower train.lr, or a longer budget."
        )
    return {WORSE_THAN_INPUT: bool(reason)}
