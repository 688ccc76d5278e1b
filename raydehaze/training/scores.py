"""The one number that validation goes by, for all of its pairs and for each."""

import zlib
from collections.abc import Mapping, Sequence

from raydehaze.errors import RunError
from raydehaze.evaluation.catalogue import Metric
from raydehaze.evaluation.metrics import mean_scores
from raydehaze.imaging.files import Pixels

_SYNTHETIC_WEIGHT, _UNCHANGED_WEIGHT = 0.3, 0.05

type PairScores = tuple[int, dict[str, float]]  # With a checksum of its clear image.


def with_metric(
    scores: dict[str, float], metric: Metric | None, output: Pixels, clear: Pixels, device: str
) -> PairScores:
    if metric and (value := metric.measure.against(clear, device)(output)) is not None:
        scores = scores | {metric.name: value}
    return zlib.crc32(clear.tobytes()), scores


def summarise(
    pairs: Sequence[PairScores],
    others: Sequence[Mapping[str, float]],
    metric: Metric | None,
    is_mixed: bool = False,
) -> tuple[dict[str, float], list[tuple[int, float]]]:
    """The mean scores, and each pair's part in `score`, for which more is always better."""
    means = mean_scores([*(scores for _, scores in pairs), *others])
    name = metric.name if metric else "psnr"
    if metric and name not in means:
        raise RunError(
            f"No validation image has a {metric.column['title']}. They may be too small."
        )

    def score(scores: Mapping[str, float]) -> float:
        if metric:
            return metric.sign * scores[name]
        return _balanced(scores) if is_mixed else scores[name]

    by_pair = [(scene, score(means | scores)) for scene, scores in pairs if name in scores]
    return means | ({"score": score(means)} if metric or is_mixed else {}), by_pair


def _balanced(scores: Mapping[str, float]) -> float:
    """PSNR on the pairs alone would favour a model that harms all other photos."""
    synthetic = scores.get("synthetic_psnr", scores["psnr"])
    others = _SYNTHETIC_WEIGHT * synthetic + _UNCHANGED_WEIGHT * scores["unchanged"]
    return others + (1 - _SYNTHETIC_WEIGHT - _UNCHANGED_WEIGHT) * scores["psnr"]


def as_metrics(scores: dict[str, float]) -> dict[str, float]:
    return {f"validation/{name}": value for name, value in scores.items()}
