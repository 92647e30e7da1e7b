"""Rules about the tree itself."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])


def imports_of(package):
    for path in (ROOT / "exporter" / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield path.name, node.module


@pytest.mark.parametrize("package", ["analysis", "readings"])
def test_analysis_and_readings_do_no_io_and_read_no_clock(package):
    banned = re.compile(r"exporter\.(sources|web|cli|demo)|(asyncio|aiohttp|socket|time|os)\b")
    assert [pair for pair in imports_of(package) if banned.match(pair[1])] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_in_the_docs_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = [page for page in PAGES[1:] if page.parent.name != "runbooks"]
    assert [page.name for page in pages if str(page.relative_to(ROOT)) not in readme] == []
