"""`dehaze`: an image, a video, or all of them under a folder or prefix."""

from raydehaze.batch.files import FileDehazer, result_name
from raydehaze.batch.folders import RETOUCHED, dehaze_folder, refuse_overwriting_inputs
from raydehaze.data.listing import refuse_archive
from raydehaze.errors import UserError
from raydehaze.imaging import video
from raydehaze.imaging.files import format_of, is_image, why_unsupported
from raydehaze.imaging.span import Span
from raydehaze.inference.compute import check_choice
from raydehaze.inference.dehazer import check_options
from raydehaze.inference.portable import PortableModel
from raydehaze.loading import STARTER, load_bundle
from raydehaze.results import Dehazed
from raydehaze.storage.location import Location
from raydehaze.storage.made import is_retouched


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
    strip_metadata: bool = False,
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
    if is_file:
        target = _target_file(source, target, overwrite)
    is_video = is_file and video.is_video(target.name)
    if (start, duration) != (None, None) and not is_video:
        raise UserError(f"--start and --duration are for a video, and {source} is not one.")
    portable = PortableModel(load_bundle(model, trust_code), device, precision, realtime, strength)
    check_options(portable.bundle.model, steps, seed)
    work = FileDehazer(portable, compare, steps, seed, strip_metadata)
    if not is_file:
        return dehaze_folder(work, source, target, overwrite, workers)
    places = source, target.parent, target.name
    done = work.video(*places, span) if is_video else work.image(*places)
    result = Dehazed(
        out=target.uri,
        images=done.frames or 1,
        videos=int(is_video),
        skipped=0,
        failed=[],
        left_out=[],
        notes=[f"{note}." for note in done.notes],
    )
    return result | {"cuts": done.cuts} if is_video else result


def _target_file(source: Location, target: Location, overwrite: bool) -> Location:
    """Its ending decides whether the source is read as a video."""
    if why := why_unsupported(source.name):
        raise UserError(f"Cannot read {source}: {why}.")
    refuse_archive(source)
    is_named = is_image(target.name) or video.is_video(target.name)
    if in_folder := not is_named and ("." not in target.name or bool(target.files())):
        target /= result_name(source.name)
    if video.is_video(source.name) or video.is_video(target.name):
        if is_image(source.name) and not source.name.lower().endswith(".gif"):
            raise UserError(f"{source} is an image, so {target.name} cannot be a video.")
        if not target.name.lower().endswith(video.WRITTEN):
            raise UserError(f"{target.name} must end in one of {', '.join(video.WRITTEN)}.")
    else:
        format_of(target.name)
    refuse_overwriting_inputs([source], [target])
    if not overwrite and target.is_file():
        if in_folder:
            raise UserError(
                f"{target} is there already. Give --overwrite if it is not an original."
            )
        if is_retouched(target):
            raise UserError(f"{target} {RETOUCHED}.")
    target.parent.check_writable()
    return target
