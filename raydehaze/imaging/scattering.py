"""The atmospheric scattering model, I = J t + A (1 - t), with t = exp(-density * depth)."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raydehaze.imaging.files import Pixels


def random_depth(height: int, width: int, random: np.random.Generator) -> NDArray[np.float32]:
    """A smooth HxWx1 field of about 0.6 to 1.4."""
    knots = Image.fromarray(random.uniform(0.6, 1.4, (3, 3)).astype(np.float32))
    return np.asarray(knots.resize((width, height), Image.Resampling.BICUBIC))[..., None]


def add_haze(clear: Pixels, random: np.random.Generator) -> Pixels:
    """Uneven haze of a random density, under a slightly tinted airlight."""
    depth = random_depth(len(clear), clear.shape[1], random)
    transmission = np.exp(-random.uniform(0.5, 1.3) * depth)
    airlight = (255 * (random.uniform(0.75, 0.95) + random.uniform(-0.03, 0.03, 3))).astype("f4")
    hazy = clear * transmission + airlight * (1 - transmission)
    return hazy.round().clip(0, 255).astype(np.uint8)
