"""Each quick way through a log gives what the plain way does."""

import re
import subprocess
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from exporter.analysis.logs import messages, scan, wrappers
from exporter.analysis.logs.clock import LogClock
from exporter.analysis.logs.executions import SLOWEST_KEPT, InstanceLog
from exporter.analysis.logs.messages import WORDINGS, Kind
from tests.logs.forms import FORMS, STAMP, docker_json
from tests.logs.test_properties import LINES, damaged_line
from tests.logs.writer import NOON, Log, full_log, report

NAME = r"([^\n]{1,256}?)"
PLAIN_REQUEST = re.compile(
    r"(?:\[request id: [^\]\n]{0,256}\] )?prepared: (?>[^\n]{0,400}?, model: )"
    rf"(?>{NAME}, requested version: )(?>[^\n]{{0,400}}?, batch size: )(\d{{1,18}})",
    re.ASCII,
)
PLAIN_WORDINGS = [
    (Kind.REQUEST, PLAIN_REQUEST),
    *(
        (kind, re.compile(each, re.ASCII))
        for kind, wording in WORDINGS
        for each in [wording.replace(messages._TO_COMMA, NAME).replace(messages._TO_SPACE, NAME)]
    ),
]
PLAIN_HEADER = re.compile(
    r"(?:[IWE](\d{4} \d\d:\d\d:\d\d)(\.\d{1,9})"
    r"|(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d{0,9})?Z [IWE])"
    r' {1,8}(\d{1,10}) {1,8}(?:(?![:\]])[!-~]){1,80}:\d{1,9}\] [\\"]*',
    re.ASCII,
)
PREFIXES = ["", f"{STAMP} stderr F ", "[pod/a/b] ", "web-1  | ", "I0601 11:59:59.0 7 a.py:1] "]
AWKWARD = [
    "m",
    "b",
    ",",
    " ",
    ", model: ",
    ", instance ",
    " released",
    ", batch size: 7",
    "x" * 250,
]
awkward = st.lists(st.sampled_from(AWKWARD), max_size=3).map("".join)


def read_plainly(text):
    """Line by line and wording by wording, remembering nothing."""
    clock = LogClock(NOON.timestamp())
    for line in re.findall(r".*\n", text):
        for header in PLAIN_HEADER.finditer(line):
            found = ((kind, each.match(line, header.end())) for kind, each in PLAIN_WORDINGS)
            kind, message = next((pair for pair in found if pair[1]), (None, None))
            if message and (second := clock.seconds(header[1] or header[3])) is not None:
                at = second + float(f"0{header[2] or header[4] or ''}")
                yield (scan._origin(line, header.start()), header[5]), kind, at, message.groups("")


def scanned(text, scanner=None):
    passages = (scanner or scan.Scanner(NOON.timestamp())).passages(text)
    return [
        (process, *message)
        for process, found in passages
        for message in found
        if message[0] is not Kind.VERSION
    ]


@given(st.lists(st.tuples(st.sampled_from(PREFIXES), st.sampled_from(LINES) | damaged_line())))
@example([("", line) for line in LINES * 2])
def test_one_search_finds_what_reading_each_line_does(lines):
    text = "".join(f"{prefix}{line}\n" for prefix, line in lines)

    assert scanned(text) == list(read_plainly(text))


@given(awkward, awkward, awkward, awkward)
def test_fields_that_hold_their_own_separators(model, instance, request_id, correlation_id):
    log = Log().request(0, model, 3).execute(1, 1, model, instance)
    log.say(2, f"Running {instance} with 2 requests")
    text = log.text.replace("id: ,", f"id: {request_id},").replace("id: 0", f"id: {correlation_id}")

    assert scanned(text) == list(read_plainly(text))


def test_remembered_messages_are_bounded(monkeypatch):
    monkeypatch.setattr(scan, "_MAX_REMEMBERED", 3)
    scanner, text = scan.Scanner(NOON.timestamp()), full_log().text

    assert scanned(text, scanner) == list(read_plainly(text))
    assert len(scanner._remembered) <= 3


def test_failures_that_begin_alike_keep_their_own_reasons():
    log = Log()
    for at, reason in enumerate(("no file", "no memory")):
        log.queue(at, "m").say(at, f"failed to load 'm' version 1: {reason}")

    assert [load.failure for load in report(log).loads] == ["no file", "no memory"]


TEXTS = st.text(st.sampled_from('an\\"<\t\r\x1bü\ud800')).map(lambda text: f"x{text}")
ODD_ENTRIES = [
    docker_json("a").replace("\\n", ""),  # a piece of a long line
    docker_json("a").replace("\\n", "\\\\n"),
    docker_json("a").replace("\\n", "\\x\\n"),
    docker_json("a")[:9],
    docker_json("a")[8:],
    docker_json("a") + docker_json("b"),
    '{"message":"a"}',
    '{"other":"a"}',
    '{"message":"a"},{"message":"b"}',
    "plain",
    "7",
]


@pytest.mark.parametrize("together", [wrappers._docker_lines, wrappers._json_lines])
@given(st.lists(TEXTS.map(docker_json) | st.sampled_from(ODD_ENTRIES), min_size=1, max_size=4))
def test_json_lines_decode_together_as_they_do_apart(together, entries):
    lines = "".join(f"{entry}\n" for entry in entries)

    assert together(lines) in (None, wrappers._mixed_lines(lines))


@pytest.mark.parametrize(
    ("together", "form"),
    [(wrappers._docker_lines, "docker json"), (wrappers._json_lines, "cloud logging lines")],
)
def test_an_ordinary_log_is_decoded_together(together, form):
    text = full_log(quoted=True).text

    assert together(FORMS[form](text)) == text


@given(st.lists(st.integers(0, 9), min_size=20, max_size=60))
def test_the_slowest_are_those_of_times_rounded_at_once(microseconds):
    instance = InstanceLog("m", "i", loaded_in_log=True)
    for number, took in enumerate(microseconds):
        began = NOON.timestamp() + number * 0.1
        instance.begin(began, 1)
        instance.end(began + took / 1e6)

    expected = [took / 1e6 for took in sorted(microseconds)]
    assert sorted(each.seconds for each in instance.slowest) == expected[-SLOWEST_KEPT:]
    assert instance.usual_seconds == expected[(len(expected) - 1) // 2]


def test_json_output_does_not_wait_for_the_terminal_library(tmp_path):
    (tmp_path / "log").write_text(full_log().text)
    command = [sys.executable, "-X", "importtime", "-m", "exporter", "analyze", "--json", "log"]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    assert "rich.console" not in done.stderr
