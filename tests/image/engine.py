"""Builds and runs the image with buildah and podman, with no registry and no daemon."""

import os
import shutil
import ssl
import subprocess
from pathlib import Path

from exporter.demo.downloads import cached

ROOT = Path(__file__).parents[2]
PROGRAMS = ("buildah", "podman", "runc", "mmdebstrap")
BASE = "localhost/triton-exporter-test-base"
IMAGE = "localhost/triton-exporter-test"
LOCKED_DOWN = (
    "--read-only",
    "--read-only-tmpfs=false",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
)

# Lets podman run inside another container, where there is no systemd and limits cannot be raised.
_CONFIGURATION = """
[containers]
default_ulimits = []
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "runc"
"""


def _bootstrap_debian(folder):
    folder.mkdir()
    options = ["--variant=apt", "--include=python3,ca-certificates", "--skip=output/dev"]
    subprocess.run(["mmdebstrap", *options, "bookworm", folder / "base.tar"], check=True)


def missing_programs():
    return [program for program in PROGRAMS if not shutil.which(program)]


class Engine:
    def __init__(self, folder):
        configuration = folder / "containers.conf"
        configuration.write_text(_CONFIGURATION)
        self.environment = {"CONTAINERS_CONF": str(configuration)}

    def call(self, *command, check=True):
        done = subprocess.run(
            command, env={**os.environ, **self.environment}, capture_output=True, text=True
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def build(self):
        if self.call("podman", "image", "exists", BASE, check=False).returncode:
            self.call(
                "podman", "import", cached("image-base", _bootstrap_debian) / "base.tar", BASE
            )
        authorities = os.environ.get("PIP_CERT") or ssl.get_default_verify_paths().cafile
        self.call(
            *("buildah", "bud", "--pull-never", "--isolation=chroot", "--layers"),
            *([f"--secret=id=ca,src={authorities}"] if authorities else []),
            *(f"--build-arg=BASE={BASE}", f"--tag={IMAGE}", ROOT),
        )

    def command(self, options, arguments):
        # The host's network, because podman's bridge would add firewall rules.
        fixed = ("--rm", "--pull=never", "--network=host", *LOCKED_DOWN)
        return ["podman", "run", *fixed, *options, IMAGE, *arguments]

    def run(self, *arguments, options=()):
        return self.call(*self.command(options, arguments)).stdout
