import json

import pytest

from exporter.cli import main


@pytest.fixture
def analyze(tmp_path, capsys):
    """Runs `analyze --json` on logs given as text or bytes."""

    def run(*logs):
        paths = [tmp_path / f"{number}.log" for number in range(len(logs))]
        for path, log in zip(paths, logs, strict=True):
            path.write_bytes(log if isinstance(log, bytes) else log.encode())
        status = main(["analyze", *map(str, paths), "--json"])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return json.loads(printed.out)

    return run
