"""Dehazes one image or video, and marks its result as ours."""

import io
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from raydehaze.cluster.spread import images_at_once
from raydehaze.extras import import_extra
from raydehaze.imaging import video
from raydehaze.imaging.files import is_image, plain_picture, read_picture, write_picture
from raydehaze.imaging.picture import Levels
from raydehaze.imaging.resize import side_by_side
from raydehaze.imaging.span import Span
from raydehaze.inference.portable import PortableModel
from raydehaze.inference.temporal import TemporalDehazer
from raydehaze.progress import progress_bar
from raydehaze.storage.location import Location, digest
from raydehaze.storage.made import mark


@dataclass(frozen=True)
class Done:
    notes: list[str] = field(default_factory=list)  # What the result lacks, or has in another form.
    frames: int = 0  # This and the next are a video's.
    cuts: int = 0


def result_name(name: str) -> str:
    """A video of a kind that is not written becomes Matroska, which holds the most."""
    return name if is_image(name) or name.lower().endswith(video.WRITTEN) else f"{name}.mkv"


@dataclass(frozen=True)
class FileDehazer:
    model: PortableModel
    compare: bool
    steps: int | None
    seed: int
    strips_metadata: bool

    def key(self) -> str:
        return digest([self.model.key(), self.compare, self.steps, self.seed, self.strips_metadata])

    def image(self, source: Location, folder: Location, name: str) -> Done:
        data, notes = self._result(source.read(), source.uri, name)
        mark(folder, name, io.BytesIO(data)).write(b"")
        (folder / name).write(data)
        return Done(notes)

    def _result(self, file: bytes, source: str, name: str) -> tuple[bytes, list[str]]:
        """Apart, so that no pixels are held while the storage is waited for."""
        hazy = read_picture(file, source)
        clear = self.model.dehazer(hazy, steps=self.steps, seed=self.seed)
        if self.compare:
            both = (each for each in zip(hazy.frames, clear.frames, strict=True) if each[0].colours)
            clear = plain_picture(*(side_by_side([a.pixels(), b.pixels()]) for a, b in both))
        return write_picture(clear.stripped() if self.strips_metadata else clear, name)

    def video(self, source: Location, folder: Location, name: str, span: Span) -> Done:
        import_extra("av", "video")
        from raydehaze.imaging.video.reading import open_video
        from raydehaze.imaging.video.writing import Change, transform

        notes, frames = list[str](), 0
        with (
            source.open() as file,
            open_video(file, source.uri) as clip,
            (folder / name).staged() as path,
            progress_bar(f"Dehazing {source.name}") as update,
            images_at_once(self.model.device) as threads,
        ):
            smoothed = TemporalDehazer(self.model.dehazer, self.steps, self.seed, threads)
            change = Change(smoothed, smoothed.takes_planes, span, self.strips_metadata)
            if self.compare:
                change = replace(change, apply=partial(_compared, smoothed), takes_planes=_never)
            for frames, share in enumerate(transform(clip, path, change, notes), 1):
                update(share, f"frame {frames}")
            mark(folder, name, path.open("rb")).write(b"")
        return Done(notes, frames, smoothed.cuts)


def _compared(dehaze: TemporalDehazer, frames: Iterator[Any]) -> Iterator[Levels]:
    kept = deque[Any]()  # `itertools.tee` would hold on to dozens more.

    def keep(frame: Any) -> Any:
        kept.append(frame)
        return frame

    clear: Any
    for clear in dehaze(map(keep, frames)):
        yield side_by_side([kept.popleft(), clear])


def _never(height: int, width: int) -> bool:
    return False
