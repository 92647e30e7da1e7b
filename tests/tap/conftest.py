import functools

import pytest

from exporter.sources.tap import TapSource
from tests.tap.driver import Driver, compile_programs


@pytest.fixture(scope="session")
def programs_with(tmp_path_factory):
    return functools.cache(lambda check: compile_programs(tmp_path_factory.mktemp("tap"), check))


@pytest.fixture
def programs(programs_with):
    return programs_with("")


@pytest.fixture
def driver(programs, tmp_path):
    with Driver(programs, tmp_path) as running:
        running.ask("ready")
        yield running


@pytest.fixture(params=["", "address,undefined", "thread"], ids=["shipped", "asan", "tsan"])
def checked_driver(request, programs_with, tmp_path):
    with Driver(programs_with(request.param), tmp_path) as running:
        running.ask("ready")
        yield running


@pytest.fixture
async def source(tmp_path):
    source = TapSource(tmp_path)
    yield source
    await source.close()
