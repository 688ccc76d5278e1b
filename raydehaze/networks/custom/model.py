"""The user's network behind the contract that every model keeps."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from raydehaze.config.code import Target, blamed_on
from raydehaze.errors import UserError
from raydehaze.inference.model import Model


@dataclass(frozen=True)
class CustomArchitecture:
    target: Target
    args: dict[str, Any]
    size_multiple: int


class Custom(Model):
    schema = CustomArchitecture
    memory_format = torch.preserve_format  # Channels-last would break the user's `view`s.

    def __init__(self, architecture: CustomArchitecture) -> None:
        super().__init__(architecture)
        self.size_multiple, target = architecture.size_multiple, architecture.target
        with blamed_on(target, f"cannot be built from model.args={architecture.args}"):
            self.module = target.load()(**copy.deepcopy(architecture.args))  # It may change them.
        if not isinstance(self.module, nn.Module):
            raise UserError(f"{target} must be an nn.Module, not a {type(self.module).__name__}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return _empty, (self.architecture.target,), vars(self)

    def requirements(self) -> list[str]:
        return self.architecture.target.requirements()

    def forward(self, hazy: Tensor) -> Tensor:
        """Nx3xHxW RGB in [0, 1] to its fp32 estimate."""
        target = self.architecture.target
        with blamed_on(target, f"fails on an input of {list(hazy.shape)}"):
            output = self.module(hazy.clone(memory_format=torch.contiguous_format))
        if not isinstance(output, Tensor) or output.shape != hazy.shape:
            given = (
                list(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
            )
            raise UserError(
                f"{target} must return a tensor of its input's shape, {list(hazy.shape)}, and "
                f"returns {given}."
            )
        return output.float()

    def predict(self, hazy: Tensor, steps: int | None = None, seed: int = 0) -> Tensor:
        return self.forward(hazy)


def _empty(target: Target) -> Custom:
    target.load()  # So that another process has the classes of the state that follows.
    return Custom.__new__(Custom)
