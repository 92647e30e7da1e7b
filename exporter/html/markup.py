"""The pieces that charts are built from."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal

from markupsafe import Markup, escape

from exporter.text import printable

Tone = Literal["accent", "good", "warn", "bad", "muted"]

_SERIES_COLOURS = 6  # .c0 to .c5 in the stylesheet


def legible(value: object) -> object:
    """Spells out characters that could reverse the text around them, or cannot be encoded."""
    if isinstance(value, Markup) or not isinstance(value, str) or value.isprintable():
        return value
    return "\n".join(map(printable, value.split("\n")))


def tag(name: str, css: str = "", /, *children: str, **attributes: str | float) -> Markup:
    """An element. Text and attribute values are escaped unless they are Markup already."""
    opening = f'{name} class="{escape(css)}"' if css else name
    for key, value in attributes.items():
        opening += f' {key.replace("_", "-")}="{escape(legible(value))}"'
    content = "".join(escape(legible(child)) for child in children)
    return Markup(f"<{opening}>{content}</{name}>")


def prose(text: str) -> Markup:
    """Sets `commands` between backticks as code."""
    parts = enumerate(re.split("`([^`]+)`", text))
    return tag("span", "", *(_command(part) if i % 2 else part for i, part in parts))


def _command(text: str) -> Markup:
    """A line must not break between a flag's dashes and its name."""
    words = re.split("( )", text)
    return tag("code", "", *(tag("span", "flag", w) if w.startswith("-") else w for w in words))


def tooltip(text: str) -> Markup:
    return tag("title", "", text)


def at(share: float) -> str:
    """A position or length in an SVG that has no viewBox, so that text keeps its size."""
    return f"{share * 100:.4g}%"


def colours(names: Iterable[str]) -> dict[str, str]:
    """A colour class for each distinct name, in order of first appearance."""
    return {name: f"c{index % _SERIES_COLOURS}" for index, name in enumerate(dict.fromkeys(names))}


def legend(colour_of: Mapping[str, str]) -> Markup:
    keys = (tag("span", f"key {colour}", name) for name, colour in colour_of.items())
    return tag("figcaption", "legend", *keys)


def no_data() -> Markup:
    return tag("p", "empty", "No data yet.")
