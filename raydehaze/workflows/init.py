"""`init`: editable copies of the shipped pipelines, spaces, cluster files and examples."""

import shutil
from pathlib import Path

from raydehaze.config.files import shipped_folder
from raydehaze.errors import UserError
from raydehaze.results import Initialised


def init(folder: str) -> Initialised:
    """A file that is already there is left as it is."""
    target, written, kept = Path(folder).expanduser().resolve(), list[str](), list[str]()

    def copy(source: str, copied: str) -> None:
        exists = Path(copied).exists()
        if not exists:
            shutil.copy(source, copied)
        (kept if exists else written).append(Path(copied).relative_to(target).as_posix())

    try:
        for kind in ("pipelines", "tune_spaces", "infra", "examples"):
            caches = shutil.ignore_patterns("__pycache__", ".env")
            shutil.copytree(shipped_folder(kind), target / kind, False, caches, copy, False, True)
    except OSError as error:
        raise UserError(f"Cannot write to {target}: {error}") from None
    return {"out": str(target), "written": sorted(written), "kept": sorted(kept)}
