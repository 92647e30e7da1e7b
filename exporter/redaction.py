"""Takes what may be secret out of a model's config before it leaves the daemon."""

import re
from typing import Any

from exporter.readings.config import ConfigMessage

REDACTED = "<redacted>"

# Maps whose keys and values are the user's to choose. Everything else is Triton's own schema.
_FREE_FORM = frozenset({"parameters", "metric_tags"})
_SECRET_NAME = re.compile(r"key|token|secret|passw|pwd|credential|auth|pin\b|otp|salt", re.I)
# A secret can be any text, so only values that are plainly settings stay.
_PLAIN_SETTING = re.compile(
    r"-?\d{1,12}(\.\d+)?|true|false|yes|no|on|off|auto|none|(fp|bf|int)\d\d?|", re.I | re.ASCII
)
_URL_SECRETS = re.compile(r"(?<=://)[^/\s]*@|(?<=\?)\S+")


def redacted_config(message: ConfigMessage) -> dict[str, Any]:
    from google.protobuf.json_format import MessageToDict

    config: dict[str, Any] = _redact(MessageToDict(message, preserving_proto_field_name=True))
    return config


def _redact(value: Any) -> Any:
    if isinstance(value, list):
        return [_redact(item) for item in value]
    if isinstance(value, dict):
        return {
            key: _redact_map(item) if key in _FREE_FORM else _redact(item)
            for key, item in value.items()
        }
    return _URL_SECRETS.sub(REDACTED, value) if isinstance(value, str) else value


def _redact_map(entries: dict[str, Any]) -> dict[str, Any]:
    def setting(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {field: setting(name, item) for field, item in value.items()}
        plain = _PLAIN_SETTING.fullmatch(str(value)) and not _SECRET_NAME.search(name)
        return value if plain else REDACTED

    return {name: setting(name, value) for name, value in entries.items()}
