"""Chooses the device and precision that a network runs in."""

import re
from dataclasses import dataclass

import torch
from torch import nn

from raydehaze.errors import UserError


@dataclass(frozen=True)
class Compute:
    device: torch.device
    bf16: bool

    @classmethod
    def choose(cls, device: str | torch.device = "auto", precision: str = "auto") -> "Compute":
        check_choice(str(device), precision)
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        kind, _, index = str(device).partition(":")
        if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
            raise UserError(f"There is no GPU '{device}' on this machine. Use the device 'cpu'.")
        chosen = torch.device(device)
        return cls(chosen, _has_bf16(chosen) if precision == "auto" else precision == "bf16")

    def __str__(self) -> str:
        return f"{self.device.type} {'bf16' if self.bf16 else 'fp32'}"

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def place[T: nn.Module](self, module: T) -> T:
        layout = getattr(module, "memory_format", torch.channels_last)
        return module.to(self.device, memory_format=layout)  # type: ignore[call-overload]


def check_choice(device: str, precision: str) -> None:
    """Their spelling alone: the device may be another machine's."""
    if precision not in ("auto", "fp32", "bf16"):
        raise UserError(f"The precision must be auto, fp32 or bf16, not {precision!r}.")
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise UserError(f"The device must be auto, cpu, cuda or cuda:N, not {device!r}.")


def _has_bf16(device: torch.device) -> bool:
    """Whether bf16 is native. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return bool(torch.cpu._is_avx512_bf16_supported())
