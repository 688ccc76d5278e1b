"""One sample of the plan, from its number to its pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from raydehaze.config.schema import Config
from raydehaze.data.dataset import Dataset, Pair
from raydehaze.data.jitter import jitter, relit
from raydehaze.data.mixture import Mixture, streams_of
from raydehaze.data.plan import MIRROR, View, choose_pair, choose_stream, choose_view
from raydehaze.data.synthetic import clear_sample, hazy_sample
from raydehaze.imaging.files import Pixels
from raydehaze.imaging.resize import resize


@dataclass(frozen=True)
class Sample:
    kind: str
    dataset: Dataset
    pair: Pair
    view: View

    @property
    def is_near(self) -> bool:
        name = self.pair.hazy if self.kind == "pair" else str(self.pair.clear)
        return self.dataset.images.is_near(name, self.view.reduction)

    def load(self, columns: Sequence[str], config: Config) -> dict[str, Pixels]:
        data, seed = config.data, self.view.noise_seed
        if self.kind == "pair":
            crops = self._crops(columns, data.crop)
            if data.jitter:
                jitter(crops["hazy"], crops["clear"], data.jitter, seed)
            return crops
        photo = relit(self._crops(["clear"], data.crop)["clear"], data.jitter, seed)
        if self.kind == "clear":
            made = clear_sample(photo, data.sky_share, seed)
        else:
            made = hazy_sample(photo, config.haze, data.sky_share, seed)
        return {column: made[column] for column in columns}

    def _crops(self, columns: Sequence[str], side: int) -> dict[str, Pixels]:
        windows = self.dataset.read(self.pair, columns, self.view.window, self.view.reduction)
        return {name: _shaped(window, self.view, side) for name, window in windows.items()}


def plan_sample(mixture: Mixture, config: Config, number: int) -> Sample:
    seed, streams = config.train.seed, streams_of(mixture, config.data)
    chosen, turn = choose_stream(number, [stream.weight for stream in streams])
    stream = streams[chosen]
    dataset, pair = stream.examples[choose_pair(seed, turn, len(stream.examples))]
    view = choose_view(seed, number, *dataset.size(pair), config.data)
    if stream.kind != "pair":  # Haze thickens towards the horizon, so photos stay upright.
        view = replace(view, symmetry=view.symmetry & MIRROR)
    return Sample(stream.kind, dataset, pair, view)


def _shaped(window: Pixels, view: View, side: int) -> Pixels:
    pixels = resize(window, view.height, view.width)
    if pixels.shape[:2] != (side, side):
        margins = [(0, side - view.height), (0, side - view.width), (0, 0)]
        pixels = np.pad(pixels, margins, "symmetric")
    pixels = pixels[:: -1 if view.symmetry & 1 else 1, :: -1 if view.symmetry & MIRROR else 1]
    pixels = pixels.swapaxes(0, 1) if view.symmetry & 4 else pixels
    if view.symmetry < MIRROR:
        return pixels.copy()
    crop = np.empty(pixels.shape, np.uint8)
    # With channels innermost, numpy would start a new loop for every three bytes.
    for channel in range(window.shape[2]):
        crop[..., channel] = pixels[..., channel]
    return crop
