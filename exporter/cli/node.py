"""`triton-exporter node`"""

import argparse

from pydantic import Field

from exporter.cli.flags import add_flags, read_settings
from exporter.settings import Address, Endpoint, ListenerSettings


class NodeSettings(ListenerSettings):
    listen: Endpoint = Field(Address("", 8004), description="address to serve on")


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, NodeSettings)


def run(arguments: argparse.Namespace) -> int:
    settings = read_settings(arguments, NodeSettings)

    from exporter.node import NodeDaemon
    from exporter.service import serve_until_signalled

    serve_until_signalled(NodeDaemon(settings).run(), settings.log_level)
