"""What the training loop needs to know about the thing it trains."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, cast

from torch import Tensor, nn

from raydehaze.config.schema import Config
from raydehaze.evaluation.harm import pair_scores
from raydehaze.imaging.files import Pixels
from raydehaze.inference.bundle import load_weights
from raydehaze.inference.dehazer import Dehazer
from raydehaze.inference.model import Model
from raydehaze.networks.losses import ExtraTerms, ImageLoss

Forward = Callable[..., Any]


def score_of(scores: Mapping[str, float], prefix: str = "") -> float:
    """What chooses the best weights and the best trial. A run on pairs alone has no `score`."""
    return scores.get(f"{prefix}score", scores[f"{prefix}psnr"])


class Recipe:
    """Owns one trainable network. `inputs` are the finished models that it builds on."""

    schema: ClassVar[type[Config]]
    repeated_blocks: ClassVar[tuple[type[nn.Module], ...]] = ()  # What is worth compiling.
    replays: bool = True  # Whether `losses` can be recorded as a CUDA graph.
    skips_weights: ClassVar[bool] = False  # Whether a step may leave some without a gradient.

    network: nn.Module
    columns: tuple[str, ...] = ("hazy", "clear")

    def __init__(self, config: Any, inputs: Mapping[str, Model]) -> None:
        self.config, loss = config, getattr(config, "loss", ImageLoss())
        self.extra_terms = ExtraTerms(loss)
        self.replays &= not loss.has_extra  # The user's code may wait for the GPU anywhere.

    def check(self) -> None:
        """Try the user's losses, so that a mistake in them needs no cluster to be found."""
        self.extra_terms.check(self.config.data.crop)

    def prepare(self, batch: Mapping[str, Any]) -> dict[str, Tensor]:
        """What `losses` gets. Only this sees the arrays of the samples' seeds and kinds."""
        return {name: batch[name] for name in self.columns}

    def losses(self, forward: Forward, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Weighted terms whose sum is the loss, each a mean over the batch's samples.

        `forward` is the network, under DDP and autocast. The terms are computed in fp32.
        """
        estimate, clear = forward(batch["hazy"]), batch["clear"]
        return {**self.config.loss.terms(estimate, clear), **self.extra_terms(estimate, clear)}

    def assemble(self, network: Any) -> Model:
        """The shippable model around `network`, a copy of `self.network`."""
        return cast(Model, network)

    @classmethod
    def pretrained(cls, config: Any) -> Model | None:
        """A model with published weights. The driver fetches it, and it becomes an input."""
        return None

    def lr_ratios(self) -> dict[nn.Parameter, float]:
        """The weights that do not learn at the full rate."""
        return {}

    def start_from(self, model: nn.Module) -> None:
        """Take the weights of a model that `assemble` made."""
        load_weights(self.network, model.state_dict(), "The weights of train.init_from")

    def assess(
        self, dehazer: Dehazer, images: Mapping[str, Pixels]
    ) -> tuple[dict[str, float], list[Pixels]]:
        """One whole validation pair's scores, and its picture's panels: input, result and truth."""
        hazy, clear = images["hazy"], images["clear"]
        return pair_scores(output := dehazer(hazy), hazy, clear), [hazy, output, clear]

    def improves(self, scores: Mapping[str, float], best: Mapping[str, float]) -> bool:
        """Whether these validation scores beat the best so far, which may be empty."""
        return not best or score_of(scores) > score_of(best)
