"""A run's latest checkpoints and its best weights."""

import io
from dataclasses import asdict, dataclass, field
from typing import Any

import torch

from raydehaze.errors import UserError
from raydehaze.storage import MANIFEST, Location, read_manifest, write_manifest

KIND, FORMAT = "checkpoint", 1
_STATE = "state.pt"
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


class Checkpoints:
    def __init__(self, run: Location) -> None:
        self._latest, self._best = run / "checkpoints", run / "best"

    def best(self, step: int) -> Location:
        return self._best / _name(step)

    def best_so_far(self) -> Location:
        return self.best(_position(self._complete()[-1]).best_step)

    def save(self, position: Position, state: dict[str, Any]) -> None:
        folder, buffer = self._latest / _name(position.step), io.BytesIO()
        torch.save(state, buffer)
        (folder / _STATE).write(buffer.getbuffer())
        write_manifest(folder, KIND, FORMAT, position=asdict(position))
        self._prune()

    def restore(self) -> tuple[Position, dict[str, Any]] | None:
        """The newest complete checkpoint, if there is one."""
        if not (complete := self._complete()):
            return None
        folder = complete[-1]
        data = io.BytesIO((folder / _STATE).read())
        try:
            return _position(folder), torch.load(data, "cpu", weights_only=True)
        except (RuntimeError, EOFError, ValueError):
            raise UserError(
                f"{folder} is damaged. Delete it to resume from the checkpoint before."
            ) from None

    def _complete(self) -> list[Location]:
        names = [file.name for file in self._latest.files() if file.name.endswith(MANIFEST)]
        return [(self._latest / name).parent for name in names]

    def _prune(self) -> None:
        kept = self._complete()[-_KEPT:]
        kept += [self.best(_position(folder).best_step) for folder in kept]
        for parent in (self._latest, self._best):
            for name in {file.name.partition("/")[0] for file in parent.files()}:
                if parent / name not in kept:
                    (parent / name).delete()


def _name(step: int) -> str:
    return f"step-{step:09}"


def _position(folder: Location) -> Position:
    return Position(**read_manifest(folder, KIND, FORMAT)["position"])
