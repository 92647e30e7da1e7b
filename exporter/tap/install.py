"""Copies the tap into a folder that Triton's container can read."""

import os
import tempfile
from pathlib import Path

from exporter.errors import CommandError
from exporter.tap.build import FAILURE_NOTE, LIBRARY


def install_tap(folder: Path) -> Path:
    """Returns the path for LD_PRELOAD. Safe while a Triton runs with an earlier copy."""
    if not LIBRARY.exists():
        reason = FAILURE_NOTE.read_text() if FAILURE_NOTE.exists() else "it was never built"
        raise CommandError(
            f"this installation has no tap: {reason}. Use the container image, or reinstall "
            "the package with pip on x86-64 or ARM64 Linux"
        )
    target = folder.absolute() / LIBRARY.name
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _replace(target, LIBRARY.read_bytes())
    except OSError as error:
        raise CommandError(
            f"cannot write {target}: {error.strerror}. Name a writable folder that has room"
        ) from None
    return target


def _replace(target: Path, content: bytes) -> None:
    """Writing over a library would crash the processes that have it mapped."""
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        draft.chmod(0o755)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
