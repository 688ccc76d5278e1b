"""What every shippable model offers."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn


class Model(nn.Module):
    """A network that a bundle can rebuild from its `architecture`, a frozen dataclass."""

    schema: ClassVar[type]
    size_multiple: int = 1
    memory_format = torch.channels_last
    default_steps: int | None = None  # For a model that samples.

    def __init__(self, architecture: Any) -> None:
        super().__init__()
        self.architecture = architecture

    def requirements(self) -> list[str]:
        """Packages that this model needs beyond those that all do."""
        return []

    def check_steps(self, steps: int) -> None:
        """Refuse a number of sampling steps that this model cannot take."""

    def predict(self, hazy: Tensor, steps: int | None = None, seed: int = 0) -> Tensor:
        """Nx3xHxW RGB in [0, 1], with sides that divide by `size_multiple`, to its result.

        Only models that sample use `steps` and `seed`.
        """
        raise NotImplementedError
