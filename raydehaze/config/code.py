"""The user's own code, which a config names as `FILE.py:NAME` or `package.module:NAME`."""

from __future__ import annotations

import ast
import dataclasses
import functools
import hashlib
import importlib
import importlib.metadata
import importlib.util
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.abc import SourceLoader
from types import ModuleType
from typing import Any

from raydehaze.errors import UserError, refuse_secrets, suggest
from raydehaze.storage.location import Location, digest

_PACKAGE = __name__.partition(".")[0]  # A registered model's copy has a name of its own.
_MOST_BYTES = 1 << 20
_RENAMES = (
    (rb"from raydehaze\b", rb"\1from NAME"),
    (rb"import raydehaze((?:\.\w+)* +as )", rb"\1import NAME\2"),
    (rb"import raydehaze((?:\.\w+)*+)\b(?! +as )", rb"\1import NAME\2, NAME as raydehaze"),
)


class Target(str):
    """It carries its file's source, so it works on any node, and after the file is gone."""

    source: bytes | None = None  # None for a module, which must be installed.

    @classmethod
    def parse(cls, key: str, value: object) -> Target:
        if isinstance(value, Target):
            return value
        target = cls(value)
        if not (target.name.isidentifier() and re.fullmatch(r".+\.py|\w[\w.]*", target.place)):
            raise UserError(f"Write {key} as FILE.py:NAME or package.module:NAME, not {value!r}.")
        if target.is_file:
            if not (file := Location.of(target.place)).is_file():
                raise UserError(f"{key} names the file {file}, which does not exist.")
            if file.entry().size > _MOST_BYTES:
                raise UserError(f"{file} is larger than 1 MB. Install it as a package.")
            target.source = file.read()
            with blamed_on(target, "cannot be read"):
                ast.parse(target.source, file.name)
            refuse_secrets(target.source.decode(errors="replace"), file.uri)
        return target

    @property
    def place(self) -> str:
        return self.rpartition(":")[0]

    @property
    def name(self) -> str:
        return self.rpartition(":")[2]

    @property
    def file_name(self) -> str:
        return self.place.rpartition("/")[2]

    @property
    def is_file(self) -> bool:
        return self.place.endswith(".py")

    def with_source(self, source: bytes | None) -> Target:
        target = Target(self)
        target.source = source
        return target

    def stored(self) -> Target:
        """By its path in a bundle, where two files of one name must not collide."""
        if self.source is None:
            return self
        folder = hashlib.sha256(self.source).hexdigest()[:8]
        return Target(f"code/{folder}/{self.file_name}:{self.name}").with_source(self.source)

    def identity(self) -> str:
        """The same wherever the file lies, and whatever its comments and layout."""
        if self.source is None:
            return str(self)
        return f"{self.name} of code {digest(ast.unparse(ast.parse(self.source)))[:8]}"

    def requirements(self) -> list[str]:
        """The installed packages that it imports."""
        modules = [self.place] if self.source is None else _imports(self.source)
        known = importlib.metadata.packages_distributions()
        tops = {module.partition(".")[0] for module in modules} - {"raydehaze", "torch", "numpy"}
        return sorted({name for top in tops for name in known.get(top, [])[:1]})

    def load(self) -> Any:
        """Runs the file, once in each process."""
        with blamed_on(self, "cannot be imported"):
            if self.source is None:
                module = importlib.import_module(self.place)
            else:
                module = _run(self.file_name, self.source)
        if not callable(found := getattr(module, self.name, None)):
            own = [
                n
                for n, v in vars(module).items()
                if getattr(v, "__module__", "") == module.__name__
            ]
            hint = suggest(self.name, own) if own else ""
            raise UserError(f"{self.place} has no class or function '{self.name}'. {hint}")
        return found


def targets_in(settings: Any) -> dict[str, Target]:
    """Those of a config or an architecture, by their dotted keys."""
    parts = vars(settings) if dataclasses.is_dataclass(settings) else settings
    found = {}
    for name, part in parts.items() if isinstance(parts, Mapping) else ():
        if isinstance(part, Target):
            found[name] = part
        found |= {f"{name}.{key}": target for key, target in targets_in(part).items()}
    return found


def code_files(settings: Any) -> dict[str, bytes]:
    """Their files, by their paths in a bundle."""
    stored = (target.stored() for target in targets_in(settings).values())
    return {target.place: target.source for target in stored if target.source is not None}


def anchored(values: Mapping[str, Any], folder: Location) -> dict[str, Any]:
    """The flat values of a YAML file in `folder`, with each target that lies there found there."""

    def whole(value: Any) -> Any:
        target = Target(value)
        is_beside = target.is_file and (folder / target.place).is_file()
        return (folder / target).uri if is_beside else value

    endings = (".target", "search.metric")
    return {key: whole(v) if key.endswith(endings) else v for key, v in values.items()}


def with_package_renamed(source: bytes, name: str) -> bytes:
    """Python source that imports the package `name` wherever it imported raydehaze."""
    for statement, renamed in _RENAMES:
        source = re.sub(rb"(?m)^(\s*)" + statement, renamed.replace(b"NAME", name.encode()), source)
    return source


@contextmanager
def blamed_on(target: Target, failure: str) -> Iterator[None]:
    """Turns an error in the user's code into one message, with its line."""
    try:
        yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if f.filename == target.file_name]
        line = f", at line {own[-1].lineno}" if own else ""
        message = f"{target} {failure}{line}: {type(error).__name__}: {error}"
        if isinstance(error, ModuleNotFoundError):
            message += ". Only a FILE.py itself travels: whatever it imports must be installed."
        raise UserError(message) from None


class _Source(SourceLoader):
    def __init__(self, file: str, source: bytes) -> None:
        self._file, self._source = file, source

    def get_filename(self, fullname: str) -> str:
        return self._file

    def get_data(self, path: str) -> bytes:
        return with_package_renamed(self._source, _PACKAGE)


@functools.cache
def _run(file: str, source: bytes) -> ModuleType:
    name = f"{_PACKAGE}_code_{hashlib.sha256(source).hexdigest()[:16]}"
    spec = importlib.util.spec_from_loader(name, loader := _Source(file, source))
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _imports(source: bytes) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module or ""
