"""`triton-exporter tap install` and `tap follow`."""

import contextlib
import signal
import stat
import subprocess
import sys

import pytest

from exporter.cli import main
from exporter.demo.process import wait_until
from exporter.tap import build, install, layout
from tests.tap.driver import Driver


class Following:
    def __init__(self, folder, *flags):
        self._out, self._err = folder / "out", folder / "err"
        command = [sys.executable, "-m", "exporter", "tap", "follow", folder, *flags]
        with self._out.open("w") as out, self._err.open("w") as err:
            self.child = subprocess.Popen(command, stdout=out, stderr=err)

    def lines(self, count):
        wait_until(lambda: self._out.read_text().count("\n") >= count, f"{count} lines")
        return self._out.read_text().splitlines()

    def complaints(self, text):
        wait_until(lambda: text in self._err.read_text(), text)
        return self._err.read_text().splitlines()

    def has_printed(self):
        return bool(self._out.read_text())

    def close(self):
        self.child.kill()
        self.child.wait()


def test_install_replaces_the_library_and_never_writes_over_it(tmp_path, capsys):
    library = tmp_path / "new/folder/libtriton_tap.so"
    assert main(["tap", "install", str(library.parent)]) == 0
    with library.open("rb"):  # keeps its inode from being used again
        first = library.stat()
        assert main(["tap", "install", str(library.parent)]) == 0

        assert library.stat().st_ino != first.st_ino
    assert stat.S_IMODE(library.stat().st_mode) == 0o755
    assert library.read_bytes() == build.LIBRARY.read_bytes()
    assert list(library.parent.iterdir()) == [library]
    assert f"LD_PRELOAD={library}\n  TRITON_TAP_DIR={library.parent}\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["install", "/proc/self/tap"], 1, "Name a writable folder"),
        (["install", __file__], 1, "File exists"),
        (["install", "/proc/my tap"], 2, "spaces and colons"),
        (["follow", "/no/such/folder"], 1, "is not a folder"),
        (["follow"], 2, "required: DIR"),
        ([], 2, "required: ACTION"),
    ],
)
def test_a_mistake_gets_one_line(capsys, arguments, status, message):
    assert main(["tap", *arguments]) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_install_says_why_a_package_has_no_tap(tmp_path, monkeypatch, capsys):
    (tmp_path / "note").write_text("it is for Linux, not darwin")
    monkeypatch.setattr(install, "LIBRARY", tmp_path / "absent.so")
    monkeypatch.setattr(install, "FAILURE_NOTE", tmp_path / "note")

    assert main(["tap", "install", str(tmp_path)]) == 1
    assert "has no tap: it is for Linux, not darwin" in capsys.readouterr().err


def test_follow_waits_for_triton_and_carries_on_through_its_restarts(programs, tmp_path):
    with contextlib.closing(Following(tmp_path)) as following:
        following.complaints("no Triton has written")
        for name in ("first", "se\x1bcond"):
            with Driver(programs, tmp_path) as driver:
                driver.run(driver.load(name, warmup=1), 2)

        assert following.lines(4) == [
            "model first, instance first_0, executing 1 requests, batch size 1",
            "model first, instance first_0, executing 2 requests, batch size 5",
            r"model se\x1bcond, instance se\x1bcond_0, executing 1 requests, batch size 1",
            r"model se\x1bcond, instance se\x1bcond_0, executing 2 requests, batch size 5",
        ]
        assert len(following.complaints("no Triton has written")) == 1


def test_follow_starts_with_the_past_and_says_when_the_ring_overran(driver):
    copy = driver.load()
    driver.run(copy, 3)
    with contextlib.closing(Following(driver.folder)) as following:
        following.lines(3)
        following.child.send_signal(signal.SIGSTOP)
        driver.ask("plain", copy, layout.RING.capacity + 10)
        following.child.send_signal(signal.SIGCONT)

        assert len(following.lines(3 + layout.RING.capacity)) == 3 + layout.RING.capacity
        assert following.complaints("overran") == [
            "triton-exporter: the ring overran: 10 requests went by unread"
        ]


def test_follow_can_leave_out_the_past(driver):
    driver.run(driver.load("past"), 3)
    copy = driver.load("present")
    with contextlib.closing(Following(driver.folder, "--new")) as following:
        wait_until(lambda: driver.ask("touch", copy) or following.has_printed(), "a line")

        assert following.lines(1)[0].startswith("model present,")
