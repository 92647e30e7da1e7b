"""Turns a settings model into flags, and flags and variables back into the model."""

import argparse
import os
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from exporter.errors import UsageError
from exporter.settings import ENV_PREFIX, ListenerSettings

S = TypeVar("S", bound=ListenerSettings)


def flag(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")


def default_text(field: FieldInfo) -> str:
    """A field's default as a person would type it, or "" where it has none worth showing."""
    return "" if field.default_factory or not field.default else str(field.default)


def add_flags(parser: argparse.ArgumentParser, model: type[ListenerSettings]) -> None:
    parser.epilog = f"Each flag is also a variable: --log-level is {ENV_PREFIX}LOG_LEVEL."
    for name, field in model.model_fields.items():
        options: dict[str, Any] = {"metavar": name.rpartition("_")[2].upper()}
        if field.annotation is bool:
            options = {"action": "store_true"}
        elif get_origin(field.annotation) is tuple:
            options["action"] = "append"
        elif get_origin(field.annotation) is Literal:
            options["metavar"] = "|".join(get_args(field.annotation))
        default = default_text(field)
        text = f"{field.description} (default: {default})" if default else field.description
        parser.add_argument(flag(name), default=argparse.SUPPRESS, help=text, **options)


def read_settings(arguments: argparse.Namespace, model: type[S]) -> S:
    given = {name: value for name, value in vars(arguments).items() if name in model.model_fields}
    try:
        return model(**given)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if not first["loc"]:
            raise UsageError(problem) from None
        name = str(first["loc"][0])
        variable = ENV_PREFIX + name.upper()
        origin = flag(name) if name in given else f"{variable} ({flag(name)})"
        value = str(given.get(name, os.environ.get(variable, "")))
        shown = "" if "@" in value else f" {value!r}"  # it may hold a password
        raise UsageError(f"bad {origin}{shown}: {problem}") from None
