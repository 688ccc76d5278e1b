"""`dehaze`: one image, or every image under a folder or prefix."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from raydehaze.data.feed import prefetch
from raydehaze.data.sources import list_images
from raydehaze.errors import UserError
from raydehaze.imaging.files import Pixels, decode, encode, format_of, is_image
from raydehaze.imaging.resize import side_by_side
from raydehaze.storage import Location
from raydehaze.workflows.models import load_dehazer
from raydehaze.workflows.progress import with_progress


def dehaze(
    model: str,
    images: str,
    out: str,
    *,
    compare: bool = False,
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
) -> dict[str, Any]:
    """In a folder, unreadable files are listed under `failed` and the rest are finished."""
    source, target = Location.of(images), Location.of(out)
    single = source.is_file()
    jobs = _file_job(source, target) if single else _folder_jobs(source, target)
    (jobs[0][1].parent if single else target).check_writable()
    dehazer = load_dehazer(model, device, precision)
    failed: list[str] = []

    def read_all() -> Iterator[tuple[Pixels, Location]]:
        for original, result in jobs:
            try:
                yield decode(original.read(), original.uri), result
            except UserError as error:
                if single:
                    raise
                failed.append(str(error))

    # Reading and writing overlap the network, each by one image.
    writing: Future[None] | None = None
    with ThreadPoolExecutor(1) as writer:
        for hazy, result in with_progress("Dehazing", prefetch(read_all(), 1), len(jobs)):
            clear = dehazer(hazy, steps=steps, seed=seed)
            if writing:
                writing.result()
            writing = writer.submit(
                _save, side_by_side([hazy, clear]) if compare else clear, result
            )
        if writing:
            writing.result()
    written = jobs[0][1] if single else target
    return {"out": written.uri, "images": len(jobs) - len(failed), "failed": failed}


def _save(pixels: Pixels, location: Location) -> None:
    location.write(encode(pixels, location.name))


def _file_job(source: Location, target: Location) -> list[tuple[Location, Location]]:
    if not is_image(target.name) and ("." not in target.name or target.files()):
        target /= source.name
    format_of(target.name)
    _refuse_overwriting([(source, target)])
    return [(source, target)]


def _folder_jobs(source: Location, target: Location) -> list[tuple[Location, Location]]:
    if target.is_file():
        raise UserError(f"{source} is a folder, so --out must be one too, and {target} is a file.")
    jobs = [(source / file.name, target / file.name) for file in list_images(source)]
    if source.holds(target) and any(target.holds(original) for original, _ in jobs):
        raise UserError(
            f"{target} holds images that are part of the input. Originals are never overwritten "
            "or mixed with results: choose another --out."
        )
    _refuse_overwriting(jobs)
    return jobs


def _refuse_overwriting(jobs: list[tuple[Location, Location]]) -> None:
    originals = {original.identity() for original, _ in jobs}
    for _, result in jobs:
        if result.identity() in originals:
            raise UserError(f"{result} is an input. Originals are never overwritten: change --out.")
