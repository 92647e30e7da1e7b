import os
from types import SimpleNamespace

import pytest

from exporter.cli import main


@pytest.mark.parametrize("noexec", [True, False])
def test_install_warns_of_a_mount_that_no_library_can_be_loaded_from(
    tmp_path, monkeypatch, capsys, noexec
):
    flags = os.ST_NOSUID | (os.ST_NOEXEC if noexec else 0)
    monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(f_flag=flags))
    assert main(["tap", "install", str(tmp_path)]) == 0
    assert (f"{tmp_path} is mounted noexec" in capsys.readouterr().err) == noexec
