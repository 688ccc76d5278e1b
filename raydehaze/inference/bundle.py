"""The model bundle: `weights.safetensors`, and a manifest that says how to build and use them."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from raydehaze.config.fields import build, to_plain
from raydehaze.errors import UserError, abridge
from raydehaze.inference.model import Model
from raydehaze.networks import MODELS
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

    def save(self, folder: Location) -> None:
        write_files(folder, self.files())

    def files(self) -> dict[str, bytes]:
        manifest = manifest_file(
            KIND,
            FORMAT,
            network=self.network,
            architecture=to_plain(self.model.architecture),
            working_size=self.working_size,
            config=self.config,
            provenance=self.provenance,
            scenes=self.scenes,
        )
        return {WEIGHTS: _serialise(self.model), MANIFEST: manifest}

    @classmethod
    def load(cls, folder: Location) -> "Bundle":
        manifest = read_bundle_manifest(folder)
        if (network := manifest["network"]) not in MODELS:
            raise UserError(f"{folder} holds the unknown network '{network}'. Upgrade raydehaze.")
        with torch.random.fork_rng([]):  # Loading must not disturb the caller's random numbers.
            model = MODELS[network](build(MODELS[network].schema, manifest["architecture"]))
        try:
            weights = safetensors.torch.load((folder / WEIGHTS).read())
        except SafetensorError as error:
            raise UserError(f"{folder / WEIGHTS} is damaged: {error}.") from None
        load_weights(model, weights, f"The weights in {folder}")
        details = {key: manifest[key] for key in ("working_size", "config", "provenance")}
        return cls(network, model.eval(), **details, scenes=manifest.get("scenes"))


def _serialise(model: Model) -> bytes:
    weights = model.state_dict()
    return safetensors.torch.save({name: weights[name].cpu().contiguous() for name in weights})


def hash_weights(model: Model) -> str:
    """Equal for two models only if they compute the same."""
    architecture = to_plain(model.architecture)
    # Stored searches and results go by this hash, so a key that came later counts only if set.
    part = architecture.get("denoiser", architecture) if architecture else {}
    if not part.get("affine_stride"):
        part.pop("affine_stride", None)
    return digest([architecture, hashlib.sha256(_serialise(model)).hexdigest()])


def read_bundle_manifest(folder: Location) -> dict[str, Any]:
    return read_manifest(folder, KIND, FORMAT)


def copy_bundle(source: Location, target: Location) -> None:
    read_bundle_manifest(source)
    write_files(target, {name: (source / name).read() for name in (WEIGHTS, MANIFEST)})


def load_weights(module: nn.Module, weights: dict[str, Tensor], label: str) -> None:
    """Strictly: a missing, extra or misshapen tensor is refused by name."""
    own = module.state_dict()
    faults = [f"{name} is missing" for name in own if name not in weights]
    faults += [f"{name} is extra" for name in weights if name not in own]
    faults += [
        f"{name} is {list(weights[name].shape)}, not {list(own[name].shape)}"
        for name in own
        if name in weights and weights[name].shape != own[name].shape
    ]
    if faults:
        raise UserError(f"{label} do not fit the network: {abridge(faults, 3, '; ')}.")
    module.load_state_dict(weights)
