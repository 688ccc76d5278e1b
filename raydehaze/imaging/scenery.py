"""Outdoor scenes from any photo: a guess at its depth, a generated sky, and a foreground."""

import numpy as np

from raydehaze.imaging.fields import Field, fractal, heights, resample, smoothstep
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import shrink
from raydehaze.imaging.retouch import mosaic
from raydehaze.imaging.scene import sky_mask

_GUESSING_SIDE = 512
# Each kind's share, and its colours overhead and at the horizon.
_SKIES = (
    (0.22, (0.18, 0.42, 0.78), (0.58, 0.74, 0.90)),  # Deep blue
    (0.18, (0.33, 0.47, 0.85), (0.70, 0.76, 0.92)),  # Violet blue
    (0.24, (0.50, 0.66, 0.88), (0.82, 0.87, 0.93)),  # Pale blue
    (0.28, (0.80, 0.82, 0.85), (0.88, 0.88, 0.89)),  # Overcast
    (0.08, (0.30, 0.38, 0.60), (0.95, 0.68, 0.45)),  # Sunset
)


def guess_depth(clear: Pixels, random: np.random.Generator) -> Field:
    """From 0 to 1: the ground recedes towards a horizon, and any sky is farthest."""
    small = shrink(clear, _GUESSING_SIDE)
    size = small.shape[:2]
    horizon = random.uniform(0.5, 1.3) + 0.12 * fractal(size, random, (2, 4), octaves=2)
    ground = (heights(size) / horizon.clip(0.2)).clip(0, 1) ** random.uniform(0.7, 2.5)
    near, far = random.uniform(-0.15, 0.3), random.uniform(0.5, 0.9)
    depth = near + (far - near) * ground
    return resample(np.asarray(depth + (1 - depth) * sky_mask(small), np.float32), clear.shape)


def add_sky(photo: Pixels, random: np.random.Generator) -> tuple[Pixels, Field]:
    """The photo under a generated sky, at times with a far ridge between, and its depth."""
    size = photo.shape[:2]
    scene, depth = photo.astype(np.float32), guess_depth(photo, random) * random.uniform(0.5, 1)
    level = random.uniform(0.25, 0.8)
    layers = [(level, _sky(size, level, random), 1.0)]
    if random.random() < 0.5:
        ridge = mosaic(photo).astype(np.float32)
        layers.insert(0, (level - random.uniform(0.05, 0.3), ridge, random.uniform(0.6, 0.9)))
    for height, layer, distance in layers:
        above = _above_skyline(size, height, random)
        scene += above[..., None] * (layer - scene)
        depth += above * (distance - depth)
    return scene.round().clip(0, 255).astype(np.uint8), depth


def add_foreground(
    scene: Pixels, photo: Pixels, random: np.random.Generator
) -> tuple[Pixels, Field]:
    """The scene behind a near thing that is cut from the photo, and a mask of that thing."""
    size = scene.shape[:2]
    shape = fractal(size, random, (2, 3), octaves=5, roughness=random.uniform(0.3, 0.6))
    shape = shape - random.uniform(0, 4) * heights(size)
    near = smoothstep(shape - np.quantile(shape[::4, ::4], random.uniform(0.4, 0.9)), -0.02, 0.02)
    behind, thing = scene.astype(np.float32), photo[::-1, ::-1]
    return (behind + near[..., None] * (thing - behind) + 0.5).astype(np.uint8), near


def fog_bank(size: tuple[int, ...], random: np.random.Generator) -> Field:
    """From 0 on the near ground to 1 where the view is lost."""
    edge = random.uniform(0.3, 0.9) + 0.08 * fractal(size, random, (2, 3), octaves=2)
    return smoothstep((heights(size) - edge) / random.uniform(0.1, 0.4), -1, 1)


def _above_skyline(size: tuple[int, ...], level: float, random: np.random.Generator) -> Field:
    """1 above hills, roofs or treetops, and 0 below."""
    kind, line = random.integers(3), (1, size[1])
    if kind == 0:
        outline = 0.08 * fractal(line, random, (1, 3), octaves=5)
    elif kind == 1:
        roofs = np.cumsum(random.random(size[1]) < random.uniform(4, 16) / size[1])
        outline = 0.1 * random.standard_normal(roofs[-1] + 1, np.float32)[roofs]
    else:
        outline = 0.07 * fractal(size, random, (3, 4), octaves=5, roughness=0.75)
    return smoothstep((heights(size) - level - outline) * size[0], -1, 1)


def _sky(size: tuple[int, ...], level: float, random: np.random.Generator) -> Field:
    """HxWx3, in levels."""
    _, *ends = _SKIES[random.choice(len(_SKIES), p=[share for share, _, _ in _SKIES])]
    light = random.uniform(0.75, 1.17) * random.uniform(0.96, 1.04, 3)
    overhead, horizon = (255 * light * ends).astype(np.float32)
    altitude = ((heights(size) - level + 0.2) * random.uniform(0.5, 2)).clip(0, 1)
    sky = np.broadcast_to(horizon + altitude[..., None] * (overhead - horizon), (*size, 3))
    if random.random() < 0.5:
        return sky
    vapour = fractal(size, random, (4, 2), octaves=5, roughness=0.55)
    edge = random.uniform(-0.5, 1)
    cover = smoothstep(vapour, edge, edge + random.uniform(0.5, 2.5))[..., None]
    shade = random.uniform(205, 255) - random.uniform(0, 25) * (vapour - edge).clip(0)
    return np.asarray(sky + cover * (shade[..., None] - sky), np.float32)
