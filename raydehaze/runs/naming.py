"""Names a run that was given none, so that the same command finds it again."""

import re
from collections.abc import Mapping
from typing import Any

from raydehaze.config.identity import identity
from raydehaze.config.schema import Config
from raydehaze.data.sources import stamp_of
from raydehaze.loading import model_stamp
from raydehaze.runs.record import FINGERPRINT, RunRecord, storage_at
from raydehaze.runs.training_data import TrainingData, data_locations
from raydehaze.storage.location import digest


def origin_of(config: Config, seed: int = 0) -> dict[str, Any]:
    """What tells unnamed runs apart, though a run that is resumed by name may outlive it."""
    start = config.train.init_from and model_stamp(config.train.init_from)
    return {key: value for key, value in {"start": start, "seed": seed}.items() if value}


def find_name(
    label: str,
    kind: str,
    config: Config,
    also_fixed: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> str:
    """That of the stored run which this one could resume, or else a new one.

    Records are compared, and not names, so a release that adds a key still finds its old runs.
    """
    stem, storage = re.sub(r"[^\w-]|^-", "_", label)[:100], storage_at(config.run.storage)
    fixed, origin = identity(config) | dict(also_fixed or {}), origin_of(config, seed)
    names = sorted(entry.name for entry in (storage / kind).children())
    own = filter(re.compile(rf"{stem}-[0-9a-f]{{8}}").fullmatch, names)
    records = {name: RunRecord(storage / kind / name) for name in own}
    alike = {
        name: record.values["identity"].get(FINGERPRINT)
        for name, record in records.items()
        if record.values
        and record.values.get("origin", {}) == origin
        and not record.differences(fixed, type(config))
    }
    if alike:
        fingerprint = TrainingData.find(config.data).prepare(storage).fingerprint
        if same := [name for name in alike if alike[name] == fingerprint]:
            return same[0]
    stamps = [stamp_of(location) for location in data_locations(config.data)]
    return f"{stem}-{digest([fixed, origin, stamps])[:8]}"
