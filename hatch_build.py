"""Compiles the tap into wheels and editable installs. Without it, the package still installs."""

import platform
import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = "exporter/tap"


class TapBuildHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build = runpy.run_path(f"{self.root}/{PACKAGE}/build.py")
        self._scratch = tempfile.TemporaryDirectory()
        editable = version == "editable"
        folder = Path(self.root, PACKAGE) if editable else Path(self._scratch.name)
        product = folder / build["LIBRARY"].name
        note = folder / build["FAILURE_NOTE"].name
        note.unlink(missing_ok=True)
        try:
            build["compile_tap"](product)
        except build["BuildError"] as error:
            self.app.display_warning(f"Building without the tap: {error}")
            note.write_text(str(error))
            product = note
        else:
            glibc = build["GLIBC"].replace(".", "_")
            build_data["tag"] = f"py3-none-manylinux_{glibc}_{platform.machine()}"
            build_data["pure_python"] = False
        if not editable:
            build_data["force_include"][str(product)] = f"{PACKAGE}/{product.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
