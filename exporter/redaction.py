"""Takes what may be secret out of configs and error texts, as they enter the daemon."""

import re
from typing import Any

from exporter.readings.config import ConfigMessage

REDACTED = "<redacted>"

_SECRET_NAME = re.compile(r"key|token|secret|passw|pwd|credential|auth|pin\b|otp|salt", re.I)
# A secret can be any text, so only values that are plainly settings stay.
_PLAIN_SETTING = re.compile(
    r"-?\d{1,12}(\.\d+)?|true|false|yes|no|on|off|auto|none|(fp|bf|int)\d\d?|", re.I | re.ASCII
)
# Each keeps its first group and loses the rest. The bounds keep a long text from taking long.
_SECRETS_IN_TEXT = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(://)[^/\s]{1,1024}(?=@)",  # a URL's user and password
        r"(\?)[\w.%-]{1,64}=\S+",  # a URL's query, where signatures go
        r"\b(bearer |basic )[\w.~+/=-]{12,}",
        r"((?:token|secret|passw(?:or)?d|pwd|credentials?|[_-]key|apikey)[\"']? ?[:=] ?)"
        r"(?:\"[^\"]+\"|'[^']+'|\S+)",
        r"\b(hf_|sk-|nvapi-|ghp_|AKIA|ASIA|AIza|eyJ)[\w.-]{16,}",  # issuers' own prefixes
    )
)


def redact_text(text: str) -> str:
    for pattern in _SECRETS_IN_TEXT:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text


def redact_config(config: ConfigMessage) -> None:
    """Changes the maps whose values are the user's to choose. The rest is Triton's own schema."""
    for name, parameter in config.parameters.items():
        parameter.string_value = _setting(name, parameter.string_value)
    accelerators = config.optimization.execution_accelerators
    holders = (
        *accelerators.gpu_execution_accelerator,
        *accelerators.cpu_execution_accelerator,
        *config.model_repository_agents.agents,
    )
    for entries in (config.metric_tags, *(holder.parameters for holder in holders)):
        _redact_map(entries)


def _redact_map(entries: Any) -> None:
    for name in list(entries):
        entries[name] = _setting(name, entries[name])


def _setting(name: str, value: str) -> str:
    return value if _PLAIN_SETTING.fullmatch(value) and not _SECRET_NAME.search(name) else REDACTED
