"""Scores images, in whichever process is given them. Each is run alone, so no score depends on
how the work was divided."""

import itertools
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from raydehaze.evaluation.catalogue import Metric
from raydehaze.evaluation.crops import Crop, Panel, choose_crop, panel_of
from raydehaze.evaluation.detection import Detector
from raydehaze.evaluation.fade import fade
from raydehaze.evaluation.harm import against_input, exposure_scores, unchanged
from raydehaze.evaluation.niqe import niqe
from raydehaze.evaluation.outputs import OutputFolder
from raydehaze.evaluation.protocols import Protocol
from raydehaze.evaluation.segmentation import Masks, Segmenter
from raydehaze.imaging.appearance import Appearance, haze_density, looks_swapped
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import shrink
from raydehaze.inference.portable import PortableModel
from raydehaze.pages import picture_uri

_PICTURE_SIDE = 800

Contender = PortableModel | OutputFolder


@dataclass(frozen=True)
class Item:
    name: str
    read: Callable[[], dict[str, Pixels]]  # `hazy`, and any `clear` and `mask`.
    crop: Crop | None = None  # For an image of the figure.


@dataclass
class Scored:
    name: str
    scene: int  # Checksums of the clear image, and of all that the scores depend on.
    content: int
    signature: int
    density: float
    is_masked: bool
    is_swapped: bool = False
    # The rest have an entry for each contender. A metric that applies but cannot be had is None.
    scores: list[dict[str, float | None]] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    detections: list[list[Any]] = field(default_factory=list)
    pictures: list[str] = field(default_factory=list)  # Then the hazy one, and any clear one.
    segments: list[str] = field(default_factory=list)  # As the pictures, with their masks.
    panels: list[Panel] = field(default_factory=list)  # As the pictures, for the figure.


@dataclass(frozen=True)
class Scorer:
    contenders: Sequence[Contender]
    protocol: Protocol
    metrics: Sequence[Metric]  # Beyond those that are always scored.
    detector: Detector | None
    segmenter: Segmenter | None
    device: str
    _unchanged_by_scene: dict[tuple[int, int], float] = field(default_factory=dict)

    def __call__(self, items: Sequence[Item]) -> list[Scored]:
        return [self._score(item, item.read()) for item in items]

    def _score(self, item: Item, images: dict[str, Pixels]) -> Scored:
        hazy, clear, mask = images["hazy"], images.get("clear"), images.get("mask")
        look, clear_look = Appearance.of(hazy), None if clear is None else Appearance.of(clear)
        sums = {key: zlib.crc32(np.ascontiguousarray(images[key]).data) for key in images}
        scored = Scored(
            item.name,
            sums.get("clear", sums["hazy"]),
            zlib.crc32(repr(sorted(sums.items())).encode()),
            (clear_look or look).signature(),
            haze_density(look, clear_look),
            mask is not None,
            clear_look is not None and looks_swapped(look, clear_look),
        )
        untouched = None if clear is None else self.protocol.psnr(hazy, clear, mask)
        producers = [  # First, so that little is held while the storage is waited for.
            each.reader(item.name, clear) if isinstance(each, OutputFolder) else each.dehazer
            for each in self.contenders
        ]
        measures = {
            metric.name: metric.measure.against(clear, self.device)
            for metric in self.metrics
            if clear is not None or not metric.needs_clear
        }
        given = [image for image in (hazy, clear) if image is not None]
        given_masks = [self.segmenter(image) for image in given] if self.segmenter else []
        box = item.crop and choose_crop(item.crop, given[-1], item.name)

        def keep(image: Pixels, masks: Masks | None) -> None:
            scored.pictures.append(picture_uri(small := shrink(image, _PICTURE_SIDE)))
            scored.segments += [picture_uri(masks.drawn_on(small))] if masks else []
            scored.panels += [panel_of(image, box)] if box else []

        for number, produce in enumerate(producers):
            is_folder = isinstance(self.contenders[number], OutputFolder)
            start = time.perf_counter()
            output = produce(hazy)
            scored.seconds.append(np.nan if is_folder else time.perf_counter() - start)
            against_clear = {} if clear is None else self.protocol.score(output, clear, mask)
            scores = against_clear | {"fade": fade(output), "niqe": niqe(output)}
            scores |= exposure_scores(output, hazy, clear)
            scores |= {name: measure(output) for name, measure in measures.items()}
            masks = None
            if self.segmenter:
                masks = given_masks[0] if np.array_equal(output, hazy) else self.segmenter(output)
            if clear is not None:
                scores |= {"agreement": masks.agreement(given_masks[1])} if masks else {}
                scores |= against_input(scores["psnr"], untouched)
                if not is_folder:
                    scores["unchanged"] = self._unchanged(number, scored.scene, produce, clear)
            scored.scores.append(scores)
            scored.detections.append(self.detector(output) if self.detector else [])
            keep(output, masks)
        for image, masks in itertools.zip_longest(given, given_masks):
            keep(image, masks)
        return scored

    def _unchanged(
        self, model: int, scene: int, dehaze: Callable[[Pixels], Pixels], clear: Pixels
    ) -> float:
        """Many hazy images may share one clear image."""
        if (model, scene) not in self._unchanged_by_scene:
            self._unchanged_by_scene[model, scene] = unchanged(dehaze, clear)
        return self._unchanged_by_scene[model, scene]
