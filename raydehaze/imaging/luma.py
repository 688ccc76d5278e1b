"""The luma that papers score on."""

import numpy as np
from numpy.typing import NDArray

from raydehaze.imaging.files import Pixels


def studio_luma(pixels: Pixels) -> NDArray[np.float32]:
    """BT.601, from 16 to 235, as HxW and not rounded."""
    return (pixels @ (np.array([65.481, 128.553, 24.966]) / 255) + 16).astype(np.float32)
