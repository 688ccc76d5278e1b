"""Training samples that are made from a clear crop: under haze, or left as it is."""

from dataclasses import replace

import numpy as np

from raydehaze.config.weather import Weather
from raydehaze.imaging.fields import Field, smoothstep
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.scattering import SMOKE_DEPTH, Haze, Veil, photograph
from raydehaze.imaging.scenery import add_sky, everyday, guess_depth, mosaic

_MOSAIC_SHARE = 0.5
_STREAM = 3  # Apart from what the jitter and a recipe draw from the same seed.
# Distant haze beyond these optical depths stays in the target. Otherwise a model would learn to
# amplify what is only noise, and to paint over a foggy sky.
_MOST_REMOVED, _MOST_REMOVED_FROM_SKY = 3.0, 1.0


def hazy_sample(photo: Pixels, weather: Weather, sky_share: float, seed: int) -> dict[str, Pixels]:
    """`hazy`, `clear`, and the `depth` that the haze follows."""
    random = np.random.default_rng([_STREAM, seed])
    haze = Haze.draw(weather, random)
    if haze.is_distant:
        clear, depth = _scene(everyday(photo, random.uniform(0, 0.4)), sky_share, random)
        depth = guess_depth(clear, random) if depth is None else depth
    else:
        clear = mosaic(photo) if random.random() < _MOSAIC_SHARE else photo
        clear, depth = everyday(clear, random.uniform(0.5, 1)), SMOKE_DEPTH
    veil = Veil.over(clear.shape, haze, depth, random)
    hazy = photograph(veil.cover(_dimmed(clear, haze.daylight)), haze, random)
    # Haze at dusk comes off a scene that is then nearly black, so its target is a little lighter.
    clear, thickness = _dimmed(clear, haze.daylight**0.5), veil.thickness
    sky = smoothstep(depth, 0.9, 1)
    kept = thickness - (_MOST_REMOVED + (_MOST_REMOVED_FROM_SKY - _MOST_REMOVED) * sky)
    if haze.is_distant and kept.max() > 0:
        clear = replace(veil, thickness=kept.clip(0)).cover(clear)
    relative = (thickness - thickness.min()) / max(np.ptp(thickness), 1e-6)
    return {"hazy": hazy, "clear": clear, "depth": (255 * relative[..., None]).astype(np.uint8)}


def clear_sample(photo: Pixels, sky_share: float, seed: int) -> dict[str, Pixels]:
    """An image whose target is itself."""
    random = np.random.default_rng([_STREAM, seed])
    clear, _ = _scene(everyday(photo, max(0, random.uniform(-1, 1))), sky_share, random)
    return {"hazy": clear, "clear": clear, "depth": np.zeros_like(clear[..., :1])}


def _scene(
    photo: Pixels, sky_share: float, random: np.random.Generator
) -> tuple[Pixels, Field | None]:
    return add_sky(photo, random) if random.random() < sky_share else (photo, None)


def _dimmed(clear: Pixels, daylight: float) -> Pixels:
    return clear if daylight == 1 else (clear * np.float32(daylight) + 0.5).astype(np.uint8)
