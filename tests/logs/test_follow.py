"""The daemon's view of a file that Triton, and whatever rotates it, keep changing."""

import os
import time
import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest

from exporter.readings.startup import Step
from exporter.sources import log as log_source
from exporter.sources.base import SourceError
from exporter.sources.log import LogFollower, LogSource
from tests.logs.writer import Log


@pytest.fixture
def path(tmp_path):
    return tmp_path / "triton.log"


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def executions(count, at=10, requests=1):
    log = Log()
    for number in range(count):
        log.begin(at + number, "m", "m_0", requests)
    return log.text


def counted(follower):
    histogram = follower.read().executions.get("m", {}).get("m_0")
    return histogram.count if histogram else 0


async def test_warm_up_is_left_out_and_events_are_on_the_monotonic_clock(path):
    log = Log(datetime.now(UTC) - timedelta(seconds=100)).boot().queue(0, "m")
    log.warm_up(1, 1, "m", "m_0").loaded(2, "m").ready(3).execute(4, 1, "m", "m_0", 5)
    began = time.monotonic() - 100
    path.write_text(log.text)
    source = LogSource(path)

    reading = await source.read()
    await source.close()

    histogram = reading.executions["m"]["m_0"]
    assert (histogram.count, histogram.total) == (1, 5)
    assert reading.events[0].step is Step.PROCESS_STARTED
    assert reading.events[0].at == pytest.approx(began, abs=5)


def test_a_file_that_is_missing_at_first(path):
    follower = LogFollower(path)
    with pytest.raises(SourceError, match="does not exist"):
        follower.read()

    path.write_text(executions(3))
    assert counted(follower) == 3


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_what_is_no_file_is_refused_at_once(path, make):
    make(path)

    with pytest.raises(SourceError, match="not a regular file"):
        LogFollower(path).read()


def test_half_a_line_waits_for_the_rest(path):
    text = executions(2, requests=12)
    cut = text.rindex("2 requests")
    path.write_text(text[:cut])
    follower = LogFollower(path)
    assert counted(follower) == 1

    append(path, text[cut:])
    assert follower.read().executions["m"]["m_0"].total == 24


def test_rotation_loses_and_repeats_nothing(path):
    old = path.with_suffix(".1")
    path.write_text(executions(2))
    follower = LogFollower(path)
    assert counted(follower) == 2

    path.rename(old)
    append(old, executions(1))
    assert counted(follower) == 3
    path.touch()  # logrotate's new file, which Triton does not write to
    append(old, executions(1))
    assert counted(follower) == 4
    append(old, executions(1))
    append(path, executions(5))
    assert counted(follower) == counted(follower) == 10


@pytest.mark.parametrize("since", [0, 1, 3, 9], ids=["empty", "shorter", "as long", "longer"])
def test_truncation_is_noticed_whatever_the_size_is_by_then(path, since):
    path.write_text(executions(3))
    follower = LogFollower(path)
    assert counted(follower) == 3

    path.write_text(executions(since, at=100))
    assert counted(follower) == 3 + since


def test_old_runs_are_not_counted_and_later_restarts_lose_nothing(path):
    def run(at, count):
        return Log().boot(at).load(at, at + 1, "m").ready(at + 2).text + executions(count, at + 3)

    path.write_text(run(0, 50) + run(100, 2))
    follower = LogFollower(path)
    earlier = follower.read()

    append(path, "".join(run(at, 1) for at in range(200, 700, 100)) + Log().boot(900).text)
    assert counted(follower) == 7
    assert [event.step for event in follower.read().events] == [Step.PROCESS_STARTED]
    assert earlier.executions["m"]["m_0"].count == 2


def test_a_shutdown_is_reported(path):
    path.write_text(Log().boot().queue(1, "m").stop(2).text)

    assert LogFollower(path).read().stopped


def test_a_backlog_is_read_in_slices_and_in_little_memory(path, monkeypatch):
    monkeypatch.setattr(log_source, "MAX_READ_SECONDS", 0)
    filler = Log().say(1, "HTTP request: 0 /metrics " + "x" * 900).text * 20
    path.write_text(Log().boot().text + (filler + executions(1)) * 1500)
    follower = LogFollower(path)

    tracemalloc.start()
    slices = 1
    while not (reading := follower.read()).executions:
        assert (reading.caught_up, reading.events) == (False, ())
        slices += 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert slices > 100
    assert reading.executions["m"]["m_0"].count == 1500
    assert peak < path.stat().st_size / 10
