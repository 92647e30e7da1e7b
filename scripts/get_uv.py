"""Prints the path of the uv that uv.lock pins, fetching it first if need be.

It uses the standard library alone, since a fresh machine may have neither pip nor ensurepip.
"""

import hashlib
import io
import os
import platform
import sys
import zipfile
from pathlib import Path
from urllib.request import urlopen

if sys.hexversion < 0x030B0000:
    sys.exit("Python 3.11 or newer is needed. Name one: make PYTHON=python3.11")

import tomllib


def fetch_uv() -> Path:
    lock = tomllib.loads(Path(__file__).parent.with_name("uv.lock").read_text())
    package = next(each for each in lock["package"] if each["name"] == "uv")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    program = cache / "triton-exporter" / f"uv-{package['version']}"
    if program.exists():
        return program

    system = "macosx" if sys.platform == "darwin" else "manylinux"
    wheels = [w for w in package["wheels"] if system in w["url"] and platform.machine() in w["url"]]
    if not wheels:
        sys.exit(f"uv has no wheel for {platform.platform()}. Use `pip install .` instead")
    print("Fetching uv", file=sys.stderr)
    with urlopen(wheels[0]["url"], timeout=180) as reply:
        content = reply.read()
    if f"sha256:{hashlib.sha256(content).hexdigest()}" != wheels[0]["hash"]:
        sys.exit("uv's wheel does not match the checksum in uv.lock. Try again")
    wheel = zipfile.ZipFile(io.BytesIO(content))
    program.parent.mkdir(parents=True, exist_ok=True)
    draft = program.with_name(f"uv-{os.getpid()}.draft")
    draft.write_bytes(wheel.read(f"uv-{package['version']}.data/scripts/uv"))
    draft.chmod(0o755)
    return draft.replace(program)


if __name__ == "__main__":
    try:
        print(fetch_uv())
    except OSError as error:
        sys.exit(f"Cannot fetch uv: {error}. Check the network")
