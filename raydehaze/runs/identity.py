"""What a run's folder remembers, so that a name resumes only the same run."""

import hashlib
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import raydehaze
from raydehaze.config.fields import defaults_of, flatten, to_plain
from raydehaze.config.schema import Config
from raydehaze.errors import UserError, abridge
from raydehaze.storage.location import Location

# Keys that do not change what is learned. The data is compared by its fingerprint.
_FREE_ON_RESUME = (
    "cluster.",
    "run.",
    "data.uri",
    "data.photos",
    "train.micro_batch",
    "train.compile",
    "train.checkpoint_",
    "train.log_every",
)


def identity(config: Config) -> dict[str, Any]:
    values = flatten(to_plain(config))
    return {key: value for key, value in values.items() if not key.startswith(_FREE_ON_RESUME)}


def safe_name(label: str, key: str) -> str:
    """A run name from any text, and a key of what the run is."""
    return re.sub(r"[^\w-]|^-", "_", label)[:100] + f"-{key[:8]}"


class RunRecord:
    def __init__(self, folder: Location) -> None:
        self._file = folder / "run.json"
        self.reload()

    def reload(self) -> None:
        self.values: dict[str, Any] = self._file.read_json() if self._file.is_file() else {}

    def require_same(self, now: dict[str, Any], schema: type[Config]) -> None:
        """A key that is newer than the run had its default then."""
        before = defaults_of(schema) | self.values.get("identity", now)
        changes = [
            f"{key} was {before[key]} and is now {now[key]}"
            for key in now
            if key in before and before[key] != now[key]
        ]
        if changes:
            raise UserError(
                f"The run '{self._file.parent.name}' exists with other settings: "
                f"{abridge(changes, separator='; ')}. Restore them to resume it, or choose another "
                "run.name."
            )

    def update(self, **values: Any) -> None:
        self.values |= values
        self._file.write_json(self.values)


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
