"""The model bundle: `weights.safetensors`, and a manifest that says how to build and use them."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from raydehaze.config.code import Target, code_files
from raydehaze.config.fields import build, to_plain
from raydehaze.errors import UserError, abridge
from raydehaze.inference.model import Model
from raydehaze.networks import NETWORKS
from raydehaze.storage.location import MANIFEST, Location, digest
from raydehaze.storage.manifest import manifest_file, read_manifest, write_files

KIND, FORMAT = "bundle", 1
WEIGHTS = "weights.safetensors"


@dataclass(frozen=True)
class Bundle:
    network: str
    model: Model
    working_size: int | None = None
    config: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    scenes: list[int] | None = None  # The signatures of those that it was trained on, if known.
    code: dict[str, bytes] = field(default_factory=dict)  # The user's files that trained it.

    def save(self, folder: Location) -> None:
        write_files(folder, self.files())

    def files(self) -> dict[str, bytes]:
        code = self.code | code_files(self.model.architecture)
        manifest = manifest_file(
            KIND,
            FORMAT,
            network=self.network,
            architecture=to_plain(self.model.architecture),
            working_size=self.working_size,
            config=self.config,
            provenance=self.provenance,
            scenes=self.scenes,
            code=sorted(code),
        )
        return {**code, WEIGHTS: _serialise(self.model), MANIFEST: manifest}

    @classmethod
    def load(cls, folder: Location, trust_code: bool = False) -> "Bundle":
        manifest = read_bundle_manifest(folder)
        if (network := manifest["network"]) not in NETWORKS:
            raise UserError(f"{folder} holds the unknown network '{network}'. Upgrade raydehaze.")
        architecture, kind = manifest["architecture"], NETWORKS[network].model_class()
        code = {name: (folder / name).read() for name in _code_names(manifest)}
        if "target" in architecture:
            target = Target(architecture["target"])
            if not trust_code:
                raise UserError(
                    f"This model runs its own Python code, {target}, which can do anything that "
                    "you can. If you trust it, give --trust-code, or trust_code=True in Python."
                )
            if target.is_file and target.place not in code:
                raise UserError(f"{folder} lacks its code, {target.place}.")
            architecture["target"] = target.with_source(code.get(target.place))
        with torch.random.fork_rng([]):  # Loading must not disturb the caller's random numbers.
            model = kind(build(kind.schema, architecture))
        try:
            weights = safetensors.torch.load((folder / WEIGHTS).read())
        except SafetensorError as error:
            raise UserError(f"{folder / WEIGHTS} is damaged: {error}.") from None
        load_weights(model, weights, f"The weights in {folder}")
        details = {key: manifest[key] for key in ("working_size", "config", "provenance")}
        return cls(network, model.eval(), **details, scenes=manifest.get("scenes"), code=code)


def _serialise(model: Model) -> bytes:
    # Copies, because safetensors refuses weights that two layers share.
    weights = model.state_dict().items()
    return safetensors.torch.save({name: each.cpu().contiguous().clone() for name, each in weights})


def _code_names(manifest: dict[str, Any]) -> list[str]:
    names: list[str] = manifest.get("code", [])
    if not all(re.fullmatch(r"code/\w+/[^/]+\.py", name) for name in names):
        raise UserError(f"A bundle's code must lie inside it, and this one names {names}.")
    return names


def hash_weights(model: Model) -> str:
    """Equal for two models only if they compute the same."""
    architecture = _without_later_keys(to_plain(model.architecture))
    return digest([architecture, hashlib.sha256(_serialise(model)).hexdigest()])


def _without_later_keys(part: Any) -> Any:
    """Stored searches go by the hash, so a key that came later counts only if it is set."""
    if not isinstance(part, dict):
        return part
    return {k: _without_later_keys(v) for k, v in part.items() if v or k != "affine_stride"}


def read_bundle_manifest(folder: Location) -> dict[str, Any]:
    return read_manifest(folder, KIND, FORMAT)


def copy_bundle(source: Location, target: Location) -> None:
    names = [*_code_names(read_bundle_manifest(source)), WEIGHTS, MANIFEST]
    write_files(target, {name: (source / name).read() for name in names})


def load_weights(module: nn.Module, weights: dict[str, Tensor], label: str) -> None:
    """Strictly: a missing, extra or misshapen tensor is refused by name."""
    own = module.state_dict()
    faults = [f"{name} is missing" for name in own if name not in weights]
    faults += [f"{name} is extra" for name in weights if name not in own]
    faults += [
        f"{name} is {list(weights[name].shape)}, not {list(own[name].shape)}"
        for name in own
        if name in weights
        and not nn.parameter.is_lazy(own[name])
        and weights[name].shape != own[name].shape
    ]
    if faults:
        raise UserError(f"{label} do not fit the network: {abridge(faults, 3, '; ')}.")
    module.load_state_dict(weights)
