"""What a submitted job takes with it: this package, and the YAML and Python files that it names."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from raydehaze.config.code import Target
from raydehaze.config.files import (
    JOB_FOLDER,
    PACKAGE,
    SHIPPED_KINDS,
    as_yaml,
    copy_package,
    named_file,
    read_yaml,
    shipped,
)
from raydehaze.errors import refuse_secrets
from raydehaze.storage.location import Location

SUBMITTERS_TRACKING_URI = "RAYDEHAZE_SUBMITTERS_TRACKING_URI"  # If the cluster names none.
_KEYS_THAT_NAME_FILES = ("base", "config", "space")


class JobPackage:
    def __init__(self, folder: Path) -> None:
        self.package = folder / PACKAGE.name
        copy_package(self.package)
        (self.package / JOB_FOLDER).mkdir()
        self._shipped = {name for kind in SHIPPED_KINDS for name in shipped(kind)}
        self._names: dict[Location, str] = {}

    def pack(self, arguments: Sequence[str], config: str | None) -> list[str]:
        """The arguments, with each local YAML or Python file under its name in the job."""
        packed = []
        for argument in arguments:
            refuse_secrets(argument, "The command")
            key, equals, value = argument.partition("=")
            if argument == config or not equals:
                packed.append(self._carry(argument, "config" * (argument == config), None))
            else:
                packed.append(f"{key}={self._carry(value, key, None)}")
        return packed

    def _carry(self, value: Any, key: str, beside: Location | None) -> Any:
        if isinstance(value, dict):
            return {name: self._carry(item, name, beside) for name, item in value.items()}
        if isinstance(value, list):
            return [self._carry(item, key, beside) for item in value]
        if not isinstance(value, str) or not value or value in self._shipped or "://" in value:
            return value
        if (target := Target(value)).is_file:
            return f"{self._carry(target.place, 'config', beside)}:{target.name}"
        if key not in _KEYS_THAT_NAME_FILES and not value.lower().endswith((".yaml", ".yml")):
            return value
        # A pipeline's param is taken from the current folder.
        file = next(
            (f for f in (named_file(value, beside), Location.of(value)) if f.is_file()), None
        )
        return self._copy(file) if file else value

    def _copy(self, file: Location) -> str:
        if file not in self._names:
            is_code = file.name.endswith(".py")
            name = file.name if is_code else f"{file.stem}.yaml"
            while name in self._names.values():
                name = f"other-{name}"
            self._names[file] = name
            if is_code:
                data = file.read()
            else:
                data = as_yaml(self._carry(read_yaml(file), "", file.parent))
            refuse_secrets(data.decode(errors="replace"), file.uri)
            (self.package / JOB_FOLDER / name).write_bytes(data)
        return self._names[file]
