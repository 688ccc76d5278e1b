"""`dehaze`: an image, a video, or every image under a folder or prefix."""

from raydehaze.batch import FileDehazer, dehaze_folder, refuse_overwriting_inputs
from raydehaze.cluster.spread import images_at_once
from raydehaze.errors import UserError
from raydehaze.imaging import video
from raydehaze.imaging.files import Pixels, format_of, is_image
from raydehaze.imaging.resize import side_by_side
from raydehaze.imaging.span import Span
from raydehaze.inference.compute import check_choice
from raydehaze.inference.dehazer import check_options
from raydehaze.inference.portable import PortableModel
from raydehaze.inference.temporal import Draft, TemporalDehazer
from raydehaze.loading import STARTER, load_bundle
from raydehaze.progress import progress_bar
from raydehaze.results import Dehazed
from raydehaze.storage.location import Location


def dehaze(
    model: str = STARTER,
    images: str = "",
    out: str = "",
    *,
    strength: float = 1.0,
    start: float | str | None = None,
    duration: float | str | None = None,
    compare: bool = False,
    realtime: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    trust_code: bool = False,
) -> Dehazed:
    """In a folder, unreadable files are listed under `failed` and the rest are finished."""
    check_choice(device, precision)
    source, target = Location.of(images), Location.of(out)
    is_file, span = source.is_file(), Span.of(start, duration)
    if (start, duration) != (None, None) and not (is_file and video.is_video(source.name)):
        raise UserError(f"--start and --duration are for a video, and {source} is not one.")
    if is_file:
        target = _target_file(source, target, overwrite)
    portable = PortableModel(load_bundle(model, trust_code), device, precision, realtime, strength)
    check_options(portable.bundle.model, steps, seed)
    work = FileDehazer(portable, compare, steps, seed)
    if not is_file:
        return dehaze_folder(work, source, target, overwrite, workers)
    if video.is_video(source.name):
        return _dehaze_video(work, source, target, span)
    work.dehaze(source, target)
    return {"out": target.uri, "images": 1, "skipped": 0, "failed": []}


def _target_file(source: Location, target: Location, overwrite: bool) -> Location:
    is_named = is_image(target.name) or video.is_video(target.name)
    if in_folder := not is_named and ("." not in target.name or bool(target.files())):
        target /= source.name
    if not video.is_video(source.name):
        format_of(target.name)
    elif not target.name.lower().endswith(tuple(video.WRITTEN)):
        raise UserError(f"{target.name} must end in one of {', '.join(video.WRITTEN)}.")
    refuse_overwriting_inputs([source], [target])
    if in_folder and not overwrite and target.is_file():
        raise UserError(f"{target} is there already. Give --overwrite if it is not an original.")
    target.parent.check_writable()
    return target


def _dehaze_video(work: FileDehazer, source: Location, target: Location, span: Span) -> Dehazed:
    smoothed, frames = TemporalDehazer(work.model.dehazer, work.steps, work.seed), 0

    def finish(draft: Draft) -> Pixels:
        clear = smoothed.finish(draft)
        return side_by_side([draft[0], clear]) if work.compare else clear

    with (
        source.open() as file,
        target.staged() as path,
        progress_bar("Dehazing") as update,
        images_at_once(work.model.device) as threads,
    ):
        change = video.Change(smoothed.begin, finish, threads, span)
        for frames, share in enumerate(video.transform_video(file, source.uri, path, change), 1):
            update(share, f"frame {frames}")
    return {"out": target.uri, "images": frames, "cuts": smoothed.cuts, "skipped": 0, "failed": []}
