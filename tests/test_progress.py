from raydehaze import progress


def test_a_resumed_runs_time_left_comes_from_its_own_speed(monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", -1)
    clock = [0]
    monkeypatch.setattr(progress.console, "get_time", lambda: clock[0])
    with progress.console.capture() as log, progress.progress_bar("Training") as update:
        update(0.5, "resumed")
        clock[0] += 64
        update(0.625, "going")
    assert log.get().splitlines() == ["Training 50%, resumed", "Training 62%, 3:12 left, going"]
