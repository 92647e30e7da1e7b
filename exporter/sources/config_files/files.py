"""Finds config files, and reads each into Triton's own message."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from exporter.errors import CommandError
from exporter.readings.config import MAX_CONFIG_BYTES, ConfigMessage
from exporter.sources.config_files.json_config import parse_json
from exporter.sources.config_files.pbtxt import parse_pbtxt
from exporter.sources.config_files.problems import (
    FileCode,
    FileProblem,
    Position,
    UnknownNames,
    UnparsableError,
    past_limit,
    syntax_error,
)

STANDARD_INPUT = Path("-")

_CONFIG_NAME = "config.pbtxt"
_ALTERNATIVES = "configs"  # the folder that --model-config-name chooses from


@dataclass(frozen=True, slots=True)
class ConfigFile:
    path: Path
    model: str
    message: ConfigMessage | None  # None where it could not be parsed
    problems: tuple[FileProblem, ...]


def find_configs(path: Path) -> list[Path]:
    """The file itself, a model folder's configs, or those of each model in a repository."""
    try:
        if path == STANDARD_INPUT or (path.stat() and not path.is_dir()):
            return [path]
        found = _configs_of(path) or [
            config
            for folder in sorted(path.iterdir())
            if not folder.name.startswith(".") and folder.name != "lost+found"
            for config in _configs_of(folder)
        ]
    except OSError as error:
        raise CommandError(f"cannot read {error.filename}: {error.strerror}") from None
    if not found:
        raise CommandError(
            f"no {_CONFIG_NAME} in {path} or in its folders. Give a config file, a model's folder, "
            "or the folder that Triton gets as --model-repository"
        )
    return found


def read_config(path: Path) -> ConfigFile:
    folder = _model_folder(path)
    problems: list[FileProblem] = []
    unknown = UnknownNames()
    try:
        message = _parse(_read(path), unknown, problems)
    except UnparsableError as error:
        return ConfigFile(path, folder.name if folder else "", None, (*problems, error.problem))
    if folder:
        message.name = message.name or os.fsencode(folder.name).decode(errors="replace")
        if message.name != folder.name and _has_versions(folder):
            problems.append(_name_mismatch(message.name, folder.name))
    return ConfigFile(path, message.name, message, (*problems, *unknown.problems))


def _configs_of(folder: Path) -> list[Path]:
    candidates = [folder / _CONFIG_NAME, *sorted((folder / _ALTERNATIVES).glob("*.pbtxt"))]
    return [path for path in candidates if path.is_file()]


def _model_folder(path: Path) -> Path | None:
    # Not resolved: Triton goes by a link's own name, and Kubernetes mounts configs as links.
    parent = Path(os.path.normpath(path.absolute())).parent
    if parent.name == _ALTERNATIVES and _has_versions(parent.parent):
        return parent.parent
    return parent if path.name == _CONFIG_NAME else None


def _has_versions(folder: Path) -> bool:
    """Whether Triton could load from here, or the config was only saved here."""
    return any(each.name.isdigit() and each.is_dir() for each in folder.glob("[0-9]*"))


def _read(path: Path) -> bytes:
    try:
        if path == STANDARD_INPUT:
            data = sys.stdin.buffer.read(MAX_CONFIG_BYTES + 1)
        else:
            with path.open("rb") as file:
                data = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        message, fix = f"Cannot read the file: {error.strerror}.", "Check its permissions."
        raise UnparsableError(FileProblem(FileCode.UNREADABLE, message, fix)) from None
    if len(data) > MAX_CONFIG_BYTES:
        raise past_limit(f"is over {MAX_CONFIG_BYTES >> 20} MiB")
    if not data.strip() and path.name != _CONFIG_NAME:  # Triton auto-completes an empty one
        fix = "Check the command that wrote it."
        raise UnparsableError(FileProblem(FileCode.UNREADABLE, "The file is empty.", fix))
    return data


def _parse(data: bytes, unknown: UnknownNames, problems: list[FileProblem]) -> ConfigMessage:
    encoding = json.detect_encoding(data)  # by byte order mark, or by where the zeros fall
    # Triton skips any bytes in a comment, so Latin-1 there is no error.
    text = data.decode(encoding, errors="replace")
    if "\0" in text:
        raise syntax_error("The file is not text.", Position.of(text, text.index("\0")))
    if text.lstrip().startswith("{"):
        return parse_json(text, unknown)
    if encoding != "utf-8":
        what = "starts with a byte order mark" if encoding == "utf-8-sig" else "is not UTF-8"
        message = f"The file {what}, so Triton cannot read it."
        fix = "Save it as UTF-8 without a byte order mark."
        problems.append(FileProblem(FileCode.BAD_ENCODING, message, fix, Position(1, 1)))
    return parse_pbtxt(text, unknown)


def _name_mismatch(name: str, folder: str) -> FileProblem:
    return FileProblem(
        FileCode.NAME_MISMATCH,
        f'The model will not load: its name is "{name}", and its folder is "{folder}".',
        "Rename the folder, or delete the name line: Triton then uses the folder's name.",
    )
