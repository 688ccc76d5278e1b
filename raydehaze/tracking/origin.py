"""Who started a run, from what, and on which data: MLflow's own columns."""

import contextlib
import getpass
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from mlflow.entities import Dataset, DatasetInput, InputTag

from raydehaze.environment import is_job

_MOST_IN_A_NAME = 200


def origin_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """No argument is among them, because one might hold a secret."""
    program = Path(sys.argv[0] if sys.argv else "")
    is_ours = "raydehaze" in (program.stem, *program.parts[-3:-1]) and len(sys.argv) > 1
    is_verb = is_ours and sys.argv[1].isalpha()
    found = {
        "mlflow.source.name": f"raydehaze {sys.argv[1]}" if is_verb else program.name or "python",
        "mlflow.source.type": "JOB" if is_job() else "LOCAL",
    }
    with contextlib.suppress(OSError):  # A container's user may have no name.
        found["mlflow.user"] = os.environ.get("RAYDEHAZE_USER") or getpass.getuser()
    return found | ({"mlflow.source.git.commit": tags["commit"]} if "commit" in tags else {})


def dataset_inputs(tags: Mapping[str, str]) -> list[DatasetInput]:
    """From the tags `dataset`, `fingerprint` and, for an evaluation, `split`."""
    if not {"dataset", "fingerprint"} <= tags.keys():
        return []
    uri = tags["dataset"]
    kind = "s3" if uri.startswith("s3://") else "local"
    dataset = Dataset(uri[-_MOST_IN_A_NAME:], tags["fingerprint"], kind, json.dumps({"uri": uri}))
    context = InputTag("mlflow.data.context", "evaluation" if "split" in tags else "training")
    return [DatasetInput(dataset, [context])]
