"""`triton-exporter analyze`: explains start-ups and executions from saved logs."""

import argparse
import dataclasses
import io
import json
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, cast

from exporter.analysis.logs.compare import Analysis, compare
from exporter.analysis.logs.parser import LogParser
from exporter.analysis.logs.report import RunReport, report_run
from exporter.errors import CommandError, UsageError
from exporter.sources.log_file import SavedLog

STANDARD_INPUT = "-"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "logs",
        nargs="*",
        metavar="LOG",
        help="a Triton log, gzipped or not, or - for standard input; give the baseline first",
    )
    parser.add_argument("--json", action="store_true", help="print everything as JSON")
    parser.add_argument(
        "--html", type=Path, metavar="FILE", help="also write a self-contained report with charts"
    )


def run(arguments: argparse.Namespace) -> int:
    names = arguments.logs or [STANDARD_INPUT]
    if STANDARD_INPUT in names and (not sys.stdin or (sys.stdin.isatty() and not arguments.logs)):
        raise UsageError("give a log file, or pipe one in (see triton-exporter analyze --help)")
    if names.count(STANDARD_INPUT) > 1:
        raise UsageError("standard input can be read only once; give - once")
    if arguments.html:
        _check_report_path(arguments.html)
    runs: list[RunReport] = []
    notes: list[str] = []
    problems: list[str] = []
    for name in names:
        label = "standard input" if name == STANDARD_INPUT else name
        try:
            found, remarks = _read(name, label)
        except OSError as error:
            problems.append(f"{label}: cannot read it: {error.strerror}")
        except CommandError as error:
            problems.append(f"{label}: {error}")
        else:
            runs += found
            notes += [f"{label}: {remark}" for remark in remarks]
    if runs:
        _present(compare(runs, notes), arguments)
    if problems:
        raise CommandError("; ".join(problems))
    return 0


def _check_report_path(path: Path) -> None:
    """In `analyze --html old.log new.log`, the first log would be lost."""
    if path.suffix.lower() not in (".html", ".htm") and path.is_file():
        raise UsageError(f"--html would overwrite {path}; give it a name that ends in .html")


def _read(name: str, label: str) -> tuple[list[RunReport], list[str]]:
    parser = LogParser(time.time())
    stream = sys.stdin.buffer if name == STANDARD_INPUT else Path(name).open("rb")  # noqa: SIM115
    with stream, _progress(label, os.fstat(stream.fileno())) as advance:
        log = SavedLog(cast(io.BufferedIOBase, stream), advance)
        for block in log.blocks():
            parser.feed(block)
    parser.finish()
    if not parser.runs:
        raise CommandError(f"{log.damage} {_why_empty(parser)}".strip())
    return [report_run(label, each) for each in parser.runs], list(_remarks(log, parser))


def _progress(label: str, file: os.stat_result) -> AbstractContextManager[Callable[[int], None]]:
    if not sys.stderr.isatty():  # importing the bar takes as long as reading several megabytes
        return nullcontext(lambda count: None)
    from exporter.cli.analyze_report.progress import progress_bar

    return progress_bar(label, file.st_size if stat.S_ISREG(file.st_mode) else None)


def _why_empty(parser: LogParser) -> str:
    if parser.has_triton_lines:
        return (
            "it has Triton lines, but none on start-up, loading or executions; "
            "save the log from Triton's start, with --log-verbose=1 for executions"
        )
    return (
        "no Triton lines found; they look like `I0908 08:50:40.641507 1 server.cc:604] ...`. "
        "Triton writes most to standard error, so save them with 2>&1"
    )


def _remarks(log: SavedLog, parser: LogParser) -> Iterator[str]:
    if log.damage:
        yield log.damage
    if parser.whole_seconds:
        yield "Its ISO 8601 times are whole seconds, so any duration may be a second out."
    if parser.forgotten_runs:
        yield f"Its first {parser.forgotten_runs:,} runs are left out; split it to see them."
    if dropped := log.dropped_lines + parser.dropped_lines:
        yield f"Lines cut short or left out, as damaged or past a limit: {dropped:,}."


def _present(analysis: Analysis, arguments: argparse.Namespace) -> None:
    if arguments.json:
        print(json.dumps(dataclasses.asdict(analysis, dict_factory=_in_microseconds), indent=2))
    else:
        from exporter.cli.analyze_report.terminal import print_analysis

        print_analysis(analysis)
    if arguments.html:
        from exporter.cli.analyze_report.page import render_analysis

        try:
            arguments.html.write_text(render_analysis(analysis), "utf-8", errors="replace")
        except OSError as error:
            raise CommandError(f"cannot write {arguments.html}: {error.strerror}") from None


def _in_microseconds(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Digits past the log's own are noise from arithmetic."""
    return {name: round(value, 6) if isinstance(value, float) else value for name, value in fields}
