"""How alike a hazy frame and its clear reference must be, for `curate` to pair them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    hours: float = 12.0  # Between a hazy frame and its reference.
    shift: float = 0.05  # Of the frame's short side.
    moved: float = 0.001  # Of the frame's area.
