"""What a run's folder remembers, so that a name resumes only the same run."""

import hashlib
import shutil
import subprocess
from pathlib import Path
from typing import Any

import raydehaze
from raydehaze.config.identity import changes
from raydehaze.config.schema import Config
from raydehaze.errors import UserError, abridge
from raydehaze.storage.location import Location, home

FINGERPRINT = "the data's fingerprint"
RECORD = "run.json"
RUNS, SEARCHES = "runs", "searches"  # Folders of the storage.


def storage_at(named: str | None) -> Location:
    return Location.of(named) if named else home()


class RunRecord:
    def __init__(self, folder: Location) -> None:
        self.folder, self._file = folder, folder / RECORD
        self.reload()

    def reload(self) -> None:
        self.values: dict[str, Any] = self._file.read_json() if self._file.is_file() else {}

    def differences(self, now: dict[str, Any], schema: type[Config]) -> list[str]:
        return changes(self.values.get("identity", now), now, schema)

    def require_same(self, now: dict[str, Any], schema: type[Config]) -> None:
        if differences := self.differences(now, schema):
            raise UserError(
                f"The run '{self._file.parent.name}' exists with other settings: "
                f"{abridge(differences, separator='; ')}. To resume it, give its run.name "
                "alone. For a new run, choose another."
            )

    def update(self, **values: Any) -> None:
        self.values |= values
        self._file.write_json(self.values)

    def finish(self, score: float) -> None:
        self.update(finished=True, score=score)

    @property
    def is_finished(self) -> bool:
        if "finished" in self.values:
            return bool(self.values["finished"])
        return "outcome" in self.values or (self.folder / "best.yaml").is_file()  # An old record.


def code_version() -> dict[str, str]:
    """The release, a hash of the source as it is, and the commit if this is a checkout."""
    package = Path(raydehaze.__file__).parent
    source = b"".join(path.read_bytes() for path in sorted(package.rglob("*.py")))
    version = {
        "version": raydehaze.__version__,
        "code_hash": hashlib.sha256(source).hexdigest()[:16],
    }
    if (package.parent / ".git").exists() and shutil.which("git"):
        head = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=package, capture_output=True, text=True, check=False
        )
        version["commit"] = head.stdout.strip()
    return version
