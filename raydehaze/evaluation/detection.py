"""An object detector from `transformers`, to see whether dehazing helps it."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from raydehaze.errors import UserError, abridge
from raydehaze.evaluation.boxes import Box, common_name
from raydehaze.extras import import_extra, import_transformers
from raydehaze.hub import failing_as
from raydehaze.imaging.files import Pixels
from raydehaze.inference.compute import Compute

_LEAST_SCORE = 0.01


@dataclass(frozen=True)
class Detector:
    name: str  # On the Hugging Face Hub, or a folder.
    device: str

    def require_labels(self, truth: Mapping[str, list[Box]]) -> None:
        known = set(map(common_name, _load(self.name, "cpu")[1].config.id2label.values()))
        if unknown := sorted({box.label for boxes in truth.values() for box in boxes} - known):
            raise UserError(f"The detector '{self.name}' has no class {abridge(unknown)}.")

    @torch.inference_mode()
    def __call__(self, pixels: Pixels) -> list[Box]:
        processor, model = _load(self.name, str(Compute.choose(self.device).device))
        inputs = processor(pixels.copy(), return_tensors="pt", input_data_format="channels_last")
        outputs = model(**inputs.to(model.device))
        [found] = processor.post_process_object_detection(outputs, _LEAST_SCORE, [pixels.shape[:2]])
        rows = zip(*(found[key].tolist() for key in ("labels", "boxes", "scores")), strict=True)
        return [Box(common_name(model.config.id2label[label]), *rest) for label, *rest in rows]


@functools.lru_cache(1)
def _load(name: str, device: str) -> tuple[Any, Any]:
    transformers = import_transformers("detection")
    import_extra("pycocotools", "detection")
    with failing_as(f"The detector '{name}' cannot be loaded"):
        processor = transformers.AutoImageProcessor.from_pretrained(name)
        model = transformers.AutoModelForObjectDetection.from_pretrained(name, dtype=torch.float32)
    return processor, model.to(device).eval()
