"""Local contrast, which haze takes away. Our addition for short trainings, not the paper's.

Under haze, edges are a few levels high. A network needs many steps to learn to see them, and many
more to carry them through its norms and amplify them.
"""

from torch import Tensor

from raydehaze.imaging.tensors import box_mean

_SEEN_RADIUS, _AMPLIFIED_RADIUS = 2, 4
_FAINTEST = 1 / 70  # Contrast above this is compressed.
_GAIN = 4  # So that an output near 1 undoes dense haze.


def _contrast(images: Tensor, radius: int) -> Tensor:
    return images - box_mean(box_mean(images, radius), radius)


def log_contrast(images: Tensor) -> Tensor:
    """Faint edges and strong ones on one scale, of about -2 to 2."""
    contrast = _contrast(images, _SEEN_RADIUS)
    return contrast.sign() * (contrast.abs() / _FAINTEST).log1p() / 2


def amplified(hazy: Tensor, gain: Tensor) -> Tensor:
    """The contrast to add to the image."""
    return _GAIN * gain * _contrast(hazy, _AMPLIFIED_RADIUS)
