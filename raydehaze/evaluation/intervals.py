"""How sure a gain is, given the choice of images and the luck of training."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special


def paired_interval(
    scenes: ArrayLike, after: ArrayLike, before: ArrayLike
) -> dict[str, float | None]:
    """The mean gain and its 95% interval, from each side's scores as runs x images.

    Images of one scene count as one piece of evidence. Where a side has several runs, their spread
    counts too, with Welch's degrees of freedom.
    """
    sides = np.atleast_2d(after), np.atleast_2d(before)
    gaps = sides[0].mean(0) - sides[1].mean(0)
    mean = float(gaps.mean())
    residuals = np.bincount(np.unique(scenes, return_inverse=True)[1], gaps - mean)
    if (count := len(residuals)) < 2:
        return {"difference": mean, "low": None, "high": None}
    parts = [(np.square(residuals).sum() * count / (count - 1) / len(gaps) ** 2, count - 1)]
    parts += [(s.mean(1).var(ddof=1) / len(s), len(s) - 1) for s in sides if len(s) > 1]
    reach = 0.0
    if spread := sum(variance**2 / freedom for variance, freedom in parts):
        total = sum(variance for variance, _ in parts)
        reach = float(special.stdtrit(total**2 / spread, 0.975) * np.sqrt(total))
    return {"difference": mean, "low": mean - reach, "high": mean + reach}
