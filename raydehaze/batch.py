"""Dehazes a folder, and remembers there what it wrote, so that a rerun does only what is new."""

from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image

from raydehaze.cluster.spread import spread_models
from raydehaze.data.sources import list_images
from raydehaze.errors import UserError, abridge
from raydehaze.imaging.files import encode, load_image, to_pixels
from raydehaze.imaging.resize import side_by_side
from raydehaze.inference.portable import PortableModel
from raydehaze.results import Dehazed
from raydehaze.storage.location import FileEntry, Location, digest
from raydehaze.storage.receipts import Receipts

_RECORDS, _WRITTEN = ".dehazed", "written.json"
_MOST_IN_A_TASK, _LEAST_TASKS = 16, 32


@dataclass(frozen=True)
class FileDehazer:
    model: PortableModel
    compare: bool
    steps: int | None
    seed: int

    def dehaze(self, source: Location, target: Location) -> None:
        hazy = load_image(source.read(), source.uri)
        clear = self.model.dehazer(hazy, steps=self.steps, seed=self.seed)
        if self.compare:
            clear = Image.fromarray(side_by_side([to_pixels(hazy), to_pixels(clear)]))
        target.write(encode(clear, target.name))

    def key(self) -> str:
        return digest([self.model.key(), self.compare, self.steps, self.seed])


@dataclass(frozen=True)
class _Batch:
    work: FileDehazer
    source: Location
    target: Location
    receipts: Location

    def __call__(self, files: Sequence[FileEntry]) -> list[str]:
        """The faults of those that could not be done."""
        faults, finished = [], []
        for file in files:
            try:
                self.work.dehaze(self.source / file.name, result := self.target / file.name)
            except UserError as error:
                faults.append(str(error))
            else:
                finished.append(_receipt(file, result.entry()))
        Receipts(self.receipts).add(dict.fromkeys(finished))
        return faults


def dehaze_folder(
    work: FileDehazer, source: Location, target: Location, overwrite: bool, workers: int | None
) -> Dehazed:
    if target.is_file():
        raise UserError(f"{source} is a folder, so --out must be one too, and {target} is a file.")
    present, records = {file.name: file for file in target.files()}, target / _RECORDS
    written = (records / _WRITTEN).read_json() if f"{_RECORDS}/{_WRITTEN}" in present else {}
    origin = digest(source)  # Another folder's files may have the same names.
    # The results may lie inside the input, and are then no part of it.
    own = {target / name for name in written} if source != target else set()
    files = [file for file in list_images(source) if source / file.name not in own]
    foreign = {name for name in present if written.get(name) != origin and not overwrite}
    _refuse_overwriting(source, target, files, foreign)
    target.check_writable()
    (records / _WRITTEN).write_json(written | {file.name: origin for file in files})

    receipts = records / origin / work.key()
    for other in (records / origin).children():
        if other.name != receipts.name:
            (records / origin / other.name).delete()
    done = Receipts(receipts).load()
    left = [f for f in files if f.name not in present or _receipt(f, present[f.name]) not in done]
    size = max(1, min(_MOST_IN_A_TASK, len(left) // _LEAST_TASKS))
    tasks = [left[start : start + size] for start in range(0, len(left), size)]
    batch, reads = _Batch(work, source, target, receipts), [source / f.name for f in left[:1]]
    results = spread_models(
        "Dehazing", batch, tasks, len(left), reads, target, workers, work.model.device
    )
    failed = sorted(fault for faults in results for fault in faults)
    done_now, skipped = len(files) - len(failed), len(files) - len(left)
    return {"out": target.uri, "images": done_now, "skipped": skipped, "failed": failed}


def _receipt(original: FileEntry, result: FileEntry) -> str:
    """S3 gives a file's time to the second or finer, by how it is asked."""
    return digest([original, result.size, result.modified_ns // 10**9])


def _refuse_overwriting(
    source: Location, target: Location, files: list[FileEntry], foreign: set[str]
) -> None:
    originals = [source / file.name for file in files]
    if source.holds(target) and any(map(target.holds, originals)):
        raise UserError(
            f"{target} holds images that are part of the input. Originals are never overwritten "
            "or mixed with results: choose another --out."
        )
    refuse_overwriting_inputs(originals, [target / file.name for file in files])
    if clashes := [file.name for file in files if file.name in foreign]:
        raise UserError(
            f"{target} already has {abridge(clashes, 3)}, which `dehaze` did not make from "
            "this input. Choose another --out, or give --overwrite if they are not originals."
        )


def refuse_overwriting_inputs(originals: Sequence[Location], results: Sequence[Location]) -> None:
    identities = {original.identity() for original in originals}
    for result in results:
        if result.identity() in identities:
            raise UserError(f"{result} is an input. Originals are never overwritten: change --out.")
