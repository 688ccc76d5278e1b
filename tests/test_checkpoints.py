import threading

import pytest
import torch

from raydehaze.errors import RunError, UserError
from raydehaze.storage.lease import Lease
from raydehaze.storage.location import Location
from raydehaze.training.checkpoints import Checkpoints, Position


def save(checkpoints, step):
    checkpoints.save(Position(step), {"weights": torch.full([5000], step)}, [])


@pytest.fixture
def run(tmp_path):
    checkpoints = Checkpoints(run := Location.of(tmp_path))
    for step in (1, 2):
        save(checkpoints, step)
        checkpoints.close()
    return run


def flip_a_byte(data):
    return data[:20_000] + b"\xff" + data[20_001:]


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("state.pt", lambda data: data[:100]),
        ("state.pt", flip_a_byte),
        ("curves.json", lambda data: data[:1]),
        ("manifest.json", lambda data: data[:20]),
    ],
)
def test_a_damaged_checkpoint_is_passed_over_and_then_removed(run, file, damage):
    broken = run / "checkpoints/step-000000002"
    (broken / file).write(damage((broken / file).read()))
    checkpoints = Checkpoints(run)
    assert (checkpoints.restore().position.step, checkpoints.damaged) == (1, [broken])
    save(checkpoints, 3)
    checkpoints.close()
    assert {file.name[5:14] for file in (run / "checkpoints").files()} == {"000000001", "000000003"}


def test_a_run_with_only_damaged_checkpoints_does_not_silently_start_again(run):
    for step in (1, 2):
        (run / f"checkpoints/step-{step:09}/state.pt").write(b"")
    with pytest.raises(UserError, match="Every checkpoint"):
        Checkpoints(run).restore()


def test_a_checkpoint_without_curves_or_a_checksum_loads(run):
    folder = run / "checkpoints/step-000000002"
    (folder / "curves.json").delete()
    manifest = (folder / "manifest.json").read_json()
    (folder / "manifest.json").write_json({k: v for k, v in manifest.items() if k != "crc32"})
    assert Checkpoints(run).restore().state["weights"][0] == 2


def test_a_stalled_upload_holds_up_nothing_and_only_the_newest_waits(run, monkeypatch):
    began, storage_is_back, written, write = (
        threading.Event(),
        threading.Event(),
        [],
        Location.write,
    )

    def stalled(location, data):
        began.set()
        assert storage_is_back.wait(30)
        written.append(location.parent.name)
        write(location, data)

    monkeypatch.setattr(Location, "write", stalled)
    checkpoints = Checkpoints(run)
    for step in (3, 4, 5):
        save(checkpoints, step)
        began.wait()
    storage_is_back.set()
    checkpoints.close()
    assert set(written) == {"step-000000003", "step-000000005"}


def test_a_succeeded_drivers_workers_store_nothing(run):
    (run / "drivers/2-successor").write(b"")
    save(checkpoints := Checkpoints(run, Lease(run / "drivers", 1)), 3)
    with pytest.raises(RunError, match="taken over"):
        checkpoints.close()
    assert Checkpoints(run).restore().position.step == 2
