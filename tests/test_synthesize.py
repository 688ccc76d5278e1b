import csv

import numpy as np
import pytest
from helpers import photo, write_image

from raydehaze.data.loading import read_match
from raydehaze.data.sources import scan
from raydehaze.errors import UserError
from raydehaze.inference.bundle import Bundle
from raydehaze.networks.depth.model import DepthEstimator, EstimatorArchitecture
from raydehaze.storage.location import Location
from raydehaze.workflows.synthesize import synthesize

EXACT = {"noise": 0, "unevenness": 0, "linear": 0, "jpeg": 0}


@pytest.fixture
def root(tmp_path):
    for seed, name in enumerate(["a.png", "test/=b.png"]):
        write_image(Location.of(tmp_path / "photos" / name), photo(seed))
    return Location.of(tmp_path)


def made(root, out="out", **options):
    synthesize((root / "photos").uri, (root / out).uri, **options)
    source = scan(root / out)
    return {match.hazy: read_match(match, source.files) for match in source.pairing.matches}


def test_haze_follows_the_scattering_model_and_the_depth_map(root):
    far_half = np.repeat([[0, 200]], 32, 1).repeat(48, 0).astype(np.uint8)
    for name in ("a.png", "test/=b_depth.png"):
        write_image(root / "maps" / name, far_half)
    pairs = made(root, variants=1, depth_maps=(root / "maps").uri, **EXACT, tint=0.2)
    row, other = csv.DictReader((root / "out/haze.csv").read().decode("utf-8-sig").splitlines())
    airlight = 255 * np.array([float(row[channel]) for channel in ("red", "green", "blue")])
    by_colour = np.exp(max(0, float(row["blueness"])) * np.array([-1, -0.1, 0.9]))
    distance = np.where(far_half, 1.75, 0.25)[..., None]
    transmission = np.exp(-float(row["density"]) * distance * by_colour)
    assert (row["linear"], row["jpeg"]) == ("False", "")
    expected = photo(0) * transmission + airlight * (1 - transmission)
    np.testing.assert_allclose(pairs[row["hazy"]]["hazy"], expected, atol=0.6)
    assert np.ptp(airlight) > 5
    assert other["hazy"] == "test/hazy/=b_0.png"


def test_a_seed_fixes_each_photos_haze_and_a_rerun_leaves_nothing_stale(root):
    first = made(root)
    write_image(root / "photos/0.png", photo(5))
    again = made(root, variants=2)
    assert len(again) == 6
    np.testing.assert_equal(again["hazy/a_1.png"], first["hazy/a_1.png"])
    assert (made(root, seed=1)["hazy/a_1.png"]["hazy"] != first["hazy/a_1.png"]["hazy"]).any()


def test_noise_and_unevenness_show_on_a_flat_photo(root):
    write_image(root / "photos/a.png", np.zeros((64, 64, 3), np.uint8))
    write_image(root / "maps/a.png", flat := np.zeros((8, 8), np.uint8))
    write_image(root / "maps/test/=b.png", flat[:6])

    def hazy(**options):
        options = EXACT | {"depth_maps": (root / "maps").uri} | options
        return made(root, **options)["hazy/a_0.png"]["hazy"][..., 0].astype(int)

    assert hazy().std() == 0
    assert np.diff(hazy(noise=20), 2).std() > 2 > np.diff(hazy(unevenness=0.5), 2).std()
    assert hazy(unevenness=1, depth_maps=None, distant=0).std() > 2


def test_photos_whose_names_would_mispair_still_pair_rightly(root):
    write_image(root / "photos/a_1.png", photo(7))
    write_image(root / "photos/c_hazy.png", photo(8))
    pairs = made(root, density=(0, 0), **EXACT)
    assert len(pairs) == 16
    assert all((pair["hazy"] == pair["clear"]).all() for pair in pairs.values())


def test_depth_may_come_from_a_model(root):
    Bundle("depth", DepthEstimator(EstimatorArchitecture(32))).save(root / "estimator")
    pairs = made(root, depth_model=(root / "estimator").uri)
    assert (pairs["hazy/a_0.png"]["hazy"] != made(root)["hazy/a_0.png"]["hazy"]).any()


def test_a_users_files_are_never_written_among_and_a_bad_photo_is_named(root):
    write_image(root / "album/1.png", photo(0))
    with pytest.raises(UserError, match="other files"):
        made(root, "album")
    with pytest.raises(UserError, match="overlaps"):
        made(root, "photos/out")
    (root / "photos/broken.jpg").write(b"no")
    result = synthesize((root / "photos").uri, (root / "out").uri)
    assert (result["pairs"], "broken.jpg" in result["failed"][0]) == (8, True)
