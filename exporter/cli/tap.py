"""`triton-exporter tap`: installs the tap, or prints the executions that it sees."""

import argparse
import os
import shlex
import sys
import time
from pathlib import Path

from exporter.errors import CommandError, UsageError
from exporter.sources.base import SourceError
from exporter.sources.tap.follow import Follower, Overrun, SeenExecution
from exporter.tap.install import install_tap
from exporter.text import printable

POLL_SECONDS = 0.1


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    install = actions.add_parser("install", help="write DIR/libtriton_tap.so")
    install.add_argument("folder", type=Path, metavar="DIR", help="created if it is missing")
    install.set_defaults(action=_install)
    follow = actions.add_parser("follow", help="print a line for each execution, until Ctrl-C")
    follow.add_argument("folder", type=Path, metavar="DIR", help="Triton's TRITON_TAP_DIR")
    follow.add_argument("--new", action="store_true", help="leave out earlier executions")
    follow.set_defaults(action=_follow)


def run(arguments: argparse.Namespace) -> int:
    arguments.action(arguments)
    return 0


def _install(arguments: argparse.Namespace) -> None:
    if {" ", ":"} & set(str(arguments.folder.absolute())):
        raise UsageError(
            f"LD_PRELOAD splits paths at spaces and colons, so it cannot name a file in "
            f"{arguments.folder.absolute()}. Choose a folder with neither"
        )
    library = install_tap(arguments.folder)
    print("Installed the tap. Start Triton with these, keeping what LD_PRELOAD already holds:")
    print(f"  LD_PRELOAD={printable(shlex.quote(str(library)))}")
    print(f"  TRITON_TAP_DIR={printable(shlex.quote(str(library.parent)))}")
    # Only a warning: Triton's container may mount the folder with other options.
    if os.statvfs(library).f_flag & os.ST_NOEXEC:
        _warn(
            f"{library.parent} is mounted noexec, so Triton cannot load the tap from it. Install "
            "it in another folder and preload that copy; TRITON_TAP_DIR can stay as it is"
        )


def _follow(arguments: argparse.Namespace) -> None:
    if not arguments.folder.is_dir():
        raise CommandError(f"{arguments.folder} is not a folder. Name Triton's TRITON_TAP_DIR")
    follower = Follower(arguments.folder, new_only=arguments.new)
    told: set[str] = set()
    while True:
        problems = set()
        for item in follower.poll():
            match item:
                case SeenExecution(model, instance, requests, rows):
                    names = printable(f"model {model.name}, instance {instance.name}")
                    print(f"{names}, executing {requests} requests, batch size {rows}")
                case Overrun(requests):
                    _warn(f"the ring overran: {requests} requests went by unread")
                case SourceError():
                    problems.add(f"{item.problem}. {item.fix} Still watching.")
        sys.stdout.flush()
        for problem in sorted(problems - told):
            _warn(problem)
        told = problems
        time.sleep(POLL_SECONDS)


def _warn(message: str) -> None:
    sys.stdout.flush()
    print(f"triton-exporter: {printable(message)}", file=sys.stderr)
