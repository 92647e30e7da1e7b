"""Reads model configs from files and repositories, for `lint`."""

from exporter.sources.config_files.files import ConfigFile, find_configs, read_config
from exporter.sources.config_files.problems import FileCode

__all__ = ["ConfigFile", "FileCode", "find_configs", "read_config"]
