"""Rewrites the reference tables in docs/ from the code that they describe."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from exporter.cli.flags import default_text, flag
from exporter.settings import Settings
from exporter.web.catalogue import SECTIONS

DOCS = Path(__file__).parent.with_name("docs")
_GENERATED = re.compile(r"(<!-- made by `make generate` -->\n).*(<!-- end -->)", re.DOTALL)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "".join("| " + " | ".join(c.replace("|", r"\|") for c in row) + " |\n" for row in lines)


def metric_tables() -> str:
    def labels(names: Sequence[str]) -> str:
        return ", ".join(name for name in names if name != "model_namespace")

    return "".join(
        f"\n## {section.title}\n\n"
        + _table(
            ("metric", "type", "labels", "meaning"),
            ((f"`{m.name}`", m.kind, labels(m.labels), m.help) for m in section.metrics),
        )
        for section in SECTIONS
    )


def flag_table() -> str:
    rows = (
        (f"`{flag(name)}`", default_text(field), field.description or "")
        for name, field in Settings.model_fields.items()
    )
    return "\n" + _table(("flag", "default", "meaning"), rows)


def current_pages() -> dict[Path, str]:
    def filled(page: Path, content: str) -> str:
        return _GENERATED.sub(lambda marks: f"{marks[1]}{content}\n{marks[2]}", page.read_text())

    contents = {DOCS / "metrics.md": metric_tables(), DOCS / "configuration.md": flag_table()}
    return {page: filled(page, content) for page, content in contents.items()}


if __name__ == "__main__":
    for path, text in current_pages().items():
        path.write_text(text)
