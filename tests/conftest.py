import os

import pytest
from hypothesis import HealthCheck, settings

from exporter.demo.downloads import UnavailableError

pytest.register_assert_rewrite("tests.daemon.support")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A real component that cannot be had skips its test. Under CI, no test may skip."""
    report = yield
    if os.environ.get("CI"):
        if report.skipped:
            report.outcome = "failed"
            report.longrepr = f"skipped under CI: {report.longrepr}"
    elif call.excinfo and call.excinfo.errisinstance(UnavailableError):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1], str(call.excinfo.value))
    return report
