"""What the training loop needs to know about the thing it trains."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from torch import Tensor, nn

from raydehaze.config.schema import Config
from raydehaze.evaluation.metrics import score
from raydehaze.imaging.files import Pixels
from raydehaze.inference.bundle import load_weights
from raydehaze.inference.dehazer import Dehazer
from raydehaze.models.base import Model

Forward = Callable[..., Any]


class Recipe(ABC):
    """Owns one trainable network. `inputs` are the finished models that it builds on."""

    schema: ClassVar[type[Config]]
    repeated_blocks: ClassVar[tuple[type[nn.Module], ...]] = ()  # What is worth compiling.

    network: nn.Module
    columns: tuple[str, ...] = ("hazy", "clear")

    @abstractmethod
    def __init__(self, config: Any, inputs: Mapping[str, Model]) -> None: ...

    @abstractmethod
    def losses(self, forward: Forward, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Weighted terms whose sum is the loss, each a mean over the batch's samples.

        `forward` is the network, under DDP and autocast. The terms are computed in fp32.
        """

    @abstractmethod
    def assemble(self, network: Any) -> Model:
        """The shippable model around `network`, a copy of `self.network`."""

    def start_from(self, model: nn.Module) -> None:
        """Take the weights of a model that `assemble` made."""
        load_weights(self.network, model.state_dict(), "The weights of train.init_from")

    def assess(
        self, dehazer: Dehazer, images: Mapping[str, Pixels]
    ) -> tuple[dict[str, float], list[Pixels]]:
        """One whole validation pair's scores, and the panels of its picture."""
        output = dehazer(images["hazy"])
        return score(output, images["clear"]), [images["hazy"], output, images["clear"]]

    def improves(self, scores: Mapping[str, float], best: Mapping[str, float]) -> bool:
        """Whether these validation scores beat the best so far, which may be empty."""
        return not best or scores["psnr"] > best["psnr"]
