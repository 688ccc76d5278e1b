"""A run's latest checkpoints and its best weights, stored while training goes on."""

import io
import json
import pickle
import zlib
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from typing import Any

import torch

from raydehaze.errors import UserError
from raydehaze.inference.bundle import Bundle
from raydehaze.storage.lease import Lease
from raydehaze.storage.location import MANIFEST, DamagedError, Location
from raydehaze.storage.manifest import read_manifest, write_files, write_manifest
from raydehaze.training.folders import BEST, LATEST
from raydehaze.training.job import Report

KIND, FORMAT = "checkpoint", 1
_STATE, _CURVES = "state.pt", "curves.json"
_KEPT = 2


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    skipped_in_a_row: int = 0
    validated_step: int = 0
    best_step: int = 0
    best_scores: dict[str, float] = field(default_factory=dict)
    first_scores: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    position: Position
    state: dict[str, Any]
    curves: list[Report]  # The latest points, in case the tracker never got them.


class Checkpoints:
    def __init__(self, run: Location, lease: Lease | None = None) -> None:
        self._latest, self._best, self._lease = run / LATEST, run / BEST, lease
        self._uploader = ThreadPoolExecutor(1)
        self._uploads: list[Future[None]] = []
        self._unstored_best: dict[int, dict[str, bytes]] = {}
        self.damaged: list[Location] = []  # Passed over by `restore`.

    def best(self, step: int) -> Location:
        return self._best / _name(step)

    def best_at_end(self) -> Location | None:
        """Of a run that has finished, also once its checkpoints are pruned."""
        return next(reversed(_complete(self._best)), None)

    def newest(self) -> Location | None:
        return next(reversed(_complete(self._latest)), None)

    def keep_best(self, step: int, bundle: Bundle) -> None:
        """It is stored with the next checkpoint."""
        self._unstored_best = {step: bundle.files()}

    def save(self, position: Position, state: dict[str, Any], curves: Sequence[Report]) -> None:
        """Returns once the state is copied. If uploads lag, only the newest waits its turn."""
        buffer = io.BytesIO()
        torch.save(state, buffer)
        self._uploads = [upload for upload in self._uploads if not upload.cancel()]
        while self._uploads and self._uploads[0].done():
            self._uploads.pop(0).result()
        parts = asdict(position), buffer.getvalue(), list(curves), self._unstored_best
        self._uploads.append(self._uploader.submit(self._store, *parts))

    def close(self) -> None:
        """Wait until all that was saved is stored."""
        for upload in self._uploads:
            upload.result()

    def restore(self) -> Checkpoint | None:
        """The newest checkpoint that is whole, if there is one."""
        self.damaged = []
        for folder in reversed(_complete(self._latest)):
            try:
                return _load(folder)
            except DamagedError:
                self.damaged.append(folder)
        if len(self.damaged) > 1:  # A lone one is the run's first, so little is lost with it.
            raise UserError(
                f"Every checkpoint in {self._latest} is damaged. Delete that folder to start again."
            )
        return None

    def _store(
        self,
        position: dict[str, Any],
        state: bytes,
        curves: list[Report],
        best: dict[int, dict[str, bytes]],
    ) -> None:
        if self._lease:
            self._lease.require()
        while self.damaged:
            self.damaged.pop().delete()
        for step, files in best.items():
            write_files(self.best(step), files)
        best.clear()
        folder = self._latest / _name(position["step"])
        points = [(each.step, each.progress, each.metrics, each.by_pair) for each in curves]
        write_files(folder, {_STATE: state, _CURVES: json.dumps(points).encode()})
        write_manifest(folder, KIND, FORMAT, position=position, crc32=zlib.crc32(state))
        self._prune()

    def _prune(self) -> None:
        kept = _complete(self._latest)[-_KEPT:]
        kept += [self.best(_read_manifest(folder)["position"]["best_step"]) for folder in kept]
        for parent in (self._latest, self._best):
            for name in {file.name.partition("/")[0] for file in parent.files()}:
                if parent / name not in kept:
                    (parent / name).delete()


def _complete(parent: Location) -> list[Location]:
    names = [file.name for file in parent.files() if file.name.endswith(MANIFEST)]
    return [(parent / name).parent for name in names]


def _name(step: int) -> str:
    return f"step-{step:09}"


def _read_manifest(folder: Location) -> dict[str, Any]:
    return read_manifest(folder, KIND, FORMAT)


def _load(folder: Location) -> Checkpoint:
    manifest, present = _read_manifest(folder), {file.name for file in folder.files()}
    data = (folder / _STATE).read() if _STATE in present else b""
    if manifest.get("crc32") not in (None, zlib.crc32(data)):
        raise DamagedError(folder)
    try:
        state = torch.load(io.BytesIO(data), "cpu", weights_only=True)
    except (RuntimeError, EOFError, ValueError, pickle.UnpicklingError):
        raise DamagedError(folder) from None
    points = (folder / _CURVES).read_json() if _CURVES in present else []
    return Checkpoint(Position(**manifest["position"]), state, [Report(*each) for each in points])
