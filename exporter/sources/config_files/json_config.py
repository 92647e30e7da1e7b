"""Reads a config as Triton's HTTP and gRPC APIs print it."""

import json
import re
from typing import Any

from google.protobuf import json_format

from exporter.readings.config import ConfigMessage
from exporter.sources.config_files.problems import (
    MAX_NESTING,
    Position,
    UnknownNames,
    error_reply,
    past_limit,
    syntax_error,
)
from exporter.triton_schema import model_config_pb2

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[][{}]')


def parse_json(text: str, unknown: UnknownNames) -> ConfigMessage:
    _check_nesting(text)
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise syntax_error(f"{error.msg}.", Position(error.lineno, error.colno)) from None
    except ValueError:
        raise syntax_error("A number is too long.", None) from None
    if list(document) == ["config"] and isinstance(document["config"], dict):
        document = document["config"]  # gRPC's reply wraps it
    if list(document) == ["error"]:  # what curl prints for a model that is not loaded
        raise error_reply(json.dumps(document["error"]))
    message = model_config_pb2.ModelConfig()
    known = _Pruner(text, unknown).message(document, message.DESCRIPTOR)
    try:
        return json_format.ParseDict(known, message)
    except (json_format.ParseError, OverflowError) as error:
        fields = re.findall(r"Failed to parse (\w+) field", str(error))
        raise syntax_error(str(error), _find_key(text, fields[-1]) if fields else None) from None


def _check_nesting(text: str) -> None:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth > MAX_NESTING:
            raise past_limit(f"nests over {MAX_NESTING} deep", Position.of(text, token.start()))


def _find_key(text: str, key: str) -> Position | None:
    """Python's JSON parser keeps no positions, so only a key that occurs once gets one."""
    quoted = json.dumps(key)
    return Position.of(text, text.index(quoted)) if text.count(quoted) == 1 else None


class _Pruner:
    """Leaves out, and reports, the names that the schema lacks."""

    def __init__(self, text: str, unknown: UnknownNames) -> None:
        self._text = text
        self._unknown = unknown

    def message(self, document: dict[str, Any], message_type: Any) -> dict[str, Any]:
        known = {}
        for key, value in document.items():
            name = key.encode(errors="backslashreplace").decode()  # JSON allows lone surrogates
            field = message_type.fields_by_name.get(name)
            field = field or message_type.fields_by_camelcase_name.get(name)
            if field:
                known[key] = self._value(value, field)
            else:
                self._unknown.field(name, message_type, _find_key(self._text, key))
        return known

    def _value(self, value: Any, field: Any) -> Any:
        if isinstance(value, list):
            return [self._value(item, field) for item in value]
        if isinstance(value, dict) and field.message_type:
            if not field.message_type.GetOptions().map_entry:
                return self.message(value, field.message_type)
            value_field = field.message_type.fields_by_name["value"]
            return {key: self._value(item, value_field) for key, item in value.items()}
        if isinstance(value, str) and field.enum_type and value.isidentifier():
            if value.upper() in field.enum_type.values_by_name:  # Triton ignores case in JSON
                return value.upper()
            self._unknown.enum_value(value, field, _find_key(self._text, value))
            return 0
        return value
