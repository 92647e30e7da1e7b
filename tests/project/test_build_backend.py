"""The image's build backend is pinned apart from uv.lock, so the two lists could drift."""

import re
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


def test_the_image_pins_a_version_of_each_build_requirement():
    constraints = (ROOT / "scripts/build-constraints.txt").read_text()
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", constraints, re.MULTILINE))
    requires = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    for requirement in map(Requirement, requires):
        assert pins[requirement.name] in requirement.specifier
