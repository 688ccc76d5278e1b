"""The modules that let the guide colour space steer the main one."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from raydehaze.layers.channels import ChannelNorm
from raydehaze.networks.sgdn.blocks import FeedForward
from raydehaze.networks.sgdn.phase import PhaseIntegration

HEADS = 8


class CrossAttention(nn.Module):
    """One direction of IAM, Eq. 5. It attends across channels, so cost is linear in pixels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.own_norm, self.other_norm = ChannelNorm(width), ChannelNorm(width)
        self.query, self.key, self.value, self.project = (
            nn.Conv2d(width, width, 1) for _ in range(4)
        )
        self.temperature = nn.Parameter(torch.ones(HEADS, 1, 1))
        self.feed_forward_norm = ChannelNorm(width)
        self.feed_forward = FeedForward(width)

    def forward(self, own: Tensor, other: Tensor) -> Tensor:
        other = self.other_norm(other)
        weights = self._channel_weights(self.query(self.own_norm(own)), self.key(other))
        value = self.value(other).permute(0, 2, 3, 1)
        mixed = (
            (value.flatten(1, 2) @ weights.transpose(1, 2)).view(value.shape).permute(0, 3, 1, 2)
        )
        own = own + self.project(mixed)
        return own + self.feed_forward(self.feed_forward_norm(own))

    def _channel_weights(self, query: Tensor, key: Tensor) -> Tensor:
        """NxCxC, block-diagonal by head: one wide product beats eight thin, strided ones."""
        width = query.shape[1]
        with torch.autocast(query.device.type, enabled=False):
            query, key = query.float().flatten(2), key.float().flatten(2)
            query_scale, key_scale = (
                (part.square().sum(2, keepdim=True) + 1e-12).rsqrt() for part in (query, key)
            )
            cosine = query @ key.transpose(1, 2) * query_scale * key_scale.transpose(1, 2)
        head = torch.arange(width, device=query.device) // (width // HEADS)
        scores = cosine * self.temperature.expand(-1, width // HEADS, 1).flatten(0, 1)
        return scores.masked_fill(head[:, None] != head, -torch.inf).softmax(-1)


class InteractionAttention(nn.Module):
    """IAM, Eq. 5: each stream queries the other."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.main, self.guide = CrossAttention(width), CrossAttention(width)

    def forward(self, streams: Tensor) -> Tensor:
        main, guide = streams.chunk(2)
        return torch.cat([self.main(main, guide), self.guide(guide, main)])


class GuidanceBridge(nn.Module):
    """BGB, Eq. 2-6. Both streams travel as one batch, the main one first."""

    def __init__(self, width: int, phase: bool, attention: bool) -> None:
        super().__init__()
        self.phase = PhaseIntegration(width) if phase else nn.Identity()
        self.attention = InteractionAttention(width) if attention else nn.Identity()
        self.gate = nn.Conv2d(width, 2 * width, 1)

    def forward(self, streams: Tensor) -> tuple[Tensor, Tensor]:
        """U at this level's size, and the gates for the next level's features."""
        main, guide = streams.chunk(2)
        pooled = torch.cat([functional.avg_pool2d(main, 2), functional.max_pool2d(guide, 2)])
        guided = self.attention(self.phase(pooled))
        upsampled = functional.interpolate(guided, scale_factor=2, mode="bilinear")
        # CUDA's autocast upsamples in fp32, which would spread to every later level.
        return upsampled.to(guided.dtype), self.gate(guided).sigmoid()


def enhance_colour(main: Tensor, guide: Tensor) -> Tensor:
    """CEM, Eq. 7-8. Softmax ignores a shift, so Eq. 7's centring needs no step of its own."""
    shares = guide.mean((2, 3), keepdim=True).softmax(1)
    return torch.addcmul(guide, main, shares.to(guide.dtype))
