"""Training samples that are made from a clear crop: under haze, or left as it is."""

from dataclasses import replace

import numpy as np

from raydehaze.config.weather import Weather
from raydehaze.imaging.fields import Field, heights, smoothstep
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.retouch import daylit, earthy, everyday, lightened, mosaic, scaled
from raydehaze.imaging.scattering import SMOKE_DEPTH, Haze, Veil, photograph
from raydehaze.imaging.scenery import add_foreground, add_sky, fog_bank, guess_depth

_STREAM = 3  # Apart from what the jitter and a recipe draw from the same seed.
# Clear samples get mosaics and foregrounds too, so that neither becomes a sign of haze.
_MOSAIC_SHARE, _FOREGROUND_SHARE, _FOG_BANK_SHARE = 0.35, 0.25, 0.3
# The most optical depth that a target loses. With more, a model would learn to amplify what is
# only noise, and to paint a foggy sky dark. Dense smoke differs from fog by being blue.
_MOST_REMOVED, _MOST_FROM_SKY, _MOST_FROM_GREY_SMOKE, _MORE_PER_BLUENESS = 2.3, 1.0, 1.6, 30
_SKIES_IN_SMOKE = 0.25  # Of `sky_share`: smoke is mostly seen from close by.
_THIN = 0.5  # Above this density, a dark scene cannot be told from thicker fog.
_DAYLIGHT = 0.75  # A dimmer airlight dims the scene too.
_LEAST_BRIGHTNESS = 0.7  # Of the hazy picture's. A camera too would open up as the haze clears.
_LIGHT_RESTORED = 0.6  # How far a target goes from that light to white daylight.

_Scenes = tuple[Pixels, Pixels, Veil]  # A hazy one, its target, and its haze.


def hazy_sample(photo: Pixels, weather: Weather, sky_share: float, seed: int) -> dict[str, Pixels]:
    """`hazy`, `clear`, and the `depth` that the haze follows."""
    random = np.random.default_rng([_STREAM, seed])
    haze, photo = Haze.draw(weather, random), _at_times_wider(photo, random)
    if haze.is_distant:
        hazy, clear, veil = _in_distant_haze(photo, haze, sky_share, random)
        clear = lightened(clear, _LEAST_BRIGHTNESS * min(hazy.mean(), 255 * _DAYLIGHT))
    else:
        hazy, clear, veil = _in_smoke(photo, haze, sky_share * _SKIES_IN_SMOKE, random)
    relative = (veil.thickness - veil.thickness.min()) / np.maximum(np.ptp(veil.thickness), 1e-6)
    depth = (255 * relative[..., None]).astype(np.uint8)
    return {"hazy": photograph(hazy, haze, random), "clear": clear, "depth": depth}


def clear_sample(photo: Pixels, sky_share: float, seed: int) -> dict[str, Pixels]:
    """An image whose target is itself."""
    random = np.random.default_rng([_STREAM, seed])
    clear = photo = everyday(_at_times_wider(photo, random), max(0, random.uniform(-1, 1)))
    if random.random() < sky_share:
        clear, _ = add_sky(photo, random)
    if random.random() < _FOREGROUND_SHARE:
        clear, _ = add_foreground(clear, photo, random)
    return {"hazy": clear, "clear": clear, "depth": np.zeros_like(clear[..., :1])}


def _at_times_wider(photo: Pixels, random: np.random.Generator) -> Pixels:
    return mosaic(photo) if random.random() < _MOSAIC_SHARE else photo


def _in_distant_haze(
    photo: Pixels, haze: Haze, sky_share: float, random: np.random.Generator
) -> _Scenes:
    photo = everyday(photo, random.uniform(0, 0.4))
    photo = daylit(photo, random) if haze.density > _THIN else photo
    has_sky = random.random() < sky_share
    scene, depth = add_sky(photo, random) if has_sky else (photo, guess_depth(photo, random))
    veil = Veil.over(scene.shape, haze, depth, random)
    thickness, sky = veil.thickness.copy(), smoothstep(depth, 0.9, 1)
    if random.random() < _FOG_BANK_SHARE:
        far = np.maximum(fog_bank(scene.shape, random), sky)
        thickness *= 1 + random.uniform(1, 4) * far
    else:  # Haze lies in a layer, so the sky above it keeps much of its blue.
        overhead = sky * (0.7 + 0.3 * heights(scene.shape))
        thickness *= 1 - random.uniform(0.3, 0.9) * overhead
    if random.random() < _FOREGROUND_SHARE:
        scene, near = add_foreground(scene, photo, random)
        thickness += near * (random.uniform(0, 0.25) * haze.density - thickness)
        sky = sky * (1 - near)
    veil = replace(veil, thickness=thickness)
    airlight = np.array(haze.airlight, np.float32).clip(0.05)
    light = airlight / np.maximum(airlight.mean(), _DAYLIGHT)
    scene = scaled(scene, light)
    target = _thinned(veil, _MOST_REMOVED + (_MOST_FROM_SKY - _MOST_REMOVED) * sky).cover(scene)
    return veil.cover(scene), scaled(target, light**-_LIGHT_RESTORED), veil


def _in_smoke(photo: Pixels, haze: Haze, sky_share: float, random: np.random.Generator) -> _Scenes:
    scene = daylit(earthy(everyday(photo, random.uniform(0.5, 1)), random), random)
    if random.random() < sky_share:
        scene, _ = add_sky(scene, random)
    veil = Veil.over(scene.shape, haze, SMOKE_DEPTH, random)
    most = _MOST_FROM_GREY_SMOKE + _MORE_PER_BLUENESS * max(haze.blueness, 0)
    return veil.cover(scene), _thinned(veil, most).cover(scene), veil


def _thinned(veil: Veil, most: Field | float) -> Veil:
    """What is left after removing up to `most`. It sets in smoothly, so it draws no edge."""
    left = np.sqrt(np.hypot(veil.thickness**2, most**2)) - most
    return replace(veil, thickness=left.astype(np.float32))
