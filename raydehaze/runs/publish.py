"""Registers the model that a training or a search ends with, and says if it is of no use."""

from raydehaze.evaluation.harm import WORSE_THAN_INPUT, why_useless
from raydehaze.inference.bundle import read_bundle_manifest
from raydehaze.progress import console
from raydehaze.results import Published
from raydehaze.storage.location import Location
from raydehaze.tracking.registry import register
from raydehaze.tracking.runs import TrackedRun
from raydehaze.tracking.store import ui_command


def publish(
    bundle: Location, name: str | None, run: TrackedRun, trained_in: str | None
) -> Published:
    """`name` is the registry's, if any. `trained_in` is the MLflow run that it came from."""
    if reason := why_useless(read_bundle_manifest(bundle)["provenance"].get("validation", {})):
        run.tag({WORSE_THAN_INPUT: reason})
        console.print(
            f"Warning: this model is {reason} on validation. It is tagged so, and cannot be "
            "promoted. Try a lower train.lr, or a longer budget."
        )
    return {
        "model": register(run.client, trained_in or run.id, bundle, name) if name else bundle.uri,
        "bundle": bundle.uri,
        "worse_than_input": bool(reason),
        "run_id": run.id,
        "link": run.link,
        "mlflow": ui_command(),
    }
