from types import SimpleNamespace

from rbfflow.data import progress


def test_the_time_left_follows_the_pace_and_not_the_start(monkeypatch):
    clock = iter([500, 560, 620])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    told = []
    with progress.watched_by(lambda *step: told.append(step)):
        countdown = progress.Countdown("cells", 7, 100)
        for _ in range(3):
            countdown.advance()
    assert told[0] == ("7 of 100 cells done", 7, 100)
    assert told[-1] == ("10 of 100 cells done, about 1 h 30 min left", 10, 100)
