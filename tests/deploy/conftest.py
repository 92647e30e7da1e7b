import pytest

from tests.deploy.cluster import run_cluster


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with run_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running
