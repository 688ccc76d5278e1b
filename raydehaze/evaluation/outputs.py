"""Another tool's results, in a folder, scored as if a model had made them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from raydehaze.data.listing import find_files
from raydehaze.data.sidecars import match_sidecars
from raydehaze.errors import UserError, legible
from raydehaze.imaging.files import Pixels, is_image, read_frame
from raydehaze.storage.location import Location


@dataclass(frozen=True)
class OutputFolder:
    files: dict[str, Location]  # By the hazy image's name.

    @classmethod
    def matching(cls, folder: Location, names: Sequence[str]) -> Self:
        images = find_files(folder, is_image)
        files = {legible(name): name for name in (*(f.name for f in images.files), *images.results)}
        found = match_sidecars(names, list(files), folder.uri)
        return cls({name: folder / files[file] for name, file in found.items()})

    def reader(self, name: str, clear: Pixels | None) -> Callable[[Pixels], Pixels]:
        data = (file := self.files[name]).read()

        def read(hazy: Pixels) -> Pixels:
            frame = read_frame(data, file.uri)
            output = frame.scaled_like(hazy if clear is None else clear).pixels()
            if output.shape != hazy.shape:
                raise UserError(
                    f"{file} is {output.shape[1]}x{len(output)} but {name} is "
                    f"{hazy.shape[1]}x{len(hazy)}. Results must have their input's size."
                )
            return output

        return read
