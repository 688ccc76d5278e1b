"""Builds the user's own loss or metric."""

import functools
from typing import Any

import torch
from torch import nn

from raydehaze.config.code import Target, blamed_on


def build_callable(target: Target, args: dict[str, Any], device: torch.device) -> Any:
    """A function with these arguments bound, or a class's instance that is made with them."""
    if not isinstance(found := target.load(), type):
        return functools.partial(found, **args) if args else found
    # Any random weights must be the same on every worker, and after a restart.
    with blamed_on(target, "cannot be built"), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        built = found(**args)
    return built.to(device).requires_grad_(False).eval() if isinstance(built, nn.Module) else built
