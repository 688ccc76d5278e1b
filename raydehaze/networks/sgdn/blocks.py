"""The backbone's large-kernel attention block."""

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from raydehaze.layers.channels import (
    ChannelNorm,
    channel_mean,
    channel_peak,
    spread,
    wants_cpu_kernels,
)
from raydehaze.layers.depthwise import DepthwiseConv

_VALUES_WORTH_RECOMPUTING = 1 << 22


class FeedForward(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(
            DepthwiseConv(width, 3),
            nn.Conv2d(width, 4 * width, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(4 * width, width, 1),
            DepthwiseConv(width, 3),
        )

    def forward(self, features: Tensor) -> Tensor:
        is_large = wants_cpu_kernels(features) and features.numel() >= _VALUES_WORTH_RECOMPUTING
        if not (features.requires_grad and is_large):
            return super().forward(features)
        before, widen, activate, narrow, after = self
        # The widened features are a fifth of what a block keeps, and one product gives them again.
        mixed = checkpoint(
            lambda each: narrow(activate(widen(each))), before(features), use_reentrant=False
        )
        return after(mixed)


def _kernel_branch(width: int, size: int, dilation: int) -> nn.Sequential:
    """One half of "widen to 2C and split", kept apart so that no strided copy is needed."""
    return nn.Sequential(
        nn.Conv2d(width, width, 1, bias=False),
        DepthwiseConv(width, 3, bias=False),
        DepthwiseConv(width, size, dilation, bias=False),  # The next bias covers it.
        nn.Conv2d(width, width // 2, 1),
    )


class SelectiveKernelAttention(nn.Module):
    """Chooses, pixel by pixel, between a near and a far view of the input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.near = _kernel_branch(width, 5, dilation=1)
        self.far = _kernel_branch(width, 7, dilation=3)
        self.select = nn.Conv2d(2, 2, 7, padding=3)
        self.project = nn.Conv2d(width // 2, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        near, far = self.near(features), self.far(features)
        mean = channel_mean(near + far) / 2
        peak = torch.maximum(channel_peak(near), channel_peak(far)).to(mean.dtype)
        choice = self.select(torch.stack([mean, peak], -1).permute(0, 3, 1, 2)).sigmoid()
        chosen = torch.addcmul(near * spread(choice, 0, near), far, spread(choice, 1, far))
        return self.project(chosen)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm = ChannelNorm(width)
        self.attention = SelectiveKernelAttention(width)
        self.feed_forward_norm = ChannelNorm(width)
        self.feed_forward = FeedForward(width)

    def forward(self, features: Tensor) -> Tensor:
        normed = self.attention_norm(features)
        features = torch.addcmul(features, normed, self.attention(normed))
        return features + self.feed_forward(self.feed_forward_norm(features))
