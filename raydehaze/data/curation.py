"""Pairs from a fixed camera's frames, as the SGDN paper made RW2AH."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

import numpy as np

from raydehaze.config.curation import Limits
from raydehaze.data.stills import Still
from raydehaze.data.timestamps import camera_of, time_in_name
from raydehaze.errors import UserError
from raydehaze.imaging.alignment import find_shift
from raydehaze.imaging.appearance import Appearance, haze_density
from raydehaze.imaging.files import Pixels, decode, read_picture
from raydehaze.imaging.formats.exif import time_taken
from raydehaze.imaging.resize import shrink
from raydehaze.imaging.scene import largest_change, sky_share
from raydehaze.storage.location import Location

MOST_SKY = 2 / 3
_LEAST_BRIGHTNESS = 45
_CLEAR_SHARE = 0.85  # Of the clarity of the camera's clearest frames.
_LEAST_DENSITY, _LEAST_ADDED_VEIL = 0.1, 0.03
_REFERENCES_TRIED = 3


@dataclass(frozen=True)
class Frame:
    name: str
    outcome: Literal["open", "reference", "paired", "dropped"] = "open"
    reason: str = ""
    time: datetime = datetime.min
    size: tuple[int, ...] = ()
    clarity: float = 0  # Contrast over brightness, so that exposure does not count.
    veil: float = 0
    sky: float = 0
    reference: "Frame | None" = field(default=None, repr=False)
    down: float = 0  # From the reference.
    right: float = 0
    density: float = 0
    file: Location = Location("")

    def dropped(self, reason: str) -> "Frame":
        return replace(self, outcome="dropped", reason=reason)


def read_frame(still: Still) -> Frame:
    name = still.name
    try:
        if still.fault:
            raise UserError(still.fault)
        picture = read_picture(still.file.read(), name)
    except UserError as error:
        return Frame(name).dropped(f"unreadable: {error}")
    if (time := still.time or time_taken(picture.metadata) or time_in_name(name)) is None:
        return Frame(name).dropped("no time: none in its EXIF, and none in its name, year first")
    if picture.frames[1:]:
        return Frame(name).dropped(f"unreadable: it has {len(picture.frames)} frames")
    pixels = picture.frames[0].pixels()
    look = Appearance.of(pixels)
    if (brightness := float(look.grey.mean())) < _LEAST_BRIGHTNESS:
        return Frame(name, time=time).dropped(f"too dark: its mean level is {brightness:.0f}")
    measures = look.contrast / brightness, look.veil, sky_share(pixels)
    return Frame(name, "open", "", time, pixels.shape[:2], *measures, file=still.file)


def choose_references(
    frames: Sequence[Frame], limits: Limits
) -> Iterator[tuple[Frame, list[Frame]]]:
    """Each frame, with the clear ones nearest in time if it is still to be paired."""
    cameras: dict[object, list[Frame]] = {}
    for frame in sorted(frames, key=lambda frame: (frame.time, frame.name)):
        if frame.outcome == "open":
            cameras.setdefault((camera_of(frame.name, frame.time), frame.size), []).append(frame)
        else:
            yield frame, []
    for shots in cameras.values():
        best = np.percentile([shot.clarity for shot in shots], 98, method="higher")
        clear = [shot for shot in shots if shot.clarity >= _CLEAR_SHARE * best]
        times = [shot.time for shot in clear]
        for shot in shots:
            place = bisect.bisect(times, shot.time)
            near = clear[max(0, place - _REFERENCES_TRIED) : place + _REFERENCES_TRIED]
            hours = {each: abs(each.time - shot.time).total_seconds() / 3600 for each in near}
            usable = sorted(
                (each for each in near if hours[each] <= limits.hours), key=hours.__getitem__
            )
            if shot in near:
                yield replace(shot, outcome="reference"), []
            elif usable:
                yield shot, usable[:_REFERENCES_TRIED]
            else:
                nearest = min(hours.values())
                yield shot.dropped(f"no reference: the nearest is {nearest:.1f} hours away"), []


def pair_frame(limits: Limits, frame: Frame, references: list[Frame]) -> Frame:
    """With the nearest reference that fits. If none does, the nearest's fault is the reason."""
    hazy, first = _pixels(frame), None
    for reference in references:
        tried = _try_reference(frame, hazy, reference, _pixels(reference), limits)
        if tried.outcome == "paired":
            return tried
        first = first or tried
    return first or frame


def _try_reference(
    frame: Frame, hazy: Pixels, reference: Frame, clear: Pixels, limits: Limits
) -> Frame:
    frame = replace(frame, reference=reference)
    if reference.sky > MOST_SKY:
        return frame.dropped(f"mostly sky: {reference.sky:.0%} of the view")
    if (shift := find_shift(hazy, clear)) is None or not shift.is_sure:
        return frame.dropped("cannot be aligned: the view changed, or too little of it shows")
    frame = replace(frame, down=shift.down, right=shift.right)
    if shift.distance > limits.shift * min(frame.size):
        return frame.dropped(f"camera moved: by {shift.distance:.0f} pixels")
    area = common_area([frame])
    hazy, clear = cut(hazy, area, frame), cut(clear, area)
    density = haze_density(Appearance.of(hazy), Appearance.of(clear))
    # Blur takes only fine contrast away. Haze takes coarse contrast too.
    coarse = haze_density(*(Appearance.of(shrink(each, 32)) for each in (hazy, clear)))
    has_veil = frame.veil >= reference.veil + _LEAST_ADDED_VEIL
    if not has_veil or density < _LEAST_DENSITY or coarse < density / 4:
        return frame.dropped("not hazy: it is dull or blurred, but has no veil")
    if (changed := largest_change(hazy, clear)) > limits.moved:
        return frame.dropped(f"moved object: over {changed:.2%} of the view")
    return replace(frame, outcome="paired", density=density)


def common_area(frames: Sequence[Frame]) -> tuple[range, range]:
    """The rows and columns of their one reference that they all show."""
    (height, width), offsets = frames[0].size, np.round([(f.down, f.right) for f in frames])
    low, high = offsets.min(0, initial=0).astype(int), offsets.max(0, initial=0).astype(int)
    return range(-low[0], height - high[0]), range(-low[1], width - high[1])


def cut(pixels: Pixels, area: tuple[range, range], frame: Frame | None = None) -> Pixels:
    """By whole pixels, because resampling would blur. Without `frame`, it is the reference."""
    down, right = (round(frame.down), round(frame.right)) if frame else (0, 0)
    rows, columns = area
    return pixels[
        rows.start + down : rows.stop + down, columns.start + right : columns.stop + right
    ]


def _pixels(frame: Frame) -> Pixels:
    return decode(frame.file.read(), frame.name)
