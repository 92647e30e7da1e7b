"""`triton-exporter run`"""

import argparse

from exporter.cli.flags import add_flags, read_settings
from exporter.settings import Settings


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, Settings)


def run(arguments: argparse.Namespace) -> int:
    settings = read_settings(arguments, Settings)

    from exporter.daemon import Daemon
    from exporter.service import serve_until_signalled

    serve_until_signalled(Daemon(settings).run(), settings.log_level)
