"""Frames made from real photos, with planted shifts and objects."""

from datetime import datetime

import numpy as np
import pytest
from helpers import hazed, real_photo, write_image
from PIL import ExifTags, Image
from scipy import ndimage

from raydehaze.data.loading import read_match
from raydehaze.data.sources import scan
from raydehaze.data.timestamps import camera_of, time_in_name
from raydehaze.imaging.alignment import find_shift
from raydehaze.imaging.resize import resize
from raydehaze.storage.location import Location
from raydehaze.workflows.curate import curate

SHIFTS = {"0800": (0, 0), "0830": (3.4, -6.6), "0900": (-9, 2.5)}
DENSITIES = {"0800": 0.25, "0830": 0.6, "0900": 1.3}


def shot(scene, shift=(0, 0), density=0.0, seed=0):
    moved = ndimage.shift(scene, (*shift, 0), order=1)[40:-40, 40:-40]
    return hazed(moved, seed, density=(density, density))


def with_object(scene, top, left):
    changed = scene.copy()
    changed[top : top + 44, left : left + 24] = resize(
        real_photo("astronaut.png")[:, 90:330], 44, 24
    )
    return changed


@pytest.fixture(scope="module")
def curated(tmp_path_factory):
    root = Location.of(tmp_path_factory.mktemp("cameras"))
    for camera, name in (("desk", "coffee.png"), ("garage", "motorcycle_left.png")):
        scene = real_photo(name)
        frames = {time: shot(scene, SHIFTS[time], DENSITIES[time], int(time)) for time in SHIFTS}
        frames["1200"] = shot(scene)
        frames["0930"] = shot(with_object(scene, 280, 420), (2, 1), 0.8)
        frames["1000"] = shot(scene, (0, 35), 0.8)
        frames["1030"] = ndimage.gaussian_filter(shot(scene), (3, 3, 0))
        frames["2300"] = shot(scene) // 6
        for time, pixels in frames.items():
            write_image(root / f"frames/{camera}/2024-05-01/{time}.jpg", pixels)
        write_image(root / f"frames/{camera}/2024-05-04/0800.jpg", frames["0830"])
    horizon = real_photo("coffee.png").copy()
    horizon[:300] = (150, 190, 235)
    write_image(root / "frames/roof/20240501_1200.jpg", shot(horizon))
    write_image(root / "frames/roof/20240501_0800.jpg", shot(horizon, density=1))
    write_image(root / "frames/roof/snapshot.jpg", shot(horizon))
    (root / "frames/roof/20240501_0900.jpg").write(b"cut off")
    # Here the object is in the nearer reference, so the farther one is taken.
    scene, exif = real_photo("chelsea.png"), Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2024:05:01 08:00:00"
    write_image(root / "frames/cat/20240501T0900.png", shot(with_object(scene, 190, 90)))
    write_image(root / "frames/cat/20240501T1500.png", shot(scene))
    Image.fromarray(shot(scene, density=0.7)).save(f"{root}/frames/cat/IMG_1.jpg", exif=exif)
    result = curate((root / "frames").uri, (root / "out").uri)
    return root / "out", {row["frame"]: row for row in result["frames"]}


@pytest.mark.parametrize("camera", ["desk", "garage"])
def test_shifts_are_recovered_and_haze_is_graded(curated, camera):
    rows = [curated[1][f"{camera}/2024-05-01/{time}.jpg"] for time in SHIFTS]
    assert [row.get("grade") for row in rows] == ["light", "moderate", "heavy"]
    found = [(row["down"], row["right"]) for row in rows]
    np.testing.assert_allclose(found, list(SHIFTS.values()), atol=0.3)


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        ("desk/2024-05-01/0930.jpg", "moved object"),
        ("garage/2024-05-01/0930.jpg", "moved object"),
        ("desk/2024-05-01/1000.jpg", "camera moved"),
        ("garage/2024-05-01/1030.jpg", "not hazy"),
        ("desk/2024-05-01/2300.jpg", "too dark"),
        ("desk/2024-05-04/0800.jpg", "no reference"),
        ("roof/20240501_0800.jpg", "mostly sky"),
        ("roof/20240501_0900.jpg", "unreadable"),
        ("roof/snapshot.jpg", "no time"),
    ],
)
def test_each_dropped_frame_has_its_reason(curated, frame, reason):
    assert curated[1][frame]["reason"].partition(":")[0] == reason


def test_a_reference_with_an_object_is_passed_over(curated):
    assert curated[1]["cat/IMG_1.jpg"]["reference"] == "cat/20240501T1500.png"


def test_the_output_is_aligned_pairs(curated):
    source = scan(curated[0])
    assert (len(source.pairing.matches), source.pairing.orphans) == (7, [])
    for match in source.pairing.matches:
        assert find_shift(*read_match(match, source.files).values()).distance < 0.7


@pytest.mark.parametrize(
    ("name", "camera", "time"),
    [
        ("cam 2/IMG_20240501_083015.jpg", "cam 2", "2024-05-01 08:30:15"),
        ("2024/05/01/08-30.jpg", "", "2024-05-01 08:30"),
        ("a/PXL_20240501_083015123.jpg", "a", "2024-05-01 08:30:15"),
        ("2001/1714552215.png", "2001", "2024-05-01 08:30:15"),
        ("01-05-2024 0830.jpg", "", None),
        ("2024-05-01 at 08.30.15 PM.png", "", None),
    ],
)
def test_times_are_read_from_names_unless_ambiguous(name, camera, time):
    assert (camera_of(name, datetime(2024, 5, 1)), time_in_name(name)) == (
        camera,
        time and datetime.fromisoformat(time),
    )
