"""Names that look right and are not."""

from collections.abc import Iterator
from typing import Any

from exporter.analysis.findings import Severity
from exporter.analysis.lint import fixes
from exporter.analysis.lint.rule import Problem, Traffic, listed
from exporter.readings.config import ConfigMessage

# White space to str.strip, and the zero-width characters that come with text copied from a page.
_BLANKS = " \t\r\n\v\f\u00a0\u2009\u202f\u3000\u200b\u200c\u200d\u2060\ufeff"


def name_whitespace(config: ConfigMessage, _: Traffic | None) -> Problem | None:
    stray = [(field, name) for field, name in _names(config) if name != name.strip(_BLANKS)]
    if not stray:
        return None
    fixed = fixes.copy_of(config)
    for _field, owner, attribute in _named_parts(fixed):
        setattr(owner, attribute, getattr(owner, attribute).strip(_BLANKS))
    for key in list(fixed.parameters):
        if (trimmed := key.strip(_BLANKS)) != key:
            fixed.parameters[trimmed].CopyFrom(fixed.parameters[key])
            del fixed.parameters[key]
    return Problem(
        Severity.WARNING,
        f"Stray white space in {listed(f'{field} {fixes.quoted(name)}' for field, name in stray)}. "
        "Triton matches names exactly, so folders, clients and queries must repeat it.",
        fixes.replace(
            fixed,
            dict.fromkeys(field for field, _name in stray),
            "Change whatever else uses the old spelling too.",
        ),
    )


def _names(config: ConfigMessage) -> Iterator[tuple[str, str]]:
    for field, owner, attribute in _named_parts(config):
        yield field, getattr(owner, attribute)
    for key in sorted(config.parameters):
        yield "parameters", key


def _named_parts(config: ConfigMessage) -> Iterator[tuple[str, Any, str]]:
    """Each name's top-level field, the message that holds it, and its attribute there."""
    for field in ("name", "platform", "backend", "default_model_filename"):
        yield field, config, field
    for field in ("input", "output", "instance_group"):
        for item in getattr(config, field):
            yield field, item, "name"
    for step in config.ensemble_scheduling.step:
        yield "ensemble_scheduling", step, "model_name"
