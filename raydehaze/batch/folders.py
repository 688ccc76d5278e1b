"""Dehazes a folder, and remembers there what it wrote, so that a rerun does only what is new."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from raydehaze.batch.files import FileDehazer, result_name
from raydehaze.cluster.spread import spread_models
from raydehaze.data.listing import find_files
from raydehaze.errors import UserError, abridge
from raydehaze.imaging.files import is_image, why_unsupported
from raydehaze.imaging.span import Span
from raydehaze.imaging.video import is_video
from raydehaze.results import Dehazed
from raydehaze.storage.location import FileEntry, Location, digest
from raydehaze.storage.made import RECORDS, WRITTEN, is_retouched
from raydehaze.storage.receipts import Receipts

_MOST_IN_A_TASK, _LEAST_TASKS = 16, 32
RETOUCHED = "has been changed since `dehaze` wrote it, and is kept. --overwrite replaces it"


@dataclass(frozen=True)
class _Outcome:
    name: str
    fault: str = ""
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class _Batch:
    work: FileDehazer
    source: Location
    target: Location
    receipts: Location
    at_risk: frozenset[str]  # Results that are there, and that may have been retouched.

    def __call__(self, files: Sequence[FileEntry]) -> list[_Outcome]:
        outcomes = [self._dehaze(file.name) for file in files]
        finished = (file for file, each in zip(files, outcomes, strict=True) if not each.fault)
        results = {_key(f): (self.target / result_name(f.name)).entry() for f in finished}
        Receipts(self.receipts).add({key: _stamp(result) for key, result in results.items()})
        return outcomes

    def _dehaze(self, name: str) -> _Outcome:
        places = self.source / name, self.target, (result := result_name(name))
        try:
            if result in self.at_risk and is_retouched(self.target / result) is not False:
                raise UserError(f"{self.target / result} {RETOUCHED}.")
            done = self.work.image(*places) if is_image(name) else self.work.video(*places, Span())
        except UserError as error:
            return _Outcome(name, str(error))
        return _Outcome(name, notes=done.notes)


def dehaze_folder(
    work: FileDehazer, source: Location, target: Location, overwrite: bool, workers: int | None
) -> Dehazed:
    if target.is_file():
        raise UserError(f"{source} is a folder, so --out must be one too, and {target} is a file.")
    found = find_files(source, lambda name: is_image(name) or is_video(name), "images or videos")
    files, present = found.files, {file.name: file for file in target.files()}
    origin = _claim(source, target, files, present, overwrite)
    earlier = Receipts(origin).load()
    for other in origin.children():
        if other.name != work.key():
            (origin / other.name).delete()
    done, at_risk = Receipts(origin / work.key()).load(), set()
    left, retouched = list[FileEntry](), list[FileEntry]()
    for file in files:
        result = present.get(name := result_name(file.name))
        if not (result and _key(file) in done):
            left.append(file)
        elif done[_key(file)] != _stamp(result):
            (retouched if not overwrite and is_retouched(target / name) else left).append(file)
        if result and not overwrite and _first_receipt(file, result) not in earlier:
            at_risk.add(name)

    batch = _Batch(work, source, target, origin / work.key(), frozenset(at_risk))
    outcomes = _run(batch, left, workers)
    outcomes += [_Outcome(file.name, notes=[f"It {RETOUCHED}"]) for file in retouched]
    failed = {each.name: each.fault for each in outcomes if each.fault}
    finished = [file.name for file in files if file.name not in failed]
    unread = {name: why for name in found.others if (why := why_unsupported(name))}
    return {
        "out": target.uri,
        "images": sum(map(is_image, finished)),
        "videos": sum(map(is_video, finished)),
        "skipped": len(files) - len(left),
        "failed": sorted(
            [*failed.values(), *(f"Cannot read {source / n}: {w}" for n, w in unread.items())]
        ),
        "left_out": [name for name in found.others if name not in unread]
        + [name for name in found.results if not target.holds(source / name)],
        "notes": _grouped(outcomes),
    }


def _run(batch: _Batch, files: list[FileEntry], workers: int | None) -> list[_Outcome]:
    images = [file for file in files if is_image(file.name)]
    size = max(1, min(_MOST_IN_A_TASK, len(images) // _LEAST_TASKS))
    tasks = [images[start : start + size] for start in range(0, len(images), size)]
    reads, device = [batch.source / file.name for file in images[:1]], batch.work.model.device
    results: list[list[_Outcome]] = []
    if tasks:
        options = len(images), reads, batch.target, workers, device
        results += spread_models("Dehazing", batch, tasks, *options)
    # One video takes all of this machine's cores.
    results += [batch([file]) for file in files if not is_image(file.name)]
    return [outcome for outcomes in results for outcome in outcomes]


def _grouped(outcomes: list[_Outcome]) -> list[str]:
    names = defaultdict[str, list[str]](list)
    for outcome in sorted(outcomes, key=lambda each: each.name):
        for note in outcome.notes:
            names[note].append(outcome.name)
    return [f"{abridge(each, 3)}: {note}." for note, each in names.items()]


def _key(original: FileEntry) -> str:
    return digest([original, original.version])


def _stamp(result: FileEntry) -> str:
    return digest([result.size, result.version])


def _first_receipt(original: FileEntry, result: FileEntry) -> str:
    """As folders from before the marks in `made/` have them. It shows an untouched result."""
    return digest([original, result.size, result.modified_ns // 10**9])


def _claim(
    source: Location,
    target: Location,
    files: list[FileEntry],
    present: dict[str, FileEntry],
    overwrite: bool,
) -> Location:
    """Refuse to write over what is not ours. It gives the folder of this source's receipts."""
    originals, names = [source / f.name for f in files], [result_name(f.name) for f in files]
    if source.holds(target) and any(map(target.holds, originals)):
        raise UserError(
            f"{target} holds images that are part of the input. Originals are never overwritten "
            "or mixed with results: choose another --out."
        )
    refuse_overwriting_inputs(originals, [target / name for name in names])
    if len(set(names)) < len(names):
        raise UserError(
            f"{source} has a video X and also X.mkv, whose results would have one name."
        )
    record, origin = target / RECORDS / WRITTEN, digest(source)
    written = record.read_json() if f"{RECORDS}/{WRITTEN}" in present else {}
    clashes = [name for name in names if name in present and written.get(name) != origin]
    if clashes and not overwrite:
        raise UserError(
            f"{target} already has {abridge(clashes, 3)}, which `dehaze` did not make from "
            "this input. Choose another --out, or give --overwrite if they are not originals."
        )
    target.check_writable()
    record.write_json(written | dict.fromkeys(names, origin))
    return target / RECORDS / origin


def refuse_overwriting_inputs(originals: Sequence[Location], results: Sequence[Location]) -> None:
    identities = {original.identity() for original in originals}
    for result in results:
        if result.identity() in identities:
            raise UserError(f"{result} is an input. Originals are never overwritten: change --out.")
