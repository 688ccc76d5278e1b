"""A camera's frames as files, whether it took photos or video."""

import contextlib
import math
from dataclasses import dataclass
from datetime import datetime, timedelta

from raydehaze.data.timestamps import time_in_name
from raydehaze.errors import UserError, legible
from raydehaze.extras import import_extra
from raydehaze.imaging.files import encode
from raydehaze.storage.location import Location

MOST_FROM_A_VIDEO = 300
_UNDATED = datetime(2000, 1, 1)


@dataclass(frozen=True)
class Still:
    name: str
    file: Location
    time: datetime | None = None  # A photo has its own.
    fault: str = ""


def stills_of(video: Location, name: str, scratch: Location) -> list[Still]:
    """Evenly spread frames, written to `scratch`. A video with no date is a camera of its own."""
    stills, due, start = list[Still](), 0.0, time_in_name(name)
    try:
        import_extra("av", "video")
        from raydehaze.imaging.video.reading import open_video

        with video.open() as file, open_video(file, name) as clip:
            count = sum(bool(packet.size) for packet in clip.container.demux(clip.stream))
            stated = clip.container.metadata.get("creation_time", "").partition(";")[0]
        with contextlib.suppress(ValueError):
            time = datetime.fromisoformat(stated).replace(tzinfo=None)
            start = start or (time if time > _UNDATED else None)
        with video.open() as file, open_video(file, name) as clip:
            for number, frame in enumerate(clip.frames()):
                if number < due:
                    continue
                due += math.ceil(count * (1 + clip.was_interlaced) / MOST_FROM_A_VIDEO)
                seconds, still = frame.time - clip.origin, scratch / f"{number}.png"
                still.write(encode(clip.levels(frame).round().astype("uint8"), still.name))
                label = f"{legible(name)}{' at ' if start else '/'}{seconds:.3f} s"
                stills.append(Still(label, still, (start or _UNDATED) + timedelta(seconds=seconds)))
    except UserError as error:
        stills.append(Still(legible(name), video, fault=str(error)))
    return stills
