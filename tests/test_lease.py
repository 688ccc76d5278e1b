from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from raydehaze.errors import RunError, UserError
from raydehaze.storage import lease
from raydehaze.storage.lease import Lease, lease_run
from raydehaze.storage.location import Location


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.1)
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 1.0)
    return Location.of(tmp_path / "busy")


def test_a_live_driver_keeps_the_run_until_it_ends(run):
    with lease_run(run) as first:
        with pytest.raises(UserError, match="'busy' is in use by process"), lease_run(run):
            pass
        first.require()
    with lease_run(run) as second:
        assert second.turn == first.turn + 1


def test_a_silent_driver_is_succeeded_and_may_write_no_more(run):
    (run / "drivers/1-paused").write(b"process 1 on a sleeping laptop")
    with lease_run(run):
        pass
    (run / "drivers/1-paused").write(b"process 1, awake again")
    with pytest.raises(RunError, match="taken over"):
        Lease(run / "drivers", 1).require()


def test_of_drivers_that_start_together_at_most_one_wins(run):
    def contend(stack, folder):
        try:
            return bool(stack.enter_context(lease_run(folder)))
        except UserError:
            return False

    winners = []
    for attempt in range(5):
        with ExitStack() as stack, ThreadPoolExecutor(4) as pool:
            winners.append(sum(pool.map(contend, [stack] * 4, [run / str(attempt)] * 4)))
    assert max(winners) <= 1
